package sources

import (
	"sync"

	"github.com/gammazero/deque"

	"github.com/weir/weir/internal/support/gate"
)

// turns lines up the inputs that may have something to say, so that a read costs
// the same however many are idle. Its lock comes last, so channels can signal.
type turns[T interface{ inLine() *bool }] struct {
	gate gate.Gate // shut from when next finds nothing until the next add

	mu     sync.Mutex
	inputs deque.Deque[T]
	ended  bool
	parent func() // hears all news, if another Source reads this one
}

func (t *turns[T]) add(in T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if queued := in.inLine(); !*queued && !t.ended {
		*queued = true
		t.inputs.PushBack(in)
	}
	t.open()
}

func (t *turns[T]) next() (in T, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inputs.Len() == 0 {
		t.gate.Set(false)
		return in, false
	}
	in = t.inputs.PopFront()
	*in.inLine() = false
	return in, true
}

// wake has the reader look again, though no input has anything.
func (t *turns[T]) wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open()
}

// openForGood is for a Source that has ended, whose reader never has to wait again.
func (t *turns[T]) openForGood() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	t.open()
}

func (t *turns[T]) open() {
	if !t.gate.IsOpen() {
		t.gate.Set(true)
	}
	if t.parent != nil {
		t.parent()
	}
}
