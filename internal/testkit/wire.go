package testkit

import (
	"context"
	"math/rand/v2"
	"sync"

	"github.com/weir/weir/plugins"
)

// A Wire is a channel type within one process, with the smallest frames allowed.
// It needs no clock or socket, so it works inside a synctest bubble.
type Wire struct {
	// Faults is the chance that a frame is lost, and also that it is repeated,
	// damaged, or overtaken by the next.
	Faults float64
	// Frame is the largest that it takes, by default plugins.MinFrame.
	Frame int

	mu      sync.Mutex
	rng     *rand.Rand
	inboxes map[string]*wireEnd
	fail    error
}

type wireEnd struct {
	wire   *Wire
	node   string
	frames [][]byte
	filled chan struct{}
}

// Fail makes every Send from now on return err. Nil mends the Wire.
func (w *Wire) Fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fail = err
}

// Open implements plugins.Driver.
func (w *Wire) Open(_ context.Context, options plugins.Options) (plugins.Transport, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inboxes == nil {
		w.inboxes, w.rng = map[string]*wireEnd{}, rand.New(rand.NewPCG(1, 2))
	}
	w.inboxes[options.Node] = &wireEnd{wire: w, node: options.Node, filled: make(chan struct{}, 1)}
	return w.inboxes[options.Node], nil
}

func (e *wireEnd) Send(_ context.Context, node string, frames []plugins.Frame) error {
	w := e.wire
	w.mu.Lock()
	defer w.mu.Unlock()
	to := w.inboxes[node]
	if to == nil || w.fail != nil {
		return w.fail
	}
	happens := func() bool { return w.rng.Float64() < w.Faults }
	for _, f := range frames {
		if f.Size() > e.MaxFrame() {
			panic("a frame is over the transport's limit")
		}
		for again := !happens(); again; again = happens() {
			b := Must(f.AppendBinary(nil))
			if happens() {
				b[w.rng.IntN(len(b))]++
			}
			to.frames = append(to.frames, b)
			if n := len(to.frames); n > 1 && happens() {
				to.frames[n-1], to.frames[n-2] = to.frames[n-2], b
			}
		}
	}
	select {
	case to.filled <- struct{}{}:
	default:
	}
	return nil
}

func (e *wireEnd) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-e.filled:
		}
		e.wire.mu.Lock()
		frames := e.frames
		e.frames = nil
		e.wire.mu.Unlock()
		for _, b := range frames {
			if f, err := plugins.ParseFrame(b); err == nil {
				deliver(f)
			}
		}
	}
}

func (e *wireEnd) MaxFrame() int { return max(e.wire.Frame, plugins.MinFrame) }

func (e *wireEnd) Close() error {
	e.wire.mu.Lock()
	defer e.wire.mu.Unlock()
	delete(e.wire.inboxes, e.node)
	return nil
}
