package stored

import (
	"context"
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

// Output describes one run of a producer.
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

// A Writer is the channels of one run of a producer. They stand or fall together, and keep each block
// until the store has acknowledged it. An attempt or an appender takes the blocks, on a goroutine of its own.
type Writer struct {
	client     *Client
	output     Output
	logWriters []*logWriter
	kick       chan struct{}
	begun      chan struct{} // closed once the store has accepted the run
	cancel     context.CancelCauseFunc
	idle       gate.Gate // shut while the store has rows to acknowledge

	mu      sync.Mutex
	state   weir.State
	err     error
	open    int                     // logWriters not yet ended
	waiting deque.Deque[*logWriter] // those that hold blocks, the longest waiting first
	held    int64
	pushed  int64 // bytes since the last tick
	hurry   bool  // hold nothing back, until the producer picks up speed
	// In a continuous exchange: the commits that have been asked for, and the position of the last that was made.
	requests []commitRequest
	position string
}

type logWriter struct {
	w         *Writer
	partition int
	held      atomic.Int64
	notify    func()
	blocks    deque.Deque[channel.Message]
	given     totals // all that it has been pushed
	// How many of those frames have been handed to the store, and acknowledged.
	frames, acked uint64
}

// StartWriter begins an attempt or, in a continuous exchange, a run of the producer.
func (c *Client) StartWriter(output Output) *Writer {
	w := &Writer{client: c, output: output, open: output.Definition.Partitions, kick: make(chan struct{}, 1), begun: make(chan struct{})}
	for p := range w.open {
		w.logWriters = append(w.logWriters, &logWriter{w: w, partition: p, notify: func() {}})
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	w.cancel = cancel
	c.running.Go(func() {
		if output.Definition.Continuous {
			newAppender(w).run(ctx)
		} else {
			newAttempt(c, output.Producer).run(ctx, w)
		}
	})
	return w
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

// hurryFrom stops holding back blocks if they have so many bytes.
func (w *Writer) hurryFrom(bytes int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hurry = w.hurry || w.held >= bytes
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

func sizeOf(runs []run) (bytes int) {
	for _, r := range runs {
		for _, m := range r.blocks {
			bytes += m.Data.Len()
		}
	}
	return bytes
}

// take returns what is due to be written. done says that all has been.
func (w *Writer) take() (runs []run, done bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	done = w.state == weir.Flushing && w.waiting.Len() == 0 && len(w.requests) == 0
	for size := int64(0); size < 2*runBytes && w.waiting.Len() > 0; {
		// The longest waiting goes next or, while blocks may be held back, one with a whole run.
		i := 0
		if holdBack := !w.hurry && len(w.requests) == 0 && w.state == weir.Running && w.held-size <= w.output.Budget/2; holdBack {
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
	if w.output.Definition.Continuous && w.waiting.Len() == 0 { // nobody reads ahead of a commit
		w.hurry = false
	}
	return runs, done
}

// releaseRuns frees the blocks of runs, which unless the Writer has stopped are now stored.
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

// framesOf seals the frames of runs, for the logs under a prefix. The numbers of each
// partition's frames begin at its base.
func (w *Writer) framesOf(runs []run, prefix string, base []uint64) (frames []plugins.Frame) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range runs {
		o, log := r.logWriter, logName(prefix, r.logWriter.partition)
		for _, m := range r.blocks {
			left, sums := m.Data.Len(), m.Sums
			for payload := range slices.Chunk(m.Data.Bytes(), w.client.maxPayload) {
				f, kind, rows := plugins.Frame{Channel: log, Payload: payload}, wire.KindPart, int64(0)
				left -= len(payload)
				if left == 0 {
					kind, rows = wire.KindBlock, m.Rows
				}
				wire.AddNumber(&f, "Seq", base[o.partition]+o.frames)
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
		State: o.w.state, Err: o.w.err, Matched: o.w.hasBegun(), Held: o.held.Load(),
		Sent: int64(o.frames), Acked: int64(o.acked), AwaitingAck: o.w.idle.TimeShut(),
	}
}

func (o *logWriter) Push(m channel.Message) {
	w := o.w
	w.mu.Lock()
	defer w.mu.Unlock()
	// A channel that ends with no rows is sent the schema. A continuous one would collect one from each run.
	if w.state.Terminal() || m.Rows == 0 && w.output.Definition.Continuous {
		m.Release()
		return
	}
	o.given = totals{o.given.frames + uint64(len(m.Sums)), o.given.rows + uint64(m.Rows), o.given.bytes + uint64(m.Data.Len())}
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
