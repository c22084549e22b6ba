package mesh

import (
	"sync"

	"github.com/gammazero/deque"
)

const chunkSize = 128 << 10

type chunk struct {
	used int
	data *[chunkSize]byte
}

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// A backlog holds copies of the bytes that wait for a socket. Small frames share
// a chunk, and so a write; an idle connection holds none.
type backlog struct {
	queue deque.Deque[*chunk]
	size  int // includes a chunk that has been taken, until its release
}

func (b *backlog) add(p []byte) {
	b.size += len(p)
	for len(p) > 0 {
		if b.queue.Len() == 0 || b.queue.Back().used == chunkSize {
			b.queue.PushBack(&chunk{data: chunks.Get().(*[chunkSize]byte)})
		}
		last := b.queue.Back()
		n := copy(last.data[last.used:], p)
		last.used, p = last.used+n, p[n:]
	}
}

// take returns the oldest chunk, or nil.
func (b *backlog) take() *chunk {
	if b.queue.Len() == 0 {
		return nil
	}
	return b.queue.PopFront()
}

func (b *backlog) release(c *chunk) {
	b.size -= c.used
	chunks.Put(c.data)
}
