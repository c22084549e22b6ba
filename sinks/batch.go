package sinks

import (
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/gather"
	"github.com/weir/weir/internal/recycle"
)

// The size that a batch aims at. It is less than the greatest where a budget is
// spread over many channels, and never so small that framing outweighs the rows.
const (
	maxBatch = 508 << 10 // with its metadata, a frame then fits buffers of 512 KiB
	minBatch = 4 << 10
	// A local channel has no frames to save on, and its reader finds smaller blocks in the cache.
	maxLocalBatch = 128 << 10
)

// A batch merges small blocks and splits big ones on their way into a channel.
// The Shuffle's lock guards it.
type batch struct {
	shuffle *Shuffle
	// channels are those still running: one, or the remote ones of a broadcast.
	channels []*Channel
	rows     *gather.Buffer // made on first use
	train    train          // holds blocks only while rows is empty
	held     int            // what shuffle.staged has of it
	aim      int            // the target, as of the block being added
	due      bool           // its rows have waited for FlushInterval
}

func (b *batch) size() int {
	if b.rows == nil || b.train.size > 0 {
		return b.train.size
	}
	return max(b.rows.Size(), b.rows.Rows()) // rows of nulls have no size
}

func (b *batch) target() int {
	s := b.shuffle
	// Half-full batches with room to double then take a quarter of the budget.
	target := min(maxBatch, max(minBatch, int(s.account.Limit())/(4*s.filling)))
	if b.channels[0].remote == nil {
		return min(target, maxLocalBatch)
	}
	for _, c := range b.channels {
		if size := c.remote.FrameSize(); size > 0 {
			target = min(target, size)
		}
	}
	return min(target, s.framer.room)
}

// add collects rows of a block, and passes on each batch that they fill.
func (b *batch) add(block arrowblock.Block, rows gather.Rows) {
	rows = b.makeRoom(block, rows)
	b.rows.Append(block.Record(), rows)
	b.settle(block)
}

// makeRoom passes on batches until the rest of rows fit, and returns that rest.
func (b *batch) makeRoom(block arrowblock.Block, rows gather.Rows) gather.Rows {
	if b.rows == nil {
		b.rows = gather.New(b.shuffle.schema, b.shuffle.workMemory)
	}
	if b.train.size > 0 {
		b.seal()
	}
	rec, rowSize := block.Record(), rowSize(block)
	for b.aim = b.target(); ; {
		if b.size()+rowSize > b.aim || !b.rows.Fits(rec) {
			b.seal()
		}
		room := b.aim - b.size()
		if rows.Len() == 1 || rows.Len()*rowSize <= room {
			return rows
		}
		var head gather.Rows
		head, rows = rows.Cut(max(1, room/rowSize))
		b.rows.Append(rec, head)
	}
}

// settle passes the batch on if a block has just filled it.
func (b *batch) settle(block arrowblock.Block) {
	switch size := b.size(); {
	case size > 2*b.aim: // a huge row: do not keep that much memory
		b.flush()
	case size+rowSize(block) > b.aim:
		b.seal()
	}
	b.count()
}

func rowSize(block arrowblock.Block) int { return max(1, (block.Size()+block.Len()-1)/block.Len()) }

// addWhole takes a block for remote channels, in the way that copies it least.
func (b *batch) addWhole(block arrowblock.Block) {
	switch s := b.shuffle; {
	case b.suitsTrain(block) && b.couple(block):
	case s.flat && b.size() == 0 && block.Size() <= b.target() && b.idle():
		s.framer.send(block.Record(), b.channels)
	default:
		b.add(block, gather.All(block.Record()))
	}
	if b.size() > 0 { // one that has just been filled keeps its memory for the next rows
		b.flushIfIdle()
	}
}

// seal passes the rows on, and keeps their memory for the next ones.
func (b *batch) seal() {
	if b.due = false; b.size() == 0 {
		return
	}
	s := b.shuffle
	if b.train.size > 0 {
		s.framer.sendTrain(&b.train, b.channels)
		return
	}
	switch c := b.channels[0]; {
	case c.remote != nil:
		rec := b.rows.View()
		s.framer.send(rec, b.channels)
		rec.Release()
	case b.sliver():
		c.pushPacked(b.rows)
	default:
		rec := b.record()
		block := arrowblock.New(rec)
		c.pushLocal(block, s.account.Charge(s.footprint(block), 1))
		block.Release()
		rec.Release()
	}
	b.rows.Reset()
}

// sliver reports whether a block's objects would outweigh the rows, in a sink with so
// many channels that a flush of such blocks could burst its budget.
func (b *batch) sliver() bool {
	s := b.shuffle
	return b.rows.Size() < s.slack && int64(len(s.channels))*int64(s.slack) > s.account.Limit()/4
}

// record gives the batch's own memory away, unless too much of that is spare.
func (b *batch) record() arrow.Record {
	if _, pooled := b.shuffle.workMemory.(recycle.Allocator); pooled && b.rows.Held() <= b.rows.Size()*5/4 {
		return b.rows.Detach()
	}
	defer b.rows.Free() // the next one then begins at the right size
	return b.rows.Record(b.shuffle.blockMemory)
}

// flush passes the rows on, and returns their memory.
func (b *batch) flush() {
	b.seal()
	b.free()
}

// flushIfIdle keeps rows from waiting while a link has nothing else to do.
func (b *batch) flushIfIdle() {
	if b.size() == 0 || b.idle() {
		b.flush()
	}
}

func (b *batch) idle() bool {
	return slices.ContainsFunc(b.channels, func(c *Channel) bool { return c.remote == nil || c.remote.Held() == 0 })
}

// leave takes out a channel that has stopped running.
func (b *batch) leave(c *Channel) {
	if b.channels = slices.DeleteFunc(b.channels, func(other *Channel) bool { return other == c }); len(b.channels) == 0 {
		b.free()
		b.rows = nil
	}
}

func (b *batch) free() {
	if b.rows != nil {
		b.rows.Free()
	}
	release(b.train.blocks)
	b.train = train{}
	b.count()
}

func (b *batch) count() {
	held := b.train.held
	if b.rows != nil {
		held += b.rows.Held()
	}
	b.shuffle.staged += int64(held - b.held)
	b.held = held
}
