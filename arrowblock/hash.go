package arrowblock

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/keys"
	"github.com/weir/weir/internal/columnar/layout"
)

// A Hasher hashes the key columns of rows.
//
// The hash depends on values, not on how they are stored: integers of any width
// hash by value, times by instant, and text alike whether plain, large, a view
// or in a dictionary. It is the same in every process and every release:
// docs/hashing.md defines it.
//
// A Hasher is not safe for concurrent use.
type Hasher struct {
	seed          uint64
	keys          []key
	hashes, words []uint64
}

// A key reduces each value of its column to a word.
type key struct {
	column int
	words  keys.Reducer
}

// NewHasher returns a Hasher of the named columns. To agree with a hash route that
// has no seed of its own, pass the number of partitions.
func NewHasher(schema *arrow.Schema, columns []string, seed uint64) (*Hasher, error) {
	if len(columns) == 0 {
		return nil, errors.New("a hash needs at least one key column")
	}
	h := &Hasher{seed: seed}
	for _, name := range columns {
		i, err := layout.Column(schema, name)
		if err != nil {
			return nil, err
		}
		words := keys.Hash(schema.Field(i).Type)
		if words == nil {
			return nil, fmt.Errorf("column %q cannot be a key, as its type is %s", name, schema.Field(i).Type)
		}
		h.keys = append(h.keys, key{i, words})
	}
	return h, nil
}

// Hash returns the hash of each row of b, which has the Hasher's schema. The
// result is valid until the next call.
func (h *Hasher) Hash(b Block) []uint64 {
	n := b.Len()
	h.hashes, h.words = slices.Grow(h.hashes[:0], n)[:n], slices.Grow(h.words[:0], n)[:n]
	hashes, start := h.hashes, mix(h.seed)
	if n == 0 {
		return hashes
	}
	h.keys[0].words(hashes, b.Column(h.keys[0].column).Data())
	for i, word := range hashes {
		hashes[i] = mix(start ^ word)
	}
	for _, k := range h.keys[1:] {
		k.words(h.words, b.Column(k.column).Data())
		for i, word := range h.words {
			hashes[i] = mix(hashes[i] ^ word)
		}
	}
	return hashes
}

// Partition returns which of n partitions a hash belongs to.
func Partition(hash uint64, n int) int { return int(hash >> 32 * uint64(n) >> 32) }

// mix is one step of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9E3779B97F4A7C15
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
