package protocol

import (
	"fmt"
	"io"
	"time"

	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/internal/memory/budget"
)

// A Receiver is the source's end of a remote channel. It puts frames in order,
// and holds blocks until the reader takes them, in memory that it reserved first.
type Receiver struct {
	end
	lender  *Lender         // nil until attached
	account *budget.Account // the reader's, or until then Config.Early

	next            uint64                        // the first sequence not received in order; reported as acked
	outOfOrder      map[uint64]segment            // frames that arrived after a gap, by sequence
	outOfOrderBytes uint64                        // their payload bytes
	partial         channel.Delivery              // the fragments so far of the block being received
	blocks          deque.Deque[channel.Delivery] // whole blocks that the reader has not taken
	notes           int                           // how many of blocks are notes
	// paused is set from taking a note until the next Peek. A source that aligns a marker leaves the
	// channel alone meanwhile, so it gets no credit, and its blocks do not count in lender.blocks.
	paused   bool
	complete bool // every frame has arrived, and the totals agree

	watermark      watermark // the latest
	takenWatermark uint64    // the number of the last watermark that the reader took

	// What has arrived in order, and how much of that the reader has taken.
	//
	//	takenBytes <= bytes <= credit - returned
	bytes, rows, takenBytes, takenRows uint64
	// See the package comment. None ever falls: the last three are the highest reported.
	credit, returned, want, need uint64
	// reserved is what is charged. reconcile keeps it at credit - returned - takenBytes,
	// or at bytes - takenBytes once the channel is complete.
	reserved uint64
	early    uint64 // the part of that which stayed on Config.Early, as the reader's account was full
	// No more is lent while reserved is at or above window, so that a slow reader does not tie up
	// memory. See resizeWindow, and wantsCredit for the exception.
	window   uint64
	ranOutAt uint64 // takenBytes when the reader last took all that had arrived
	lastNeed uint64 // need at the last grant: the end of a block that has credit
	refused  bool   // a frame without credit was dropped; tells the sender to stop using the first window
	waiting  bool   // it is in lender.waiting, which holds a Receiver at most once
}

// Status implements [channel.End].
func (c *Receiver) Status() channel.Status {
	c.e.mu.Lock()
	defer c.e.lendAndUnlock()
	status := channel.Status{State: c.state, Err: c.err, Matched: c.peerAttached, Direct: c.isDirect(), Acked: int64(c.next), Silent: c.silence()}
	if !c.state.Terminal() {
		status.Held = int64(c.bytes - c.takenBytes)
		status.Credit = int64(c.reserved) - status.Held
	}
	return status
}

// Peek implements [channel.RemoteReader]. The first call starts the lending of credit.
func (c *Receiver) Peek() (channel.Delivery, error) {
	c.e.mu.Lock()
	defer c.e.lendAndUnlock()
	if !c.lender.reading {
		c.lender.reading = true
		c.lender.lend()
	}
	if c.paused {
		c.paused = false
		c.lender.blocks += c.blocks.Len()
		c.reconcile()
	}
	if err := c.peek(); err != nil {
		return channel.Delivery{}, err
	}
	return c.blocks.Front(), nil
}

// peek returns nil if there is a block to take, and otherwise why there is none.
func (c *Receiver) peek() error {
	switch {
	case c.blocks.Len() > 0:
		return nil
	case c.err != nil:
		return c.err
	case c.state.Terminal():
		return io.EOF
	default:
		return weir.ErrEmpty
	}
}

// Take implements [channel.RemoteReader].
func (c *Receiver) Take() error {
	c.e.mu.Lock()
	defer c.e.lendAndUnlock()
	if err := c.peek(); err != nil {
		return err
	}
	block := c.blocks.PopFront()
	if c.state.Terminal() {
		return nil
	}
	c.takenBytes, c.takenRows = c.takenBytes+uint64(block.Size), c.takenRows+uint64(block.Rows)
	c.account.Moved(block.Size)
	c.lender.blocks--
	if block.Note {
		c.notes--
		c.paused = true
		c.lender.blocks -= c.blocks.Len()
	}
	c.resizeWindow(uint64(block.Size))
	c.reconcile()
	return nil
}

