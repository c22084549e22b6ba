package sinks

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/channel/queue"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/memory/budget"
	"github.com/weir/weir/internal/memory/recycle"
)

// A local channel has no frames to save on, and its reader finds smaller blocks in the cache.
const maxLocalBatch = 128 << 10

// A local outlet hands blocks to a source on this node, by reference. They stay charged to the
// sink until the reader takes them.
type local struct {
	outletBase[queue.Writer]
	memory *framing.Memory
	// channels is how many the whole sink has.
	channels int
	reserve  *budget.Reserve
}

func (l *local) put(item arrowblock.Block) {
	if time, ok := item.Watermark(); ok {
		for _, w := range l.writers {
			w.PushWatermark(time)
		}
		return
	}
	switch {
	case item.Retained() > 2*item.Size()+l.memory.Overhead: // a small slice, which would keep a big block alive
		l.pushRecord(gather.Copy(item.Record(), gather.All(item.Record()), l.memory.Blocks))
	case l.channels == 1: // with several, each reader might sit on a part of the reserve
		l.push(item, l.reserve.Charge(l.memory.Account, l.memory.Footprint(item)))
	default:
		l.push(item, l.memory.Account.Charge(l.memory.Footprint(item), len(l.writers)))
	}
}

func (l *local) putNote(note arrowblock.Block, charge budget.Charge) { l.push(note, charge) }

func (l *local) push(block arrowblock.Block, charge budget.Charge) {
	l.sent += int64(block.Size())
	for _, w := range l.writers {
		block.Retain()
		w.Push(block, charge)
	}
}

// pushRecord takes over rec.
func (l *local) pushRecord(rec arrow.Record) {
	block := blockOf(rec)
	defer block.Release()
	l.push(block, l.memory.Account.Charge(l.memory.Footprint(block), len(l.writers)))
}

// blockOf takes over rec.
func blockOf(rec arrow.Record) arrowblock.Block {
	defer rec.Release()
	return arrowblock.New(rec)
}

func (l *local) handle(e event) {
	if e == mustFlush || e == closing || e == overdue {
		l.rows.Flush()
	}
}

// BatchSize implements [framing.Destination].
func (l *local) BatchSize() int { return min(l.memory.BatchSize, maxLocalBatch) }

// TakeBatch implements [framing.Destination].
func (l *local) TakeBatch(rows *gather.Buffer) {
	_, pooled := l.memory.Work.(recycle.Allocator)
	switch {
	case l.shouldPack(rows):
		l.pushPacked(rows)
	case pooled && rows.Held() <= rows.Size()*5/4: // little of its memory is spare, so that is given away
		l.pushRecord(rows.Detach())
	default:
		l.pushRecord(rows.Record(l.memory.Blocks))
		rows.Free() // the next batch then begins at the right size
	}
}

// shouldPack reports whether Arrow's overhead for each column exceeds the data, in a sink with so
// many channels that a flush of such blocks could burst its budget. Without packing,
// TestAFewWideRowsInEachOfManyLocalChannelsStayWithinBudget fails.
func (l *local) shouldPack(rows *gather.Buffer) bool {
	return rows.Size() < l.memory.Overhead && int64(l.channels)*int64(l.memory.Overhead) > l.memory.Account.Limit()/4
}

// pushPacked queues rows as plain bytes, which become a block only as the reader takes them. Only
// rows routed by key come here, so there is one channel.
func (l *local) pushPacked(rows *gather.Buffer) {
	const objects = 128 // about what the closure and the place in the queue take
	// The reader counts its block's Size, which rows.Size does not equal.
	view := rows.View()
	l.sent += int64(layout.Size(view))
	view.Release()
	packed, mem := rows.Pack(), l.memory.Blocks
	unpack := func() arrowblock.Block { return blockOf(packed.Record(mem)) }
	l.writers[0].PushPacked(unpack, l.memory.Account.Charge(int64(packed.Held()+objects), 1))
}
