package sinks

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/columnar/layout"
)

// Everywhere is what a [Router] gives to send a row to every partition. It is not -1, which routers give by mistake.
const Everywhere = math.MinInt32

// maxSkewedKeys is the most keys that a route may name.
const maxSkewedKeys = 1 << 16

// A Skew says what a hash route does with the keys that it names.
type Skew string

// The methods of the same names make a Route with each.
const (
	SkewSpread    Skew = "spread"
	SkewReplicate Skew = "replicate"
)

// Spread returns the hash route with some keys dealt over all partitions, so that no reader gets all of
// their rows. Each row of keys is a key: its columns stand for the route's, in order, and may have
// other names than those. All blocks have the same columns, and up to 65,536 rows together.
//
// It is for the larger side of a join. Give the other side the same keys with [Route.Replicate], and
// every pair of rows still meets once. That side's unmatched rows are then seen by every partition.
func (r Route) Spread(keys ...arrowblock.Block) (Route, error) { return r.skewed(SkewSpread, keys) }

// Replicate returns the hash route with the rows of some keys sent to every partition. See [Route.Spread].
func (r Route) Replicate(keys ...arrowblock.Block) (Route, error) {
	return r.skewed(SkewReplicate, keys)
}

func (r Route) skewed(skew Skew, blocks []arrowblock.Block) (_ Route, err error) {
	if r.Kind != KindHash {
		return r, errors.New("only a hash route can spread or replicate keys")
	}
	var named []arrowblock.Block
	rows := 0
	for _, block := range blocks {
		if block.Len() == 0 {
			continue
		} else if n := block.Schema().NumFields(); n != len(r.Columns) {
			return r, fmt.Errorf("the route's key has %d columns, and the keys given have %d", len(r.Columns), n)
		}
		named, rows = append(named, block), rows+block.Len()
	}
	if err := checkSkewedKeys(rows); err != nil {
		return r, err
	}
	r.Skew, r.Keys = "", nil
	if named != nil {
		r.Skew = skew
		r.Keys, err = encodeKeys(named)
	}
	return r, err
}

func checkSkewedKeys(n int) error {
	if n > maxSkewedKeys {
		return fmt.Errorf("a route names up to %d keys, and this has %d", maxSkewedKeys, n)
	}
	return nil
}

// skewedKeys are those that a route names, by their hashes. A further key with one of those hashes
// is treated as they are on both sides of a join, which does no harm.
type skewedKeys struct {
	hashes     []uint64  // sorted
	filter     [512]bool // by a hash's lowest bits, which spares most rows the search
	replicate  bool
	turn, size int32 // the partition of the next row that is spread, and how many there are
}

// newSkewedKeys returns nil for a route that names none.
func newSkewedKeys(route Route, seed uint64, partitions int) (*skewedKeys, error) {
	if route.Skew == "" {
		return nil, nil
	}
	keys, err := arrowblock.Decode(route.Keys)
	if err != nil {
		return nil, fmt.Errorf("the route's keys: %w", err)
	} else if err := checkSkewedKeys(keys.Len()); err != nil {
		return nil, err
	}
	hasher, err := arrowblock.NewHasher(keys.Schema(), namesOf(keys.Schema()), seed)
	if err != nil {
		return nil, fmt.Errorf("the route's keys: %w", err)
	}
	// Many short producers must not all begin at one partition.
	s := &skewedKeys{replicate: route.Skew == SkewReplicate, turn: rand.Int32N(int32(partitions)), size: int32(partitions)}
	s.hashes = slices.Sorted(slices.Values(hasher.Hash(keys)))
	for _, hash := range s.hashes {
		s.filter[hash%uint64(len(s.filter))] = true
	}
	return s, nil
}

func (s *skewedKeys) reroute(hashes []uint64, partitions []int32) {
	for row, hash := range hashes {
		if !s.filter[hash%uint64(len(s.filter))] {
			continue
		}
		if _, named := slices.BinarySearch(s.hashes, hash); named && s.replicate {
			partitions[row] = Everywhere
		} else if named {
			partitions[row], s.turn = s.turn, (s.turn+1)%s.size
		}
	}
}

func namesOf(schema *arrow.Schema) (names []string) {
	for _, field := range schema.Fields() {
		names = append(names, field.Name)
	}
	return names
}

// encodeKeys returns the rows of blocks as one Arrow stream of plain values.
func encodeKeys(blocks []arrowblock.Block) ([]byte, error) {
	var all *gather.Buffer
	var first *arrow.Schema
	for _, block := range blocks {
		if _, err := arrowblock.NewHasher(block.Schema(), namesOf(block.Schema()), 0); err != nil {
			return nil, err
		}
		plain := gather.Plain(block.Record(), upTo(block.Schema().NumFields()), upTo(block.Len()))
		if all == nil {
			all, first = gather.New(plain.Schema(), memory.DefaultAllocator), plain.Schema()
		}
		if err := layout.SameColumns(plain.Schema(), first); err != nil {
			return nil, err
		}
		all.Append(plain, gather.All(plain))
	}
	return blockOf(all.Detach()).Encode()
}

// upTo returns the numbers below n.
func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
