package sources

import (
	"sync"

	"github.com/gammazero/deque"

	"github.com/weir/weir/internal/gate"
)

// turns lines up the inputs that may have something to say, so that a read costs
// the same however many are idle. Its lock comes last, so channels can signal.
type turns struct {
	gate gate.Gate // shut from when next finds nothing until the next add

	mu     sync.Mutex
	inputs deque.Deque[*input]
	ended  bool
	parent func() // of a Source that another one gathers
}

func (t *turns) add(in *input) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !in.queued && !t.ended {
		in.queued = true
		t.inputs.PushBack(in)
		t.open()
	}
}

func (t *turns) next() *input {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inputs.Len() == 0 {
		t.gate.Set(false)
		return nil
	}
	in := t.inputs.PopFront()
	in.queued = false
	return in
}

// end opens the gate for good.
func (t *turns) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	t.open()
}

func (t *turns) open() {
	if t.gate.IsOpen() {
		return
	}
	t.gate.Set(true)
	if t.parent != nil {
		t.parent()
	}
}
