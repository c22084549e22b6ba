package sinks

import (
	"errors"
	"fmt"
	"sort"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/sortkey"
)

// RangeBy gives each partition a range of an order, so that the partitions one after another are in that
// order. Each row of bounds, which needs only the key columns, is the first key of the next partition.
//
// Bounds may come in any order. Equal ones leave partitions empty, and so do fewer than the partitions
// less one. Key columns have the same types as in the rows, though dictionaries and kinds of text may differ.
func RangeBy(by []arrowblock.SortKey, bounds arrowblock.Block) (Route, error) {
	return rangeAt(by, bounds.Len()+1, []arrowblock.Block{bounds}, func(bound, _ int) int { return bound })
}

// BalancedRanges is [RangeBy] with the bounds that split samples evenly into so many partitions. The samples
// are rows from all producers, each sampled at the same rate; 100 for each partition are usually enough.
// Rows with equal keys stay together, so end by with a column that tells them apart if one key is frequent.
func BalancedRanges(by []arrowblock.SortKey, partitions int, samples ...arrowblock.Block) (Route, error) {
	if partitions < 1 {
		return Route{}, errors.New("ranges need at least one partition")
	}
	return rangeAt(by, partitions, samples, func(bound, rows int) int { return (bound + 1) * rows / partitions })
}

// rangeAt sorts the keys of blocks, and takes as each bound the one that pick names.
func rangeAt(by []arrowblock.SortKey, partitions int, blocks []arrowblock.Block, pick func(bound, rows int) int) (Route, error) {
	route := Route{Kind: KindKeyRange, SortBy: by}
	var keys []arrowblock.Block
	for _, block := range blocks {
		if block.Len() == 0 {
			continue
		}
		order, err := sortkey.New(block.Schema(), sortkey.Specs(by))
		if err != nil {
			return Route{}, err
		}
		keys = append(keys, blockOf(order.Keys(block.Record()).Take(upTo(block.Len())...)))
	}
	if keys == nil {
		return route, nil
	}
	sorted, err := arrowblock.Sort(by, keys...)
	if err != nil {
		return Route{}, err
	}
	rows := make([]int, partitions-1)
	for i := range rows {
		rows[i] = pick(i, sorted.Len())
	}
	order, _ := sortkey.New(sorted.Schema(), sortkey.Specs(by)) // Sort has found the columns
	route.Keys, err = blockOf(order.Keys(sorted.Record()).Take(rows...)).Encode()
	return route, err
}

// bounds returns those of a route by ranges of keys, or nil if it has none.
func (r Route) bounds(partitions int) (*sortkey.Keys, error) {
	if len(r.Keys) == 0 {
		return nil, nil
	}
	block, err := arrowblock.Decode(r.Keys)
	if err != nil {
		return nil, fmt.Errorf("the route's bounds: %w", err)
	}
	order, err := sortkey.New(block.Schema(), sortkey.Specs(r.SortBy))
	if err != nil {
		return nil, fmt.Errorf("the route's bounds: %w", err)
	}
	if block.Len() >= partitions { // before any work for each row: a few bytes can hold 2^31 nulls
		return nil, fmt.Errorf("a route to %d partitions takes up to %d bounds, and this has %d", partitions, partitions-1, block.Len())
	}
	bounds := order.Keys(block.Record())
	if bounds.FirstUnsorted() >= 0 {
		return nil, errors.New("the route's bounds are not in order")
	}
	return bounds, nil
}

func keyRangeRouter(route Route, schema *arrow.Schema, n int) (Router, error) {
	order, err := sortkey.New(schema, sortkey.Specs(route.SortBy))
	if err != nil {
		return nil, err
	}
	bounds, err := route.bounds(n)
	if err != nil {
		return nil, err
	} else if bounds == nil {
		return func(arrowblock.Block, []int32) error { return nil }, nil
	}
	if err := order.Comparable(bounds.Order()); err != nil {
		return nil, fmt.Errorf("the route's bounds do not suit the rows: %w", err)
	}
	return func(block arrowblock.Block, partitions []int32) error {
		keys := order.Keys(block.Record())
		for row := range partitions {
			partitions[row] = int32(sort.Search(bounds.Len(), func(b int) bool { return bounds.Compare(b, keys, row) > 0 }))
		}
		return nil
	}, nil
}
