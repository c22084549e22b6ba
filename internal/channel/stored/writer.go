package stored

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/internal/support/gate"
	"github.com/weir/weir/plugins"
)

const (
	// runBytes is how much of one channel is worth writing at once. A store that
	// reads whole file blocks serves a partition best if it lies in long runs.
	runBytes  = 4 << 20
	tickEvery = 200 * time.Millisecond
	// tidyFor bounds the clean-up after an attempt, and with it Node.Close.
	tidyFor = 3 * time.Second
)

// Output describes an attempt.
type Output struct {
	Definition Definition
	Replicas   int
	Producer   int
	Schema     *arrow.Schema
	// Timed says that rows are sorted or routed by the time column.
	Timed bool
	// Budget is the sink's limit. Up to half of it is held back to make runs.
	Budget int64
}

// A Writer is the channels of one attempt. They stand or fall together, and keep
// each block until the store has acknowledged it.
type Writer struct {
	client     *Client
	output     Output
	attempt    *attempt
	logWriters []*logWriter
	kick       chan struct{}
	cancel     context.CancelCauseFunc
	idle       gate.Gate // shut while the store has rows to acknowledge

	mu      sync.Mutex
	state   weir.State
	err     error
	matched bool
	open    int                     // logWriters not yet ended
	waiting deque.Deque[*logWriter] // those that hold blocks, the longest waiting first
	held    int64
	pushed  int64 // bytes since the last tick
	hurry   bool  // hold nothing back, until the producer picks up speed
}

type logWriter struct {
	w      *Writer
	log    string
	held   atomic.Int64
	notify func()
	blocks deque.Deque[channel.Message]
	// What has been handed to the store. Only the Writer's goroutine changes these, and
	// frames and acked under the lock.
	frames, acked, rows, bytes uint64
}

// StartWriter begins an attempt.
func (c *Client) StartWriter(output Output) *Writer {
	w := &Writer{client: c, output: output, attempt: newAttempt(c, output.Producer), open: output.Definition.Partitions, kick: make(chan struct{}, 1)}
	for p := range w.open {
		w.logWriters = append(w.logWriters, &logWriter{w: w, log: logName(w.attempt.prefix(dataLogs), p), notify: func() {}})
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	w.cancel = cancel
	c.running.Go(func() { w.run(ctx) })
	return w
}

// run takes the attempt from its first beat to its commit, or to its clean-up.
func (w *Writer) run(ctx context.Context) {
	a := w.attempt
	err := a.begin(ctx, w.output)
	if err == nil {
		err = w.write(ctx)
	}
	if err == nil {
		err = a.commit(ctx, w.totals())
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
		w.client.logger.Warn("an attempt was not cleaned up", "exchange", w.output.Definition.Name, "error", untidy)
	}
}

// write returns nil once the sink has ended and the store has every block.
func (w *Writer) write(ctx context.Context) error {
	w.mu.Lock()
	w.matched = true
	w.mu.Unlock()

	ticks, beats := time.Tick(tickEvery), time.Tick(w.attempt.beatInterval())
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.kick:
		case <-ticks:
			w.tick()
		case <-beats:
			if err := w.attempt.keepAlive(ctx); err != nil {
				return err
			}
		}
		runs, done := w.take()
		if done {
			return nil
		} else if len(runs) > 0 {
			w.idle.Set(false)
			err := w.attempt.write(ctx, w.framesOf(runs))
			w.idle.Set(true)
			w.releaseRuns(runs)
			if err != nil {
				return err
			}
			signal(w.kick)
		}
	}
}

func (w *Writer) totals() commit {
	totals := commit{Attempt: w.attempt.id}
	for _, o := range w.logWriters {
		totals.Frames, totals.Rows, totals.Bytes = append(totals.Frames, o.frames), append(totals.Rows, o.rows), append(totals.Bytes, o.bytes)
	}
	return totals
}

// Channel returns the channel to a partition.
func (w *Writer) Channel(partition int) channel.StoredWriter { return w.logWriters[partition] }

func (o *logWriter) Hurry() {
	w := o.w
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hurry, w.pushed = true, 0
	signal(w.kick)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// tick stops holding back the blocks of a producer that is too slow to make runs,
// so that followers see them.
func (w *Writer) tick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hurry, w.pushed = w.pushed < runBytes/8, 0
}

