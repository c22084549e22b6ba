package mesh

import (
	"context"
	"sync"

	"github.com/weir/weir/plugins"
)

// An inbox lets connections deliver frames on their own goroutines, with no queue
// between. While nobody receives they wait, and TCP pushes back on the senders.
type inbox struct {
	mu      sync.RWMutex // held for reading during a delivery
	deliver func(plugins.Frame)
	opened  chan struct{} // closed while there is a deliver
}

func (in *inbox) receive(ctx context.Context, deliver func(plugins.Frame)) error {
	in.mu.Lock()
	in.deliver = deliver
	close(in.opened)
	in.mu.Unlock()

	<-ctx.Done()

	in.mu.Lock()
	defer in.mu.Unlock()
	in.deliver, in.opened = nil, make(chan struct{})
	return ctx.Err()
}

// put delivers a frame, or drops it if ctx ends first.
func (in *inbox) put(ctx context.Context, f plugins.Frame) {
	for opened := in.try(f); opened != nil; opened = in.try(f) {
		select {
		case <-opened:
		case <-ctx.Done():
			return
		}
	}
}

// try delivers a frame and returns nil, or else returns what to wait for.
func (in *inbox) try(f plugins.Frame) <-chan struct{} {
	in.mu.RLock()
	defer in.mu.RUnlock()
	if in.deliver == nil {
		return in.opened
	}
	in.deliver(f)
	return nil
}
