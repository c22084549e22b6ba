// Package recycle is an Arrow allocator that reuses buffers.
//
// It is for memory that never reaches a user, such as frames and rows waiting to be
// batched, and for those parts of delivered blocks that no string points into.
package recycle

import (
	"math/bits"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"
)

const (
	smallest = 64
	largest  = 4 << 20 // larger buffers are rare, and not worth keeping
	steps    = 4       // size classes per doubling: at most a quarter is wasted
)

// Each pool holds the address of a buffer's first byte, which, unlike a slice,
// fits an interface without allocating.
var pools [32 * steps]sync.Pool

// Allocator implements Arrow's memory.Allocator. Its memory is not zeroed.
type Allocator struct{}

// class rounds size up to its size class.
func class(size int) (index, capacity int) {
	size = max(size, smallest)
	shift := bits.Len(uint(size-1)) - 3
	units := (size-1)>>shift + 1
	return shift*steps + units - steps, units << shift
}

// Allocate returns size bytes of arbitrary content.
func (Allocator) Allocate(size int) []byte {
	if size > largest {
		return Fresh(size)
	}
	index, capacity := class(size)
	if p, ok := pools[index].Get().(*byte); ok {
		return unsafe.Slice(p, capacity)[:size]
	}
	return Fresh(capacity)[:size]
}

// Fresh returns size bytes of arbitrary content from the Go heap, aligned for Arrow. It
// spares zeroing what is about to be overwritten, which only strings.Builder offers.
func Fresh(size int) []byte {
	var b strings.Builder
	b.Grow(max(8, (size+7)&^7))
	b.WriteByte(0)
	return unsafe.Slice(unsafe.StringData(b.String()), size)
}

// Reallocate resizes b, keeping its content.
func (a Allocator) Reallocate(size int, b []byte) []byte {
	if size <= cap(b) {
		return b[:size]
	}
	grown := a.Allocate(size)
	copy(grown, b)
	a.Free(b)
	return grown
}

// Free takes back a buffer from Allocate or Reallocate.
func (Allocator) Free(b []byte) {
	if cap(b) < smallest || cap(b) > largest {
		return
	}
	poison(b)
	index, _ := class(cap(b))
	pools[index].Put(unsafe.SliceData(b))
}

// Once returns a function that frees b, however often it is called.
func Once(b []byte) func() {
	freed := new(atomic.Bool)
	return func() {
		if !freed.Swap(true) {
			Allocator{}.Free(b)
		}
	}
}

// OnFree is an allocator for a memory.Buffer over memory that something else owns. It is
// called when the Buffer's last reference goes.
type OnFree func()

// Allocate is never called on such a Buffer.
func (OnFree) Allocate(size int) []byte { return make([]byte, size) }

// Reallocate is never called on such a Buffer.
func (OnFree) Reallocate(size int, b []byte) []byte { return append(b, make([]byte, size)...)[:size] }

// Free calls f.
func (f OnFree) Free([]byte) { f() }
