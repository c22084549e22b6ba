package guard

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/weir/weir/plugins"
)

// Watch returns a driver whose every call goes through g.
func (g *Guard) Watch(driver plugins.Driver) plugins.StoreDriver { return watched{g, driver} }

type watched struct {
	*Guard
	driver plugins.Driver
}

// opened notes what has a Guard of its own.
func (g *Guard) opened(it io.Closer) {
	if remote, ok := it.(Remote); ok {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.remotes = append(g.remotes, remote)
	}
}

func (w watched) Open(ctx context.Context, options plugins.Options) (plugins.Transport, error) {
	inner, err := Call(ctx, w.Guard, "Open", func(ctx context.Context) (plugins.Transport, error) { return w.driver.Open(ctx, options) })
	if err != nil {
		return nil, err
	}
	w.opened(inner)
	return transport{w.Guard, inner}, nil
}

func (w watched) OpenStore(ctx context.Context, options plugins.Options) (plugins.Store, error) {
	driver, ok := w.driver.(plugins.StoreDriver)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	inner, err := Call(ctx, w.Guard, "OpenStore", func(ctx context.Context) (plugins.Store, error) { return driver.OpenStore(ctx, options) })
	if err != nil {
		return nil, err
	}
	w.opened(inner)
	if cells, ok := inner.(plugins.CellStore); ok {
		return cellStore{store{w.Guard, inner}, cells}, nil
	}
	return store{w.Guard, inner}, nil
}

// A transport is one that a Guard watches.
type transport struct {
	g     *Guard
	inner plugins.Transport
}

// UnwrapTransport returns the driver's own, for its optional methods.
func UnwrapTransport(t plugins.Transport) plugins.Transport { return t.(transport).inner }

func (t transport) MaxFrame() int { return t.inner.MaxFrame() }
func (t transport) Close() error  { return t.g.Close(t.inner) }

func (t transport) Send(ctx context.Context, node string, frames []plugins.Frame) error {
	return t.g.Do(ctx, "Send", func(ctx context.Context) error {
		return t.g.lend("Send", frames, func(lent []plugins.Frame) error { return t.inner.Send(ctx, node, lent) })
	})
}

func (t transport) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	var returned atomic.Bool
	defer returned.Store(true)
	return t.g.Do(ctx, "Receive", func(ctx context.Context) error {
		return t.inner.Receive(ctx, func(f plugins.Frame) {
			if returned.Load() {
				_ = t.g.breach("let Receive return, and sent its node more frames", "no further call of deliver", "a frame was delivered after Receive had returned")
				return
			}
			deliver(t.g.keepFrame("Receive", f))
		})
	})
}
