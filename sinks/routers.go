package sinks

import (
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/keys"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/columnar/sorting"
)

// hashRouter shows each block to sample, unless that is nil.
func hashRouter(route Route, schema *arrow.Schema, n int, sample *keySample) (Router, error) {
	seed := uint64(n)
	if route.Seed != nil {
		seed = *route.Seed
	}
	hasher, err := arrowblock.NewHasher(schema, route.Columns, seed)
	if err != nil {
		return nil, err
	}
	skewed, err := newSkewedKeys(route, seed, n)
	if err != nil {
		return nil, err
	}
	return func(block arrowblock.Block, partitions []int32) error {
		hashes := hasher.Hash(block)
		for i, hash := range hashes {
			partitions[i] = int32(arrowblock.Partition(hash, n))
		}
		if skewed != nil {
			skewed.reroute(hashes, partitions)
		}
		if sample != nil {
			sample.see(block, hashes)
		}
		return nil
	}, nil
}

// rangeRouter is for ranges and for time buckets.
func rangeRouter(route Route, schema *arrow.Schema, n int) (Router, error) {
	column, err := sorting.Column(schema)
	if len(route.Columns) > 0 {
		column, err = layout.Column(schema, route.Columns[0])
	}
	if err != nil {
		return nil, err
	}
	var reduce keys.Reducer
	if f := schema.Field(column); route.Kind == KindRange {
		reduce, err = keys.Ranges(f.Type, route.Bounds)
	} else {
		reduce, err = keys.Buckets(f.Type, route.Bucket, n)
	}
	if err != nil {
		return nil, fmt.Errorf("column %q: %w", schema.Field(column).Name, err)
	}
	var words []uint64
	return func(block arrowblock.Block, partitions []int32) error {
		words = slices.Grow(words[:0], len(partitions))[:len(partitions)]
		reduce(words, block.Column(column).Data())
		for i, word := range words {
			partitions[i] = int32(word)
		}
		return nil
	}, nil
}
