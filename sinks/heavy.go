package sinks

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/gather"
)

// A HeavyKey is one that has a large part of a sink's rows.
type HeavyKey struct {
	// Key has one row, of the route's columns, as [Route.Spread] takes it. It needs no Release.
	Key arrowblock.Block
	// Share is its part of the rows so far, estimated to within about 0.03.
	Share float64
}

// WithHeavyKeys has a sink with a hash route keep a sample of its keys, for [Shuffle.HeavyKeys].
func WithHeavyKeys() Option { return func(o *options) { o.HeavyKeys = true } }

// HeavyKeys returns the keys that each have 2% or more of the rows sent so far, the heaviest first.
// It needs [WithHeavyKeys], and works also once the sink has ended. Keys go nowhere else: stats and
// logs never have them.
func (s *Shuffle) HeavyKeys() []HeavyKey {
	if s.sample == nil {
		return nil
	}
	return s.sample.heaviest()
}

const (
	// maxSample is the size at which a sample is halved.
	maxSample  = 2048
	heavyShare = 0.02
)

// A keySample counts the hashes of rows that it picks at random, one in every. It picks half as many
// each time that it fills, so it costs ever less.
type keySample struct {
	columns []string // of the key
	rng     *rand.Rand
	every   int
	next    int // how many rows to pass over before the next pick

	mu     sync.Mutex
	hashes []uint64
	counts map[uint64]int
	// keys has the values of only those that were near to heavy when last picked, so about a hundred at most.
	keys map[uint64]arrowblock.Block
}

func newKeySample(columns []string) *keySample {
	return &keySample{columns: columns, rng: rand.New(rand.NewPCG(1, 1)), every: 1, counts: map[uint64]int{}, keys: map[uint64]arrowblock.Block{}}
}

// see takes a block, and the hash of each of its rows.
func (k *keySample) see(block arrowblock.Block, hashes []uint64) {
	for ; k.next < len(hashes); k.next += 1 + k.rng.IntN(2*k.every-1) {
		k.pick(block, k.next, hashes[k.next])
	}
	k.next -= len(hashes)
}

func (k *keySample) pick(block arrowblock.Block, row int, hash uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.hashes = append(k.hashes, hash)
	k.counts[hash]++
	if _, known := k.keys[hash]; k.counts[hash] > 1 && !known && k.isNearHeavy(hash) {
		var columns []int
		for _, name := range k.columns {
			columns = append(columns, block.Schema().FieldIndices(name)[0])
		}
		k.keys[hash] = blockOf(gather.Plain(block.Record(), columns, []int{row}))
	}
	if len(k.hashes) < maxSample {
		return
	}
	k.rng.Shuffle(len(k.hashes), func(i, j int) { k.hashes[i], k.hashes[j] = k.hashes[j], k.hashes[i] })
	k.hashes, k.every = k.hashes[:maxSample/2], 2*k.every
	clear(k.counts)
	for _, hash := range k.hashes {
		k.counts[hash]++
	}
	for hash := range k.keys {
		if !k.isNearHeavy(hash) {
			delete(k.keys, hash)
		}
	}
}

func (k *keySample) share(hash uint64) float64 {
	return float64(k.counts[hash]) / float64(len(k.hashes))
}

func (k *keySample) isNearHeavy(hash uint64) bool { return k.share(hash) >= heavyShare/2 }

func (k *keySample) heaviest() (heavy []HeavyKey) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for hash, key := range k.keys {
		if share := k.share(hash); share >= heavyShare {
			heavy = append(heavy, HeavyKey{key, share})
		}
	}
	slices.SortFunc(heavy, func(a, b HeavyKey) int { return cmp.Compare(b.Share, a.Share) })
	return heavy
}