// resizeWindow runs when the reader has taken a block of this size. If the reader has run out though
// the whole window was lent, the window is too small for the round trip, and grows. If it has read a
// whole window without running out, and half of one still waits, it shrinks.
func (c *Receiver) resizeWindow(size uint64) {
	switch waiting, since := c.bytes-c.takenBytes, c.takenBytes-c.ranOutAt; {
	case waiting == 0:
		c.ranOutAt = c.takenBytes
		if c.reserved >= c.window {
			c.window = min(c.window+min(since, c.window), maxInFlight+minWindow)
		}
	case waiting > c.window/2 && since > c.window:
		c.window = max(c.window-min(size, c.window), minWindow)
	}
}

// TakeWatermark implements [channel.RemoteReader].
func (c *Receiver) TakeWatermark() (int64, bool) {
	c.e.mu.Lock()
	defer c.e.lendAndUnlock()
	if c.watermark.number == c.takenWatermark || c.watermark.before != c.next || c.blocks.Len() > 0 {
		return 0, false
	}
	c.takenWatermark = c.watermark.number
	return int64(c.watermark.time), true
}

// Close implements [channel.RemoteReader].
func (c *Receiver) Close() {
	c.e.mu.Lock()
	defer c.e.lendAndUnlock()
	c.stop(weir.Finished, nil, ending{outcome: outcomeClosed})
}

func (c *Receiver) fillReport(r *report) {
	r.acked, r.credit, r.refused = c.next, c.credit, c.refused
	if c.lender != nil {
		r.frameSize = c.lender.frameSize
	}
}

func (c *Receiver) handleReport(r *report) {
	c.want, c.need = max(c.want, r.want), max(c.need, r.need)
	if r.watermark.number > c.watermark.number {
		c.watermark = r.watermark
		c.notify()
	}
	if r.returned > c.returned {
		// The sink skips all that it asked for, which may be more than was lent.
		c.returned = r.returned
		c.credit = max(c.credit, c.returned+c.bytes)
	}
	if c.need > c.credit+maxBlock {
		c.abort(fmt.Errorf("%w: node %q has a block of over 2 GiB", weir.ErrTooLarge, c.link.name))
	}
	c.reconcile()
}

// accept takes a data frame, whose report has been handled. It drops a repeat, reserves memory for a
// frame of the first window or refuses it, and holds a frame that is out of order.
func (c *Receiver) accept(s segment) {
	c.reportLater()
	if _, held := c.outOfOrder[s.seq]; held || s.seq < c.next || c.complete {
		return
	}
	if s.position > c.credit {
		short := s.position - c.credit
		taken := s.position-c.returned <= firstWindow && c.account.TryTake(int64(short))
		if !taken {
			c.refused = true
			c.reportNow()
			return
		}
		c.credit, c.reserved = s.position, c.reserved+short
	}
	if s.seq > c.next {
		size := uint64(len(s.payload))
		if c.bytes+c.outOfOrderBytes+size > c.credit-c.returned || uint64(len(c.outOfOrder)) > c.outOfOrderBytes+1 {
			c.corrupt("frames overlap")
			return
		}
		if c.outOfOrder == nil {
			c.outOfOrder = map[uint64]segment{}
		}
		c.outOfOrder[s.seq], c.outOfOrderBytes = s, c.outOfOrderBytes+size
		return
	}
	for more := true; more && !c.complete && !c.state.Terminal(); {
		c.append(s)
		s, more = c.outOfOrder[c.next]
		if more {
			delete(c.outOfOrder, c.next)
			c.outOfOrderBytes -= uint64(len(s.payload))
		}
	}
	c.reconcile()
}

