// Package receiving has what the readers of the commands and of the gateway share.
package receiving

import (
	"fmt"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sources"
)

// All stands for every partition.
const All = -1

// Partitions returns the range that a partition, or All, stands for.
func Partitions(ex broker.Exchange, partition int) (from, to int, err error) {
	switch n := len(ex.Consumers); {
	case partition == All:
		return 0, n, nil
	case partition < 0 || partition >= n:
		return 0, 0, fmt.Errorf("exchange %q has no partition %d; they run from 0 to %d", ex.Name(), partition, n-1)
	default:
		return partition, partition + 1, nil
	}
}

// Join makes one stream of partitions, in order if they are sorted.
func Join(ex broker.Exchange, partitions []*sources.Source) *sources.Source {
	switch {
	case len(partitions) == 1:
		return partitions[0]
	case len(ex.SortBy) > 0:
		return sources.MergeBy(ex.SortBy, partitions...)
	case ex.Order != arrowblock.Unsorted:
		return sources.Merge(ex.Order, partitions...)
	default:
		return sources.Gather(partitions...)
	}
}
