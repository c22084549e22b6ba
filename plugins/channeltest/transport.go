package channeltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

// transportChecks has a check for each clause of [plugins.Transport].
var transportChecks = []check{
	{"frames reach only their node", checkRouting},
	{"frames of every shape arrive whole", checkShapes},
	{"delivered memory is left alone", checkOwnership},
	{"a node can send to itself", checkSelf},
	{"Receive ends with its context, and starts again", checkReceiveEnds},
	{"Send ends with its context", checkSendEnds},
	{"sends overlap", checkOverlap},
	{"a name is free again after Close", checkReopen},
	{"a name in use is refused", checkNameTaken},
}

func checkRouting(t *trial) error {
	all, err := t.listening("n", "n-1", "n_1", "m")
	if err != nil {
		return err
	}
	for _, to := range all[:3] {
		if err == nil {
			err = all[3].greet(to)
		}
		if err == nil {
			err = all[3].pass(to, newFrame(to.name, false, 100))
		}
	}
	for _, e := range all {
		err = cmp.Or(e.inspect(func() error {
			for _, f := range e.copies {
				to := wire.Get(f, "To")
				if to != e.name && slices.ContainsFunc(all, func(other *endpoint) bool { return other.name == to }) {
					return fmt.Errorf("a frame for node %s was delivered to node %s", to, e.name)
				}
			}
			return nil
		}), err)
	}
	return err
}

// pair returns two nodes that have exchanged control frames, as the core always
// does before data.
func (t *trial) pair() (a, b *endpoint, err error) {
	all, err := t.listening("a", "b")
	if err != nil {
		return nil, nil, err
	}
	return all[0], all[1], all[0].greet(all[1])
}

func (e *endpoint) greet(other *endpoint) error {
	if err := e.pass(other, newFrame(other.name, true, 0)); err != nil {
		return err
	}
	return other.pass(e, newFrame(e.name, true, 0))
}

func checkShapes(t *trial) error {
	a, b, err := t.pair()
	if err != nil {
		return err
	}
	limit := a.MaxFrame()
	if limit < plugins.MinFrame {
		return fmt.Errorf("the limit that MaxFrame gives is %d, and must be at least %d", limit, plugins.MinFrame)
	}
	full, wordy := fullFrame(b.name, min(limit, 32<<20)), newFrame(b.name, false, 1)
	for _, name := range []string{"From-Run", "Seq", "Kind", "Checksum", "Want", "Need"} {
		wire.Add(&wordy, name, "18446744073709551615")
	}
	if err := a.pass(b, full, wordy, newFrame(b.name, false, 0)); err != nil {
		return err
	}
	return a.pass(b, newFrames(b.name, true, 50, 3000)...)
}

func checkOwnership(t *trial) error {
	a, b, err := t.pair()
	for range 4 {
		if err == nil {
			err = a.pass(b, newFrames(b.name, false, 16, 2000)...)
		}
		if err == nil {
			err = a.pass(b, newFrames(b.name, true, 16, 200)...)
		}
	}
	if err != nil {
		return err
	}
	return cmp.Or(b.stop(), b.inspect(func() error {
		if !slices.EqualFunc(b.kept, b.copies, same) {
			return errors.New("a frame changed after it was delivered: Receive reuses memory that the core keeps")
		}
		return nil
	}))
}

func checkSelf(t *trial) error {
	all, err := t.listening("a")
	if err != nil {
		return err
	}
	a := all[0]
	if err := a.greet(a); err != nil {
		return err
	}
	return a.pass(a, newFrame(a.name, false, 100))
}

func checkReceiveEnds(t *trial) error {
	a, b, err := t.pair()
	if err != nil {
		return err
	}
	if err := cmp.Or(a.send(t.ctx, b.name, newFrames(b.name, false, 20, 100)), b.stop()); err != nil {
		return err
	}
	briefly, cancel := context.WithTimeout(t.ctx, 200*time.Millisecond)
	defer cancel()
	err = cmp.Or(a.send(briefly, b.name, newFrames(b.name, true, 5, 100)), pause.For(t.ctx, 100*time.Millisecond), b.inspect(func() error {
		if b.tooLate {
			return errors.New("a frame was delivered after Receive had returned")
		}
		return nil
	}))
	if err != nil {
		return err
	}
	b.listen()
	if err := a.greet(b); err != nil {
		return err
	}
	return a.pass(b, newFrame(b.name, false, 100))
}

// checkSendEnds floods a node that does not exist, and one that does not receive.
func checkSendEnds(t *trial) error {
	a, b, err := t.pair()
	if err != nil {
		return err
	}
	if err := b.stop(); err != nil {
		return err
	}
	size := min(a.MaxFrame(), 512<<10)
	for _, to := range []string{t.prefix + "nobody", b.name} {
		ctx, cancel := context.WithTimeout(t.ctx, 300*time.Millisecond)
		frames := []plugins.Frame{fullFrame(to, size)}
		err := within(t.Patience, "Send ignores its context: it", func() (err error) {
			// The core has at most 16 MiB in flight to one node.
			for sent := 0; sent < 16<<20 && ctx.Err() == nil && err == nil; sent += size {
				err = a.send(ctx, to, frames)
			}
			return err
		})
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

func checkOverlap(t *trial) error {
	all, err := t.listening("a", "b", "c")
	if err != nil {
		return err
	}
	for i, e := range all {
		if err := e.greet(all[(i+1)%len(all)]); err != nil {
			return err
		}
	}
	var senders errgroup.Group
	for i, from := range all {
		for _, to := range slices.Delete(slices.Clone(all), i, i+1) {
			for _, control := range []bool{true, false} {
				senders.Go(func() error { return from.pass(to, newFrames(to.name, control, 20, 1000)...) })
			}
		}
	}
	return senders.Wait()
}

func checkReopen(t *trial) error {
	a, b, err := t.pair()
	if err != nil {
		return err
	}
	if err := cmp.Or(a.pass(b, newFrame(b.name, false, 100)), b.close()); err != nil {
		return err
	}
	again, err := t.listening("b")
	if err != nil {
		return err
	}
	if err := a.greet(again[0]); err != nil {
		return err
	}
	return a.pass(again[0], newFrame(b.name, false, 100))
}

func checkNameTaken(t *trial) error {
	if _, err := t.listening("a"); err != nil {
		return err
	}
	switch _, err := t.open("a"); {
	case err == nil:
		return skip{errors.New("the driver cannot tell")}
	case errors.Is(err, plugins.ErrNameTaken):
		return nil
	default:
		return fmt.Errorf("the error does not wrap plugins.ErrNameTaken: %w", err)
	}
}
