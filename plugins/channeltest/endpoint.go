package channeltest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

// An endpoint is a transport, and all that it has delivered.
type endpoint struct {
	*trial
	plugins.Transport
	name  string
	stop  func() error // ends Receive
	close func() error

	mu      sync.Mutex
	kept    []plugins.Frame // as the driver handed them over
	copies  []plugins.Frame // as they were at that moment
	tooLate bool            // one came after Receive had returned
	failed  error           // of Receive, for good
}

func (t *trial) options(name string) plugins.Options {
	return plugins.Options{URL: t.URL, Node: t.prefix + name, MaxAge: time.Minute, Logger: slog.New(slog.DiscardHandler)}
}

// open opens a transport that is not receiving yet.
func (t *trial) open(name string) (*endpoint, error) {
	// The context of Open bounds only the call.
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	transport, err := t.Driver.Open(ctx, t.options(name))
	if err != nil {
		return nil, fmt.Errorf("opening a transport: %w", err)
	}
	e := &endpoint{trial: t, Transport: transport, name: t.prefix + name, stop: func() error { return nil }}
	e.close = sync.OnceValue(func() error {
		if err := e.stop(); err != nil {
			return err
		}
		return within(t.Patience, "Close", transport.Close)
	})
	t.cleanups = append(t.cleanups, e.close)
	return e, nil
}

// listening opens transports that receive.
func (t *trial) listening(names ...string) ([]*endpoint, error) {
	var all []*endpoint
	for _, name := range names {
		e, err := t.open(name)
		if err != nil {
			return nil, err
		}
		e.listen()
		all = append(all, e)
	}
	return all, nil
}

// listen calls Receive as the core does: again after an error that passes.
func (e *endpoint) listen() {
	ctx, cancel := context.WithCancel(e.ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil && e.receive(ctx) {
			_ = pause.For(e.ctx, 20*time.Millisecond)
		}
	}()
	e.stop = sync.OnceValue(func() error {
		cancel()
		return within(e.Patience, "Receive ignores its context: it", func() error {
			<-done
			return nil
		})
	})
}

// receive reports whether to try again.
func (e *endpoint) receive(ctx context.Context) bool {
	returned := false
	err := e.Receive(ctx, func(f plugins.Frame) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.kept, e.copies, e.tooLate = append(e.kept, f), append(e.copies, clone(f)), e.tooLate || returned
	})
	e.mu.Lock()
	defer e.mu.Unlock()
	returned = true
	if errors.Is(err, plugins.ErrPermanent) && ctx.Err() == nil {
		e.failed = fmt.Errorf("receiving failed for good: %w", err)
	}
	return e.failed == nil
}

// inspect looks at what has been delivered so far.
func (e *endpoint) inspect(look func() error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return look()
}

// send lends Send a copy of frames, which it then spoils, as the core reuses its
// buffers. It returns only an error that the core would not get over.
func (e *endpoint) send(ctx context.Context, to string, frames []plugins.Frame) error {
	lent := make([]plugins.Frame, len(frames))
	for i, f := range frames {
		lent[i] = clone(f)
	}
	err := e.Send(ctx, to, lent)
	if !slices.EqualFunc(lent, frames, same) {
		return errors.New("the frames that Send was given have been changed")
	}
	for _, f := range lent {
		for i := range f.Payload {
			f.Payload[i] = spoilt
		}
	}
	if errors.Is(err, plugins.ErrPermanent) {
		return fmt.Errorf("sending failed for good: %w", err)
	}
	return nil
}

const spoilt = 0xDB

// pass sends frames of one sort until each has arrived whole. A transport may lose
// and damage frames, but not the same one every time.
func (e *endpoint) pass(to *endpoint, frames ...plugins.Frame) error {
	var sentAt time.Time
	err := e.until(func() (bool, error) {
		err := to.inspect(func() error {
			frames = slices.DeleteFunc(slices.Clone(frames), func(f plugins.Frame) bool {
				return slices.ContainsFunc(to.copies, func(got plugins.Frame) bool { return same(got, f) })
			})
			return to.failed
		})
		if err == nil && len(frames) > 0 && time.Since(sentAt) > 300*time.Millisecond {
			err = e.send(e.ctx, to.name, frames)
			sentAt = time.Now()
		}
		return len(frames) == 0, err
	})
	if !errors.Is(err, errImpatient) {
		return err
	}
	return to.inspect(func() error { return whyMissing(frames[0], to.copies) })
}

func whyMissing(want plugins.Frame, arrived []plugins.Frame) error {
	what := fmt.Sprintf("a %s frame of %d bytes, sent again and again,", map[bool]string{true: "control", false: "data"}[want.Control], want.Size())
	for _, got := range arrived {
		switch {
		case wire.Get(got, "Id") != wire.Get(want, "Id"):
		case len(got.Payload) > 8 && got.Payload[0] == spoilt && got.Payload[8] == spoilt:
			return fmt.Errorf("%s arrived overwritten: Send keeps the frames' memory after it returns", what)
		case !bytes.Equal(got.Payload, want.Payload):
			return fmt.Errorf("%s arrived with another payload", what)
		default:
			return fmt.Errorf("%s arrived with Control %t, Channel %q and Headers %v, not %t, %q and %v",
				what, got.Control, got.Channel, got.Headers, want.Control, want.Channel, want.Headers)
		}
	}
	return fmt.Errorf("%s never reached the node that it was sent to", what)
}
