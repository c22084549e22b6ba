package stored

import (
	"context"
	"io"
	"math"
	"sync"
	"time"

	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/internal/memory/budget"
)

// Reading says how to read.
type Reading struct {
	// Follow reads attempts that have not committed yet. In a continuous exchange it waits for commits.
	Follow bool
	// From has where channels start. Those not in it start at the beginning.
	From Start

	// The rest are for a continuous exchange. Wait is how long a reader that does not follow waits
	// for its first rows, and Until has, by producer, the rows at which it ends.
	Wait  time.Duration
	Until []int64
	// SkipTrimmed, if set, is told of rows that were trimmed unread, and the reader goes on.
	SkipTrimmed func(rows int64)
}

// A Reader is the stored channels of one source. From the reader's first look, one
// goroutine fetches ahead for all of them, within the source's account.
type Reader struct {
	client     *Client
	want       Definition
	reading    Reading
	account    *budget.Account
	logReaders []*logReader
	room       chan struct{} // signals that memory may have been freed

	// The fetching goroutine's own: the commits, and the last look for them that it has seen.
	commits *ledger
	look    uint64

	mu      sync.Mutex
	cancel  context.CancelFunc // nil until it has begun
	stopped bool
	err     error
	blocks  int   // that the reader could take
	charged int64 // to account
}

type logReader struct {
	r *Reader
	// Guarded by the Reader's lock.
	notify            func()
	blocks            deque.Deque[fetched]
	taken             channel.Bookmark
	matched, complete bool

	progress // the fetching goroutine's own
}

// fetched is a block, and the bookmark just after it.
type fetched struct {
	channel.Delivery
	bookmark channel.Bookmark
}

// NewReader returns a Reader with no channels.
func (c *Client) NewReader(want Definition, reading Reading, account *budget.Account) *Reader {
	r := &Reader{client: c, want: want, reading: reading, account: account, room: make(chan struct{}, 1)}
	account.WatchGrants(func() { signal(r.room) })
	return r
}

// Open adds a channel. All are of one partition, and are added before any is read.
func (r *Reader) Open(id weir.ChannelID) channel.StoredReader {
	bookmark, _ := r.reading.From.bookmarkOf(place{wire.Token(r.want.Name), id.Producer, id.Partition}, "")
	in := &logReader{r: r, taken: bookmark, progress: progress{at: bookmark, lastFrame: bookmark.Position, until: math.MaxUint64}, notify: func() {}}
	if r.reading.Until != nil {
		in.until = uint64(r.reading.Until[id.Producer])
	}
	r.logReaders = append(r.logReaders, in)
	return in
}

// stop ends all channels, and returns all memory. A nil err ends them normally.
func (r *Reader) stop(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return
	}
	if r.cancel != nil {
		r.cancel()
	}
	r.account.Cancel()
	r.charge(-r.charged)
	r.stopped, r.err = true, err
	for _, in := range r.logReaders {
		in.blocks = deque.Deque[fetched]{}
		in.notify()
	}
}

func (r *Reader) charge(n int64) {
	r.charged += n
	r.account.Add(n)
}

// reserve waits for memory, and returns how many bytes may be fetched. With no
// block left to read it returns zero, for an overdraft of one frame.
func (r *Reader) reserve(ctx context.Context) (int64, error) {
	size := min(2*runBytes, r.account.Limit()/2)
	for {
		r.mu.Lock()
		granted := !r.stopped && r.account.Take(size)
		starving := r.blocks == 0
		if granted {
			r.charged += size
		} else if starving {
			r.account.Cancel()
			size = 0
		}
		r.mu.Unlock()
		if granted || starving {
			return size, ctx.Err()
		}
		select {
		case <-r.room:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// awaitEmpty waits until the reader has taken every block that has been fetched.
func (r *Reader) awaitEmpty(ctx context.Context) error {
	for {
		r.mu.Lock()
		isEmpty := r.blocks == 0
		r.mu.Unlock()
		if isEmpty {
			return nil
		}
		select {
		case <-r.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// startAt sets the channel's place, before anything is fetched.
func (in *logReader) startAt(bookmark channel.Bookmark) {
	in.r.mu.Lock()
	defer in.r.mu.Unlock()
	in.at, in.taken, in.lastFrame = bookmark, bookmark, bookmark.Position
}

// skipTo moves the place that comes after all blocks fetched so far.
func (in *logReader) skipTo(bookmark channel.Bookmark) {
	in.r.mu.Lock()
	defer in.r.mu.Unlock()
	if n := in.blocks.Len(); n > 0 {
		in.blocks.Set(n-1, fetched{in.blocks.Back().Delivery, bookmark})
	} else if !in.r.stopped { // which drops blocks unread
		in.taken = bookmark
	}
}

// deliver queues blocks, and corrects the charge by so many bytes.
func (in *logReader) deliver(blocks []fetched, correction int64, complete bool) {
	r := in.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return
	}
	r.charge(correction)
	for _, block := range blocks {
		in.blocks.PushBack(block)
	}
	r.blocks += len(blocks)
	in.matched, in.complete = in.at.Attempt != "" || r.want.Continuous, complete
	if len(blocks) > 0 || complete {
		in.notify()
	}
}

func (in *logReader) Close()            { in.r.stop(nil) }
func (in *logReader) Abort(cause error) { in.r.stop(cause) }

func (in *logReader) Watch(notify func()) {
	in.r.mu.Lock()
	defer in.r.mu.Unlock()
	in.notify = notify
}

// Bookmark returns the place after the last block taken.
func (in *logReader) Bookmark() channel.Bookmark {
	in.r.mu.Lock()
	defer in.r.mu.Unlock()
	return in.taken
}

func (in *logReader) Status() channel.Status {
	in.r.mu.Lock()
	defer in.r.mu.Unlock()
	status := channel.Status{Err: in.r.err, Matched: in.matched, Acked: int64(in.taken.Frames)}
	for block := range in.blocks.Iter() {
		status.Held += block.Size
	}
	switch {
	case in.r.err != nil:
		status.State = weir.Failed
	case in.r.stopped, in.complete && in.blocks.Len() == 0:
		status.State = weir.Finished
	case in.complete:
		status.State = weir.Flushing
	}
	return status
}

func (in *logReader) Peek() (channel.Delivery, error) {
	r := in.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cancel == nil && !r.stopped {
		ctx, cancel := context.WithCancel(context.Background())
		r.cancel = cancel
		r.client.running.Go(func() { r.run(ctx) })
	}
	if err := in.peek(); err != nil {
		return channel.Delivery{}, err
	}
	return in.blocks.Front().Delivery, nil
}

func (in *logReader) peek() error {
	switch {
	case in.blocks.Len() > 0:
		return nil
	case in.r.err != nil:
		return in.r.err
	case in.r.stopped || in.complete:
		return io.EOF
	default:
		return weir.ErrEmpty
	}
}

func (in *logReader) Take() error {
	r := in.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := in.peek(); err != nil {
		return err
	}
	block := in.blocks.PopFront()
	in.taken = block.bookmark
	r.account.Moved(block.Size)
	r.charge(-block.Size)
	r.blocks--
	if r.blocks == 0 {
		signal(r.room)
	}
	return nil
}
