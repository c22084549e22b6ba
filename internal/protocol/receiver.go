package protocol

import (
	"fmt"
	"io"
	"time"

	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/budget"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/wire"
)

// A Receiver is the source's end of a remote channel. It puts frames in order,
// and holds blocks until the reader takes them, in memory that it reserved first.
type Receiver struct {
	end
	reader  *Reader         // nil until attached
	account *budget.Account // the reader's, or until then the node's early space

	next     uint64             // the first sequence not received in order
	early    map[uint64]segment // those after a gap
	earlySum uint64             // their bytes
	partial  channel.Delivery
	blocks   deque.Deque[channel.Delivery]
	complete bool // the last frame has come

	watermark watermark // the latest
	yielded   uint64    // the number of the last that was taken

	// bytes and rows have come in order. credit, want and need are positions.
	//   takenBytes <= bytes <= credit - returned
	bytes, rows, takenBytes, takenRows uint64
	credit, returned, want, need       uint64
	reserved                           uint64 // what account is charged
	ranOutAt                           uint64 // takenBytes when the reader last had nothing more
	lastNeed                           uint64 // the end of the last whole block that has credit
	window                             uint64 // bounds reserved
	refused                            bool
	hungry                             bool // it is in reader.hungry
}

// Status implements [channel.End].
func (c *Receiver) Status() channel.Status {
	e := c.link.e
	e.mu.Lock()
	defer e.unlock()
	status := channel.Status{State: c.state, Err: c.err, Matched: c.peerAttached, Acked: int64(c.next)}
	if !c.state.Terminal() {
		status.Held = int64(c.bytes - c.takenBytes)
		status.Credit = int64(c.reserved) - status.Held
	}
	return status
}

// Peek implements [channel.RemoteReader].
func (c *Receiver) Peek() (channel.Delivery, error) {
	e := c.link.e
	e.mu.Lock()
	defer e.unlock()
	if !c.reader.begun {
		c.reader.begun = true
		c.reader.lend()
	}
	if err := c.peek(); err != nil {
		return channel.Delivery{}, err
	}
	return c.blocks.Front(), nil
}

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
	e := c.link.e
	e.mu.Lock()
	defer e.unlock()
	if err := c.peek(); err != nil {
		return err
	}
	block := c.blocks.PopFront()
	if c.state.Terminal() {
		return nil
	}
	c.takenBytes, c.takenRows = c.takenBytes+uint64(block.Size), c.takenRows+uint64(block.Rows)
	c.reader.blocks--
	c.adapt(uint64(block.Size))
	c.settle()
	return nil
}

// adapt follows the reader, which has taken a block. If it has run out though the window
// was all lent, the link is long. If it has read a whole window without, it is slow.
func (c *Receiver) adapt(size uint64) {
	switch waiting, since := c.bytes-c.takenBytes, c.takenBytes-c.ranOutAt; {
	case waiting == 0:
		if c.ranOutAt = c.takenBytes; c.reserved >= c.window {
			c.window = min(c.window+min(since, c.window), maxInFlight+minWindow)
		}
	case waiting > c.window/2 && since > c.window:
		c.window = max(c.window-min(size, c.window), minWindow)
	}
}

// Watermark implements [channel.RemoteReader].
func (c *Receiver) Watermark() (int64, bool) {
	e := c.link.e
	e.mu.Lock()
	defer e.unlock()
	if c.watermark.number == c.yielded || c.watermark.before != c.next || c.blocks.Len() > 0 {
		return 0, false
	}
	c.yielded = c.watermark.number
	return int64(c.watermark.time), true
}

// Close implements [channel.RemoteReader].
func (c *Receiver) Close() {
	e := c.link.e
	e.mu.Lock()
	defer e.unlock()
	c.stop(weir.Finished, nil, ending{outcome: outcomeClosed})
}

func (c *Receiver) describe(r *report) {
	r.acked, r.credit, r.refused = c.next, c.credit, c.refused
	if c.reader != nil {
		r.frameSize = c.reader.frameSize
	}
}

func (c *Receiver) hear(r *report) {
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
	c.settle()
}

// accept takes a data frame, whose report has been heard.
func (c *Receiver) accept(s segment) {
	c.mention()
	if _, held := c.early[s.seq]; held || s.seq < c.next || c.complete {
		return
	}
	if s.position > c.credit {
		short := s.position - c.credit
		if s.position-c.returned > firstWindow || !c.account.TryTake(int64(short)) {
			c.refused = true
			c.announce()
			return
		}
		c.credit, c.reserved = s.position, c.reserved+short
	}
	if s.seq > c.next {
		size := uint64(len(s.payload))
		if c.bytes+c.earlySum+size > c.credit-c.returned || uint64(len(c.early)) > c.earlySum+1 {
			c.corrupt("frames overlap")
			return
		}
		if c.early == nil {
			c.early = map[uint64]segment{}
		}
		c.early[s.seq], c.earlySum = s, c.earlySum+size
		return
	}
	for more := true; more && !c.complete && !c.state.Terminal(); {
		c.append(s)
		if s, more = c.early[c.next]; more {
			delete(c.early, c.next)
			c.earlySum -= uint64(len(s.payload))
		}
	}
	c.settle()
}

// append takes the next frame in order.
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
	if s.kind == wire.KindBlock {
		c.partial.Rows, c.rows = int64(s.rows), c.rows+s.rows
		if len(c.partial.Parts) == 1 {
			c.partial.Recycle = s.recycle
		}
		c.blocks.PushBack(c.partial)
		c.partial = channel.Delivery{}
		if c.reader != nil {
			c.reader.blocks++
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

// nearlyDone reports whether the reader is about to take the whole of a short channel.
func (c *Receiver) nearlyDone() bool {
	return c.complete && c.bytes <= firstWindow && c.reader != nil && c.reader.begun
}

func (c *Receiver) corrupt(what string) {
	c.abort(fmt.Errorf("%w from node %q: %s", weir.ErrCorrupt, c.link.name, what))
}

// settle acts on a change: it returns memory that is no longer needed, finishes
// the channel if the reader has every row, and else seeks credit for the sink.
func (c *Receiver) settle() {
	if c.state.Terminal() {
		return
	}
	needed := c.credit - c.returned - c.takenBytes
	if c.complete {
		needed = c.bytes - c.takenBytes
	}
	c.account.Add(int64(needed) - int64(c.reserved))
	c.reserved = needed
	switch {
	case c.reader == nil:
	case c.complete && c.takenRows == c.rows:
		c.stop(weir.Finished, nil, ending{outcome: outcomeDone})
	default:
		c.reader.consider(c)
	}
}

// wants reports whether the sink has asked for more credit, and the window has room. A
// block that is bigger than the window gets through once there is no other to read.
func (c *Receiver) wants() bool {
	stuck := c.blocks.Len() == 0 && c.need > c.credit && c.returned+c.bytes >= c.lastNeed
	return c.state == weir.Running && c.want > c.credit && (c.reserved < c.window || stuck)
}

func (c *Receiver) tick(time.Duration) {}
func (c *Receiver) restart()           {}
func (c *Receiver) delivered() bool    { return c.complete }

func (c *Receiver) drop() {
	c.account.Add(-int64(c.reserved))
	c.reserved, c.early, c.partial = 0, nil, channel.Delivery{}
	if c.reader != nil {
		c.reader.blocks -= c.blocks.Len()
		c.reader.lend()
	}
	// A block of no rows does not hold up the finish, and stays for its schema.
	if c.ending.outcome != outcomeDone {
		c.blocks = deque.Deque[channel.Delivery]{}
	}
}
