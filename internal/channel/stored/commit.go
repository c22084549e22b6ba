package stored

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

var errLost = fmt.Errorf("%w: the store no longer has rows that it acknowledged, so this attempt cannot commit; "+
	"the server lost them, or they gave way to a later attempt in a full store; run the producer again", weir.ErrCorrupt)

// commit makes the attempt the producer's output, once the store has shown that it has every frame.
func (a *attempt) commit(ctx context.Context, own commit) error {
	key, value := commitKey(a.producer), encode(own)
	if a.x.expired() {
		return weir.ErrNotFound
	} else if err := a.client.fits(key, value); err != nil {
		return err
	}
	if err := a.stampTicket(ctx, stageWritten); err != nil {
		return err
	}
	if err := a.verify(ctx, dataLogs, own.Frames); err != nil {
		return err
	}
	if err := a.client.stillThere(ctx, a.x); err != nil { // a store that was mended may have given the name to another
		return err
	}
	if err := a.withRoom(ctx, func() error { return a.beat(ctx, beat{Committing: true}) }); err != nil {
		return err
	}
	if err := a.stampTicket(ctx, stageCommitting); err != nil {
		return err
	}

	var record []byte
	err := a.withRoom(ctx, func() (err error) {
		record, err = fetch(ctx, a.client, func(ctx context.Context) ([]byte, error) { return a.claim(ctx, key, value) })
		return err
	})
	if errors.Is(err, weir.ErrStoreFull) || errors.Is(err, errLost) {
		// The first try may have got in, and only its answer been lost.
		if record, _ = a.client.get(ctx, a.x, key); record != nil {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	winner, err := parseCommit(record, a.x.Partitions)
	if err == nil && winner.Attempt != a.id {
		a.mayHaveWon = false
		return weir.ErrSuperseded
	} else if err != nil {
		return err
	}
	return a.withinSeal(ctx)
}

// claim is one try to commit. It checks the ticket each time, as a try may have failed
// because the server restarted with less than it had.
func (a *attempt) claim(ctx context.Context, key string, value []byte) ([]byte, error) {
	if err := a.verify(ctx, ticketLogs, []uint64{stages}); err != nil {
		return nil, plugins.Permanent(err)
	}
	record, err := a.client.store.Claim(ctx, a.x.Volume, key, value)
	isRefused := errors.Is(err, plugins.ErrStoreFull) && !errors.Is(err, os.ErrDeadlineExceeded)
	a.mayHaveWon = a.mayHaveWon || !isRefused
	return record, err
}

// verify returns errLost unless each of the attempt's logs of a kind has so many frames.
func (a *attempt) verify(ctx context.Context, kind string, frames []uint64) (err error) {
	prefix := a.prefix(kind)
	var counts map[string]uint64
	counter, counted := a.client.store.(plugins.LogCounter)
	if counted {
		counts, err = fetch(ctx, a.client, func(ctx context.Context) (map[string]uint64, error) { return counter.Count(ctx, a.x.Volume, prefix) })
		if err != nil {
			return err
		}
	}
	for i, want := range frames {
		log := logName(prefix, i)
		if counted && counts[log] < want {
			return errLost
		} else if counted && counts[log] == want && !a.repeated[log] {
			continue
		}
		got, err := a.readBack(ctx, log, want)
		if err != nil {
			return err
		} else if got < want {
			return errLost
		}
	}
	return nil
}

// readBack returns how many frames a reader would get from a log, and stops once it has so many.
func (a *attempt) readBack(ctx context.Context, log string, most uint64) (frames uint64, err error) {
	for position := ""; frames < most; {
		// Reading back can take longer than followers wait for a beat.
		if !a.mayHaveWon && time.Since(a.beatAt) > a.client.beatInterval() {
			if err := a.keepAlive(ctx); err != nil {
				return frames, err
			}
		}
		entries, err := a.client.read(ctx, a.x, log, position, runBytes)
		if len(entries) == 0 {
			return frames, err
		}
		for _, entry := range entries {
			position = entry.Position
			if isFrame(entry.Frame, frames) {
				frames++
			}
		}
	}
	return frames, nil
}

// withoutStored returns those of frames that a reader would not find yet.
func (a *attempt) withoutStored(ctx context.Context, frames []plugins.Frame) (_ []plugins.Frame, err error) {
	seqOf := func(f plugins.Frame) (seq uint64) {
		wire.Scan(f, "Seq", &seq)
		return seq
	}
	stored := map[string]uint64{}
	for _, f := range slices.Backward(frames) {
		if _, known := stored[f.Channel]; !known {
			if stored[f.Channel], err = a.readBack(ctx, f.Channel, seqOf(f)+1); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(frames, func(f plugins.Frame) bool { return seqOf(f) < stored[f.Channel] }), nil
}
