package stored

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/arrowipc"
	"github.com/weir/weir/internal/timeline"
	"github.com/weir/weir/internal/wire"
	"github.com/weir/weir/plugins"
)

const (
	tickEvery = 200 * time.Millisecond
	// tidyFor bounds the clean-up after an attempt, and with it Node.Close.
	tidyFor = 3 * time.Second
)

// run takes an attempt from its first beat to its commit, or to its clean-up.
func (w *Writer) run(ctx context.Context) {
	x, err := w.begin(ctx)
	if err != nil {
		w.stop(err)
		return
	}
	mayHaveWon := false
	if err = w.write(ctx, x); err == nil {
		err = w.commit(ctx, x)
		mayHaveWon = !errors.Is(err, weir.ErrSuperseded) && !errors.Is(err, weir.ErrStoreFull)
	}
	if errors.Is(err, weir.ErrNotFound) {
		w.stop(errGone)
		return
	}

	tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyFor)
	defer cancel()
	var untidy error
	if err == nil {
		untidy = w.dropLosers(tidying, x)
	}
	w.stop(err)
	// If the answer to a commit was lost, readers may be using this attempt.
	if !mayHaveWon {
		untidy = w.withdraw(tidying, x, context.Cause(ctx))
	}
	if untidy != nil {
		w.client.logger.Warn("an attempt was not cleaned up", "exchange", x.Name, "error", untidy)
	}
}

func (w *Writer) begin(ctx context.Context) (Exchange, error) {
	c, own := w.client, w.output.Schema
	encoder, err := arrowipc.NewEncoder(own)
	if err != nil {
		return Exchange{}, err
	}
	x, err := c.create(ctx, w.output.Definition, w.output.Replicas)
	if err != nil {
		return x, err
	}
	stream, err := c.claim(ctx, x, schemaKey, encoder.Empty().Append(nil))
	if err != nil {
		return x, err
	}
	schema, err := new(arrowipc.Decoder).Schema(stream)
	if err != nil {
		return x, err
	}
	if err := timeline.SameColumns(own, schema, w.output.Timed); err != nil {
		return x, fmt.Errorf("this producer does not match what is stored: %w", err)
	}
	return x, w.stillNeeded(ctx, x)
}

// stillNeeded spares an attempt that cannot win any more its work.
func (w *Writer) stillNeeded(ctx context.Context, x Exchange) error {
	commit, err := w.client.Commit(ctx, x, w.output.Producer)
	if commit != nil {
		return weir.ErrSuperseded
	} else if x.expired() {
		return weir.ErrNotFound
	}
	return err
}

func (w *Writer) append(ctx context.Context, x Exchange, frames ...plugins.Frame) error {
	return w.client.retry(ctx, func() error { return w.client.store.Append(ctx, x.Volume, frames) })
}

func (w *Writer) beat(ctx context.Context, x Exchange, b beat) error {
	b.Attempt = w.attempt
	f := plugins.Frame{Channel: statusLog(w.output.Producer), Payload: encode(b)}
	wire.Seal(&f)
	return w.append(ctx, x, f)
}

// write returns nil once the sink has ended and the store has every block.
func (w *Writer) write(ctx context.Context, x Exchange) error {
	timeout := w.client.timeouts.Peer
	if err := w.beat(ctx, x, beat{Timeout: timeout}); err != nil {
		return err
	}
	w.mu.Lock()
	w.matched = true
	w.mu.Unlock()

	ticks, beats := time.Tick(tickEvery), time.Tick(max(timeout/10, time.Millisecond))
	for {
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.kick:
		case <-ticks:
			w.tick()
		case <-beats:
			if err = w.stillNeeded(ctx, x); err == nil {
				err = w.beat(ctx, x, beat{Timeout: timeout})
			}
		}
		if err != nil {
			return err
		}
		runs, done := w.take()
		if done {
			return nil
		} else if len(runs) > 0 {
			w.idle.Set(false)
			err := w.append(ctx, x, w.framesOf(runs)...)
			w.idle.Set(true)
			w.settle(runs)
			if err != nil {
				return err
			}
			signal(w.kick)
		}
	}
}

func (w *Writer) commit(ctx context.Context, x Exchange) error {
	if x.expired() {
		return weir.ErrNotFound
	}
	own := Commit{Attempt: w.attempt}
	for _, o := range w.outlets {
		own.Frames, own.Rows, own.Bytes = append(own.Frames, o.frames), append(own.Rows, o.rows), append(own.Bytes, o.bytes)
	}
	value, err := w.client.claim(ctx, x, commitKey(w.output.Producer), encode(own))
	if err != nil {
		return err
	}
	// The winner may be this attempt's own first try, whose answer was lost.
	winner, err := parseCommit(value, x.Partitions)
	if err == nil && winner.Attempt != w.attempt {
		return weir.ErrSuperseded
	}
	return err
}

func (w *Writer) drop(ctx context.Context, x Exchange, attempt string) error {
	return w.client.store.Drop(ctx, x.Volume, attemptPrefix(w.output.Producer, attempt))
}

// dropLosers removes the producer's other attempts, which may have crashed, and
// gives back the room that was set aside.
func (w *Writer) dropLosers(ctx context.Context, x Exchange) error {
	losers := map[string]bool{}
	_, err := w.client.beats(ctx, x, w.output.Producer, "", func(b beat) { losers[b.Attempt] = true })
	delete(losers, w.attempt)
	for attempt := range losers {
		err = errors.Join(err, w.drop(ctx, x, attempt))
	}
	return errors.Join(err, w.client.store.Shrink(ctx, x.Volume))
}

// withdraw tells followers why the attempt stopped, and removes its data.
func (w *Writer) withdraw(ctx context.Context, x Exchange, cause error) error {
	text := cause.Error()
	last := beat{Failure: strings.ToValidUTF8(text[max(0, len(text)-512):], "")}
	dropped := w.drop(ctx, x, w.attempt) // first, as the store may be full
	return errors.Join(dropped, w.beat(ctx, x, last), w.client.store.Shrink(ctx, x.Volume))
}