// stop enters a terminal state, and returns all memory.
func (w *Writer) stop(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state.Terminal() {
		return
	}
	w.state, w.err = weir.Finished, err
	if err != nil {
		w.state = weir.Failed
	}
	w.cancel(err)
	w.waiting.Clear()
	for _, o := range w.logWriters {
		o.release(o.blocks.Len())
		o.notify()
	}
}

// A run is the first blocks of a channel, on their way to the store.
type run struct {
	logWriter *logWriter
	blocks    []channel.Message // their Data is retained
}

// take returns what is due to be written. done says that all has been.
func (w *Writer) take() (runs []run, done bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	done = w.state == weir.Flushing && w.waiting.Len() == 0
	for size := int64(0); size < 2*runBytes && w.waiting.Len() > 0; {
		// The longest waiting goes next or, while blocks may be held back, one with a whole run.
		i := 0
		if holdBack := !w.hurry && w.state == weir.Running && w.held-size <= w.output.Budget/2; holdBack {
			i = w.waiting.Index(func(o *logWriter) bool { return o.held.Load() >= runBytes })
			if i < 0 {
				break
			}
		}
		r := run{logWriter: w.waiting.Remove(i)}
		for end := size + 2*runBytes; size < end && len(r.blocks) < r.logWriter.blocks.Len(); {
			m := r.logWriter.blocks.At(len(r.blocks))
			m.Data.Retain()
			r.blocks, size = append(r.blocks, m), size+int64(m.Data.Len())
		}
		runs = append(runs, r)
	}
	return runs, done
}

// releaseRuns frees the blocks of runs, which unless the attempt has stopped are now stored.
func (w *Writer) releaseRuns(runs []run) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range runs {
		for _, m := range r.blocks {
			m.Data.Release()
		}
		if o := r.logWriter; !w.state.Terminal() {
			o.acked = o.frames
			o.release(len(r.blocks))
			if o.blocks.Len() > 0 {
				w.waiting.PushBack(o)
			}
		}
	}
}

// framesOf numbers and seals the frames of runs.
func (w *Writer) framesOf(runs []run) (frames []plugins.Frame) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range runs {
		o := r.logWriter
		for _, m := range r.blocks {
			left, sums := m.Data.Len(), m.Sums
			o.rows, o.bytes = o.rows+uint64(m.Rows), o.bytes+uint64(left)
			for payload := range slices.Chunk(m.Data.Bytes(), w.client.maxPayload) {
				f, kind, rows := plugins.Frame{Channel: o.log, Payload: payload}, wire.KindPart, int64(0)
				left -= len(payload)
				if left == 0 {
					kind, rows = wire.KindBlock, m.Rows
				}
				wire.AddNumber(&f, "Seq", o.frames)
				wire.Add(&f, "Kind", kind)
				wire.AddNumber(&f, "Rows", uint64(rows))
				wire.SealSummed(&f, sums[0])
				frames, sums = append(frames, f), sums[1:]
				o.frames++
			}
		}
	}
	return frames
}

func (o *logWriter) release(blocks int) {
	for range blocks {
		m := o.blocks.PopFront()
		o.hold(-m.Data.Len())
		m.Release()
	}
}

func (o *logWriter) hold(n int) {
	o.held.Add(int64(n))
	o.w.held += int64(n)
}

func (o *logWriter) Held() int64       { return o.held.Load() }
func (o *logWriter) Abort(cause error) { o.w.stop(cause) }

func (o *logWriter) Watch(notify func()) {
	o.w.mu.Lock()
	defer o.w.mu.Unlock()
	o.notify = notify
	if o.w.state.Terminal() {
		notify()
	}
}

func (o *logWriter) Status() channel.Status {
	o.w.mu.Lock()
	defer o.w.mu.Unlock()
	return channel.Status{
		State: o.w.state, Err: o.w.err, Matched: o.w.matched, Held: o.held.Load(),
		Sent: int64(o.frames), Acked: int64(o.acked), AwaitingAck: o.w.idle.TimeShut(),
	}
}

func (o *logWriter) Push(m channel.Message) {
	w := o.w
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state.Terminal() {
		m.Release()
		return
	}
	if o.blocks.Len() == 0 {
		w.waiting.PushBack(o)
	}
	o.blocks.PushBack(m)
	o.hold(m.Data.Len())
	w.pushed += int64(m.Data.Len())
	w.hurry = w.hurry && w.pushed < runBytes/8
	signal(w.kick)
}

func (o *logWriter) CloseSend() {
	w := o.w
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open--
	if w.open == 0 && w.state == weir.Running {
		w.state = weir.Flushing
		signal(w.kick)
	}
}
