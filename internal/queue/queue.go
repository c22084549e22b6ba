// Package queue is the local channel: a queue of blocks that a sink and a source
// on one node share. Blocks pass by reference, charged to the sink until taken.
package queue

import (
	"io"
	"sync"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/budget"
	"github.com/weir/weir/internal/channel"
)

// A Queue is one local channel. The zero value is open, with neither end attached.
type Queue struct {
	mu    sync.Mutex
	items deque.Deque[item]
	// taken is for small blocks that have been taken, while others still wait.
	taken  budget.Charge
	schema *arrow.Schema // once the sink is attached
	status channel.Status
	// watermark holds after the last of items, if promised.
	watermark int64
	promised  bool
	// Each is nil until that end watches. They run under mu.
	notifySink, notifySource func()
}

type item struct {
	block  arrowblock.Block
	charge budget.Charge
}

func (it item) release() {
	it.block.Release()
	it.charge.Release()
}

// Status returns a snapshot.
func (q *Queue) Status() channel.Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	status := q.status
	status.Matched = q.schema != nil && q.notifySource != nil
	return status
}

// Abort fails the other end.
func (q *Queue) Abort(cause error) { q.Fail(channel.Aborted(cause)) }

// Fail fails both ends.
func (q *Queue) Fail(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stop(weir.Failed, err)
}

func (q *Queue) stop(state weir.State, err error) {
	if q.status.State.Terminal() {
		return
	}
	q.status = channel.Status{State: state, Err: err}
	for q.items.Len() > 0 {
		q.items.PopFront().release()
	}
	q.settle()
	notify(q.notifySink)
	notify(q.notifySource)
}

func (q *Queue) settle() {
	q.taken.Release()
	q.taken = budget.Charge{}
}

func (q *Queue) finishIfDrained() {
	if q.status.State == weir.Flushing && q.items.Len() == 0 && q.notifySource != nil {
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
	w.mu.Lock()
	defer w.mu.Unlock()
	it := item{block, charge}
	if w.status.State != weir.Running {
		it.release()
		return
	}
	w.items.PushBack(it)
	w.promised = false
	w.status.Held += charge.Bytes()
	if w.items.Len() == 1 {
		notify(w.notifySource)
	}
}

// Promise sends a watermark, which holds after the blocks so far.
func (w Writer) Promise(watermark int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watermark, w.promised = watermark, true; w.items.Len() == 0 {
		notify(w.notifySource)
	}
}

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
	case r.items.Len() > 0:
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
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.peek(); err != nil {
		return arrowblock.Block{}, err
	}
	it := r.items.PopFront()
	r.status.Held -= it.charge.Bytes()
	if it.charge.ReleaseInto(&r.taken); r.items.Len() == 0 {
		r.settle()
		r.finishIfDrained()
	}
	return it.block, nil
}

// Watermark takes the latest watermark, if it comes just after the last block taken.
func (r Reader) Watermark() (int64, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ok := r.promised && r.items.Len() == 0
	r.promised = r.promised && !ok
	return r.watermark, ok
}

// Close says that the reader wants no more. The channel finishes normally.
func (r Reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop(weir.Finished, nil)
}