// append adds the next frame in order to its block. At the last frame it checks the totals.
func (c *Receiver) append(s segment) {
	size := uint64(len(s.payload))
	if s.position != c.returned+c.bytes+size {
		c.corrupt("a frame is out of place")
		return
	}
	c.next++
	c.bytes += size
	if s.kind != wire.KindEnd {
		c.partial.Parts, c.partial.Size = append(c.partial.Parts, s.payload), c.partial.Size+int64(size)
	}
	if s.kind == wire.KindNote {
		c.partial.Note = true
		c.notes++
	}
	if s.kind == wire.KindBlock || s.kind == wire.KindNote {
		c.partial.Rows, c.rows = int64(s.rows), c.rows+s.rows
		if len(c.partial.Parts) == 1 {
			c.partial.Recycle = s.recycle
		}
		c.blocks.PushBack(c.partial)
		c.partial = channel.Delivery{}
		if c.lender != nil && !c.paused {
			c.lender.blocks++
		}
		c.notify()
	}
	switch {
	case !s.last:
	case s.totalRows != c.rows || s.totalBytes != c.bytes || c.partial.Size > 0:
		c.corrupt(fmt.Sprintf("%d rows in %d bytes were sent, and %d in %d came", s.totalRows, s.totalBytes, c.rows, c.bytes))
	default:
		c.state, c.complete = weir.Flushing, true
	}
}

// nearlyDone reports whether the whole of a short channel has come. Its reader is likely to take it at once.
func (c *Receiver) nearlyDone() bool { return c.complete && c.bytes <= firstWindow }

func (c *Receiver) corrupt(what string) {
	c.abort(fmt.Errorf("%w from node %q: %s", weir.ErrCorrupt, c.link.name, what))
}

// reconcile follows any change of the counters. It brings the account's charge up to date, finishes
// the channel if the reader has every row and note, and otherwise seeks credit for the sink.
func (c *Receiver) reconcile() {
	if c.state.Terminal() {
		return
	}
	needed := c.credit - c.returned - c.takenBytes
	if c.complete {
		needed = c.bytes - c.takenBytes
	}
	c.reserve(needed)
	switch {
	case c.lender == nil:
	case c.complete && c.takenRows == c.rows && c.notes == 0:
		c.stop(weir.Finished, nil, ending{outcome: outcomeDone})
	default:
		c.lender.requestCredit(c)
	}
}

// reserve sets the charge. What is on Config.Early is given back first.
func (c *Receiver) reserve(needed uint64) {
	if back := min(c.early, c.reserved-min(needed, c.reserved)); back > 0 {
		c.e.config.Early.Add(-int64(back))
		c.early, c.reserved = c.early-back, c.reserved-back
	}
	c.account.Add(int64(needed) - int64(c.reserved))
	c.reserved = needed
}

// wantsCredit reports whether the sink has asked for more credit, and the window has room. A
// block that is bigger than the window gets through once there is no other to read.
func (c *Receiver) wantsCredit() bool {
	stuck := c.blocks.Len() == 0 && c.need > c.credit && c.returned+c.bytes >= c.lastNeed
	return c.state == weir.Running && !c.paused && c.want > c.credit && (c.reserved < c.window || stuck)
}

func (c *Receiver) tick(time.Duration) {}
func (c *Receiver) peerRestarted()     {}
func (c *Receiver) delivered() bool    { return c.complete }

func (c *Receiver) releaseMemory() {
	c.reserve(0)
	c.outOfOrder, c.partial = nil, channel.Delivery{}
	if c.lender != nil {
		if !c.paused {
			c.lender.blocks -= c.blocks.Len()
		}
		c.lender.lend()
	}
	// A block of no rows does not hold up the finish, and stays for its schema.
	if c.ending.outcome != outcomeDone {
		c.blocks = deque.Deque[channel.Delivery]{}
	}
}
