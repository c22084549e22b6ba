package stored

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/weir/weir"
)

// A line lets a few calls to the store run at a time. Their deadlines begin only with their
// turn, so a long line does not fail a store that works. And if one times out, so do those
// that waited behind it, so a store that is down does not fail them one after the other.
type line struct {
	turns   chan struct{}
	timeout atomic.Pointer[error] // the latest
}

func newLine(turns int) *line { return &line{turns: make(chan struct{}, turns)} }

func (l *line) do(ctx context.Context, call func() error) error {
	before := l.timeout.Load()
	select {
	case l.turns <- struct{}{}:
		defer func() { <-l.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if since := l.timeout.Load(); since != before {
		return *since
	}
	err := call()
	if errors.Is(err, weir.ErrDeliveryTimeout) {
		l.timeout.Store(new(err))
	}
	return err
}
