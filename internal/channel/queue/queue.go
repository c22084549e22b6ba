// Package queue is the local channel: a queue of blocks that a sink and a source
// on one node share. Blocks pass by reference, charged to the sink until taken.
package queue

import (
	"io"
	"sync"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/memory/budget"
)

// A Queue is one local channel. The zero value is open, with neither end attached.
//
// The reader draws all the blocks that there are at once, and then takes them under a
// lock of its own, so that the two ends seldom meet. That lock comes first.
type Queue struct {
	reading sync.Mutex
	drawn   []item        // the blocks that the reader has moved out of items
	next    int           // the first of drawn that it has not taken
	taken   int64         // the bytes of those that it has, which status.Held still counts
	spent   budget.Charge // of small blocks that it has taken, to be released together
	_       [64]byte      // keeps the two ends' fields in different cache lines

	mu     sync.Mutex
	items  []item        // come after those in drawn
	busy   bool          // drawn has blocks left, which the writer cannot look at
	schema *arrow.Schema // once the sink is attached
	status channel.Status
	// watermark holds after the last of items, if hasWatermark. A later block makes it needless.
	watermark    int64
	hasWatermark bool
	// Each is nil until that end watches. They run under mu.
	notifySink, notifySource func()
}

type item struct {
	block  arrowblock.Block
	unpack func() arrowblock.Block // if set, it makes the block as that is taken
	charge budget.Charge
}

func (it item) release() {
	it.block.Release()
	it.charge.Release()
}

func (q *Queue) lock() {
	q.reading.Lock()
	q.mu.Lock()
}

func (q *Queue) unlock() {
	q.mu.Unlock()
	q.reading.Unlock()
}

// Status returns a snapshot.
func (q *Queue) Status() channel.Status {
	q.lock()
	defer q.unlock()
	status := q.status
	status.Held, status.Matched = status.Held-q.taken, q.schema != nil && q.notifySource != nil
	return status
}

// Abort fails the other end.
func (q *Queue) Abort(cause error) { q.Fail(channel.Aborted(cause)) }

// Fail fails both ends.
func (q *Queue) Fail(err error) { q.discard(weir.Failed, err) }

func (q *Queue) discard(state weir.State, err error) {
	q.lock()
	defer q.unlock()
	for _, it := range append(q.drawn[q.next:], q.items...) {
		it.release()
	}
	q.spent.Release()
	q.drawn, q.next, q.taken, q.spent, q.items, q.busy = nil, 0, 0, budget.Charge{}, nil, false
	q.stop(state, err)
}

// stop is for a queue that holds nothing.
func (q *Queue) stop(state weir.State, err error) {
	if !q.status.State.Terminal() {
		q.status = channel.Status{State: state, Err: err}
		notify(q.notifySink)
		notify(q.notifySource)
	}
}

func (q *Queue) empty() bool { return !q.busy && len(q.items) == 0 }

func (q *Queue) finishIfDrained() {
	if q.status.State == weir.Flushing && q.empty() && q.notifySource != nil {
		q.stop(weir.Finished, nil)
	}
}

func notify(watcher func()) {
	if watcher != nil {
		watcher()
	}
}

// A Writer is the sink's end.
type Writer struct{ *Queue }

// Writer attaches the sink.
func (q *Queue) Writer(schema *arrow.Schema) Writer {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.schema = schema
	notify(q.notifySource)
	return Writer{q}
}

// Watch implements [channel.End].
func (w Writer) Watch(watcher func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.notifySink = watcher
	if w.status.State.Terminal() {
		watcher()
	}
}

// Push queues a block. It takes over one reference to the block and the charge.
func (w Writer) Push(block arrowblock.Block, charge budget.Charge) {
	w.push(item{block: block, charge: charge})
}

// PushPacked queues rows that become a block only when they are taken. If they never
// are, unpack is not called.
func (w Writer) PushPacked(unpack func() arrowblock.Block, charge budget.Charge) {
	w.push(item{unpack: unpack, charge: charge})
}

func (w Writer) push(it item) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.status.State != weir.Running {
		it.release()
		return
	}
	if w.empty() {
		notify(w.notifySource)
	}
	w.items, w.hasWatermark = append(w.items, it), false
	w.status.Held += it.charge.Bytes()
}

// PushWatermark is as in [channel.RemoteWriter].
func (w Writer) PushWatermark(watermark int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watermark, w.hasWatermark = watermark, true
	if w.empty() {
		notify(w.notifySource)
	}
}

// Held implements [channel.Writer].
func (w Writer) Held() int64 { return w.Status().Held }

// CloseSend says that no more blocks will come.
func (w Writer) CloseSend() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.status.State == weir.Running {
		w.status.State = weir.Flushing
		w.finishIfDrained()
	}
}

// A Reader is the source's end.
type Reader struct{ *Queue }

// Watch implements [channel.End], and attaches the source.
func (r Reader) Watch(watcher func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notifySource = watcher
	r.finishIfDrained()
}

// Peek returns nil if a block can be taken, or else weir.ErrEmpty, io.EOF or the
// failure. It returns the sink's schema as soon as there is a sink.
func (r Reader) Peek() (*arrow.Schema, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.schema, r.peek()
}

func (r Reader) peek() error {
	switch {
	case !r.empty():
		return nil
	case r.status.Err != nil:
		return r.status.Err
	case r.status.State.Terminal():
		return io.EOF
	default:
		return weir.ErrEmpty
	}
}

// Take returns the next block, which leaves the sink's budget.
func (r Reader) Take() (arrowblock.Block, error) {
	r.reading.Lock()
	defer r.reading.Unlock()
	if len(r.drawn) == 0 {
		if err := r.draw(); err != nil {
			return arrowblock.Block{}, err
		}
	}
	it := r.drawn[r.next]
	r.drawn[r.next] = item{}
	if it.unpack != nil {
		it.block = it.unpack()
	}
	r.taken += it.charge.Bytes()
	it.charge.ReleaseInto(&r.spent)
	r.next++
	if r.next == len(r.drawn) {
		_ = r.draw() // the next Take repeats any error
	}
	return it.block, nil
}

// draw swaps the blocks that have all been taken for those that have come since.
func (r Reader) draw() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Held -= r.taken
	r.drawn, r.items, r.next, r.taken = r.items, r.drawn[:0], 0, 0
	r.busy = len(r.drawn) > 0
	if !r.busy {
		r.spent.Release()
		r.spent = budget.Charge{}
		r.finishIfDrained()
	}
	return r.peek()
}

// TakeWatermark takes the latest watermark, if it comes just after the last block taken.
func (r Reader) TakeWatermark() (int64, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ok := r.hasWatermark && r.empty()
	r.hasWatermark = r.hasWatermark && !ok
	return r.watermark, ok
}

// Close says that the reader wants no more. The channel finishes normally.
func (r Reader) Close() { r.discard(weir.Finished, nil) }
