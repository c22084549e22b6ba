package arrowipc

import (
	"hash/maphash"
	"sync/atomic"
)

// A cache remembers what was made for the latest few keys. The Arrow library takes far
// longer over a schema than a small block takes to travel, and channels share schemas.
type cache[K comparable, V any] [64]atomic.Pointer[cached[K, V]]

type cached[K comparable, V any] struct {
	key   K
	value V
}

// maxCached is the size of the largest schema that is kept.
const maxCached = 64 << 10

var seed = maphash.MakeSeed()

func (c *cache[K, V]) slot(key K) *atomic.Pointer[cached[K, V]] {
	return &c[maphash.Comparable(seed, key)%uint64(len(c))]
}

func (c *cache[K, V]) get(key K) (value V, ok bool) {
	if entry := c.slot(key).Load(); entry != nil && entry.key == key {
		return entry.value, true
	}
	return value, false
}

func (c *cache[K, V]) put(key K, value V, size int) {
	if size <= maxCached {
		c.slot(key).Store(&cached[K, V]{key, value})
	}
}
