package sinks

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weir/weir"
)

// life is the states that every sink goes through.
type life struct {
	mu     sync.Mutex // also guards the sink around it
	state  weir.State
	err    error // set with the terminal state, and never changed
	closed bool  // stopped by Close, so sends are dropped and not refused

	running atomic.Bool   // state is Running; readable without mu
	ended   chan struct{} // closed once no more blocks will come, unless the sink fails first
	done    chan struct{} // closed once it is in a terminal state and holds nothing
}

func (l *life) init() {
	l.running.Store(true)
	l.ended, l.done = make(chan struct{}), make(chan struct{})
}

// endBlocks moves a sink to Flushing, if it is running.
func (l *life) endBlocks() {
	if l.state == weir.Running {
		l.state = weir.Flushing
		l.running.Store(false)
		close(l.ended)
	}
}

// terminate enters the first terminal state. The caller then cleans up, and closes done.
func (l *life) terminate(state weir.State, err error) {
	if state == weir.Finished {
		l.endBlocks()
	}
	l.state, l.err = state, err
	l.running.Store(false)
}

// refusal is what a send returns once the sink is no longer running.
func (l *life) refusal() error {
	if l.state == weir.Failed || l.state == weir.Aborted && !l.closed {
		return l.err
	}
	return nil
}

func (l *life) wait(ctx context.Context) error {
	select {
	case <-l.done:
	case <-ctx.Done():
		if !fired(l.done) {
			return fmt.Errorf("waiting for readers to finish: %w", ctx.Err())
		}
	}
	return l.err
}

// Done implements [Sink].
func (l *life) Done() <-chan struct{} { return l.done }

// Listen implements [Sink].
func (l *life) Listen(listener Listener) {
	go func() {
		select {
		case <-l.ended:
		case <-l.done:
		}
		if fired(l.ended) {
			listener(weir.Flushing, nil)
		}
		<-l.done
		listener(l.state, l.err)
	}()
}

func (l *life) sealed() {}

func fired(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
