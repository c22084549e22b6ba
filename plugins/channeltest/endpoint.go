package channeltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

// An endpoint is a transport, and all that it has delivered. Only in a trial that is over may it have none.
type endpoint struct {
	*trial
	transport plugins.Transport
	name      string
	stop      func() // ends Receive
	close     func() error

	inbox     sync.Mutex
	delivered []plugins.Frame
}

// tryOpen opens a transport that is not receiving yet.
func (t *trial) tryOpen(name string) (*endpoint, error) {
	e := &endpoint{trial: t, name: name, stop: func() {}, close: func() error { return nil }}
	ctx, cancel := context.WithCancel(t.ctx) // which bounds only the call
	defer cancel()
	transport, err := t.driver.Open(ctx, t.options(name))
	if err != nil {
		return e, err
	}
	e.transport, e.close = transport, sync.OnceValue(func() error {
		e.stop()
		return transport.Close()
	})
	t.closing(e.close)
	return e, nil
}

// listening opens, all at once, transports that receive. The names have no prefix yet.
func (t *trial) listening(names ...string) []*endpoint {
	all := make([]*endpoint, len(names))
	together(len(names), func(i int) {
		var err error
		if all[i], err = t.tryOpen(t.prefix + names[i]); t.wantNoError("called Open for the node "+all[i].name, err) {
			all[i].listen()
		}
	})
	return all
}

// pair returns two nodes that have exchanged control frames, as the core always does before data.
func (t *trial) pair() (a, b *endpoint) {
	all := t.listening("a", "b")
	all[0].greet(all[1])
	return all[0], all[1]
}

// listen calls Receive as the core does: again after an error that passes.
func (e *endpoint) listen() {
	ctx, cancel := context.WithCancel(e.ctx)
	var receiving sync.WaitGroup
	receiving.Go(func() {
		for ctx.Err() == nil {
			err := e.transport.Receive(ctx, e.deliver)
			e.want(!errors.Is(err, plugins.ErrPermanent) || ctx.Err() != nil, "called Receive", "that it goes on, or fails in passing", "%v", err)
			_ = pause.For(ctx, 20*time.Millisecond) // the loop's condition sees why it ended
		}
	})
	e.stop = func() {
		cancel()
		receiving.Wait()
	}
}

// deliver recycles every other frame, so that a transport which pools its buffers has both kinds.
func (e *endpoint) deliver(f plugins.Frame) {
	e.inbox.Lock()
	defer e.inbox.Unlock()
	if e.delivered = append(e.delivered, clone(f)); f.Recycle != nil && len(e.delivered)%2 == 0 {
		f.Recycle()
	}
}

func (e *endpoint) received() []plugins.Frame {
	e.inbox.Lock()
	defer e.inbox.Unlock()
	return slices.Clip(e.delivered)
}

func (e *endpoint) has(f plugins.Frame) bool {
	return slices.ContainsFunc(e.received(), func(got plugins.Frame) bool { return same(got, f) })
}

func (e *endpoint) maxFrame() int {
	if e.isOver() {
		return plugins.MinFrame
	}
	return e.transport.MaxFrame()
}

// send fails the trial only for an error that the core would not get over.
func (e *endpoint) send(ctx context.Context, to string, frames ...plugins.Frame) {
	if !e.isOver() {
		err := e.transport.Send(ctx, to, frames)
		e.want(!errors.Is(err, plugins.ErrPermanent), fmt.Sprintf("sent a frame of %d bytes to the node %s", frames[0].Size(), to), "no error, or one that passes", "a permanent one: %v", err)
	}
}

// pass sends frames of one sort until each has arrived whole. A transport may lose
// and damage frames, but not the same one every time.
func (e *endpoint) pass(to *endpoint, frames ...plugins.Frame) {
	var sentAt time.Time
	frames = slices.Clone(frames)
	ctx, cancel := context.WithTimeout(e.ctx, e.Patience)
	defer cancel()
	if e.until(func() bool {
		if frames = slices.DeleteFunc(frames, to.has); len(frames) > 0 && time.Since(sentAt) > 300*time.Millisecond {
			e.send(ctx, to.name, frames...)
			sentAt = time.Now()
		}
		return len(frames) == 0
	}) {
		return
	}
	f := frames[0]
	did := fmt.Sprintf("sent a %s frame of %d bytes from %s to %s, again and again", map[bool]string{true: "control", false: "data"}[f.Control], f.Size(), e.name, to.name)
	e.want(false, did, "that it arrives as it was sent", "%s", cmp.Or(howChanged(f, to.received(), "Send"), "it never reached that node"))
}

func (e *endpoint) greet(other *endpoint) {
	e.pass(other, newFrame(other.name, true, 0))
	other.pass(e, newFrame(e.name, true, 0))
}

// flood sends a node as much data as the core has in flight to one, unless ctx ends first.
func (e *endpoint) flood(ctx context.Context, to string) {
	f := filled(newFrame(to, false, 0), min(e.maxFrame(), 512<<10))
	for sent := 0; sent < 16<<20 && ctx.Err() == nil; sent += f.Size() {
		e.send(ctx, to, f)
	}
}
