package sinks

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel/framing"
)

// A scatter groups the rows of a block by partition, with a counting sort. Only
// the sending goroutine uses it.
type scatter struct {
	router     Router
	partitions []int32 // of each row
	rows       []int32 // grouped, each group in order
	groupEnds  []int32 // of each partition's group
	everywhere []int32 // the rows that are in no group, as they are for all
	dealer     framing.Dealer
}

// newScatter returns nil for a route that moves whole blocks.
func newScatter(route Route, custom Router, schema *arrow.Schema, n int, sample *keySample) (*scatter, error) {
	if (route.Kind == KindCustom) != (custom != nil) {
		return nil, errors.New("the route sinks.Custom and the option sinks.WithRouter go together")
	}
	var err error
	switch route.Kind {
	case KindHash:
		custom, err = hashRouter(route, schema, n, sample)
	case KindKeyRange:
		custom, err = keyRangeRouter(route, schema, n)
	case KindRange, KindTimeBucket:
		custom, err = rangeRouter(route, schema, n)
	}
	if custom == nil {
		return nil, err
	}
	return &scatter{router: custom, groupEnds: make([]int32, n)}, nil
}

func (s *scatter) group(block arrowblock.Block) error {
	n := block.Len()
	s.partitions, s.rows = slices.Grow(s.partitions[:0], n)[:n], slices.Grow(s.rows[:0], n)[:n]
	partitions, rows, groupEnds := s.partitions, s.rows, s.groupEnds
	clear(partitions)
	if err := s.router(block, partitions); err != nil {
		return err
	}
	clear(groupEnds)
	s.everywhere = s.everywhere[:0]
	for row, p := range partitions {
		switch {
		case uint(p) < uint(len(groupEnds)):
			groupEnds[p]++
		case p == Everywhere:
			s.everywhere = append(s.everywhere, int32(row))
		default:
			return fmt.Errorf("the router sent row %d to partition %d, and there are %d", row, p, len(groupEnds))
		}
	}
	var start int32
	for p, count := range groupEnds {
		groupEnds[p], start = start, start+count
	}
	for row, p := range partitions {
		if uint(p) < uint(len(groupEnds)) {
			rows[groupEnds[p]] = int32(row)
			groupEnds[p]++
		}
	}
	return nil
}

// of returns the rows of one partition, in order.
func (s *scatter) of(partition int) []int32 {
	own := s.rows[:s.groupEnds[partition]]
	if partition > 0 {
		own = own[s.groupEnds[partition-1]:]
	}
	switch {
	case len(s.everywhere) == 0:
		return own
	case len(own) == 0:
		return s.everywhere
	default:
		both := slices.Concat(own, s.everywhere)
		slices.Sort(both)
		return both
	}
}
