package stored

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir"
)

// run takes the attempt from its first beat to its commit, or to its clean-up.
func (a *attempt) run(ctx context.Context, w *Writer) {
	err := a.begin(ctx, w.output)
	if err == nil {
		w.begin("")
		err = a.writeAll(ctx, w)
	}
	if err == nil {
		own := commit{Attempt: a.id}
		for _, t := range w.requestNow("").totals {
			own.Frames, own.Rows, own.Bytes = append(own.Frames, t.frames), append(own.Rows, t.rows), append(own.Bytes, t.bytes)
		}
		err = a.commit(ctx, own)
	}
	if err != nil {
		err = a.explain(ctx, err)
	}

	tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyFor)
	defer cancel()
	var untidy error
	if err == nil {
		untidy = a.dropLosers(tidying)
	}
	w.stop(err)
	if err != nil && !errors.Is(err, weir.ErrNotFound) {
		untidy = a.withdraw(tidying, context.Cause(ctx))
	}
	if untidy != nil {
		a.client.logger.Warn("an attempt was not cleaned up", "exchange", w.output.Definition.Name, "error", untidy)
	}
}

// writeAll returns nil once the sink has ended and the store has every block.
func (a *attempt) writeAll(ctx context.Context, w *Writer) error {
	fromZero := make([]uint64, a.x.Partitions)
	ticks, beats := time.Tick(tickEvery), time.Tick(a.client.beatInterval())
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.kick:
		case <-ticks:
			w.tick()
		case <-beats:
			if err := a.keepAlive(ctx); err != nil {
				return err
			}
		}
		runs, done := w.take()
		if done {
			return nil
		} else if len(runs) > 0 {
			w.idle.Set(false)
			err := a.write(ctx, w.framesOf(runs, a.prefix(dataLogs), fromZero))
			w.idle.Set(true)
			w.releaseRuns(runs)
			if err != nil {
				return err
			}
			signal(w.kick)
		}
	}
}
