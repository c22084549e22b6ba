package sending

import (
	"context"
	"sync"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// A Feeder sends batches into a continuous exchange, and commits them at an interval, also while
// its caller waits for more.
type Feeder struct {
	producer *Producer
	ex       broker.Exchange
	sink     *sinks.Shuffle
	every    time.Duration

	mu sync.Mutex
	// position is that of the last batch. timer runs while that is not committed.
	position string
	timer    *time.Timer
}

// NewFeeder takes over the sending on the sink that Open has returned. Any failure aborts that,
// except rows that cannot be cast: those before them may still be committed.
func (p *Producer) NewFeeder(ex broker.Exchange, sink *sinks.Shuffle, every time.Duration) *Feeder {
	return &Feeder{producer: p, ex: ex, sink: sink, every: every}
}

// Send sends a batch, which brings the producer to a position. A commit has all of it or none.
// ctx also bounds the commit that follows.
func (f *Feeder) Send(ctx context.Context, rec arrow.Record, position string) error {
	rec, err := f.producer.cast(f.ex, rec)
	if err != nil {
		return err
	}
	defer rec.Release()
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := Send(ctx, f.ex, f.sink, rec); err != nil {
		f.sink.Abort(err)
		return f.sink.Err()
	}
	if f.position = position; f.timer == nil {
		f.timer = time.AfterFunc(f.every, func() { _ = f.Commit(ctx) }) // the sink keeps the error
	}
	return nil
}

// Commit commits now what has been sent.
func (f *Feeder) Commit(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.timer == nil {
		return f.sink.Err()
	}
	return f.commit(ctx, f.position)
}

// Finish commits with a last position, and ends the run.
func (f *Feeder) Finish(ctx context.Context, position string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.commit(ctx, position); err != nil {
		return err
	}
	return f.sink.Finish(ctx)
}

func (f *Feeder) commit(ctx context.Context, position string) error {
	if f.timer != nil {
		f.timer.Stop()
		f.timer = nil
	}
	if err := f.sink.Commit(ctx, position); err != nil {
		f.sink.Abort(err)
		return f.sink.Err()
	}
	return nil
}
