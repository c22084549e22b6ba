package framing

import (
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/gather"
)

// A Destination is what a [Batch] collects rows for.
type Destination interface {
	// BatchSize returns the bytes that it would like to get at once.
	BatchSize() int
	// TakeBatch passes rows on. The Batch resets the buffer afterwards.
	TakeBatch(rows *gather.Buffer)
}

// A Batch merges small blocks and splits big ones, by copying their rows.
type Batch struct {
	memory *Memory
	to     Destination
	rows   *gather.Buffer // made on first use, as many channels never get a row
	held   int            // its part of memory.staged
	target int            // the destination's BatchSize, as of the block being added
}

// NewBatch returns an empty Batch.
func NewBatch(memory *Memory, to Destination) *Batch { return &Batch{memory: memory, to: to} }

// Size returns the bytes of the rows that wait.
func (b *Batch) Size() int {
	if b.rows == nil {
		return 0
	}
	return max(b.rows.Size(), b.rows.Rows()) // rows of nulls have no size
}

// limit returns the size at which the batch is full. An ordered dictionary goes whole with
// each batch, so it takes at least its own size in rows along.
func (b *Batch) limit() int { return max(b.target, 2*b.rows.Repeated()) }

// MostlyRepeats reports whether the rows that wait are smaller than the ordered dictionaries that must go with them,
// and those are big enough to matter.
func (b *Batch) MostlyRepeats() bool {
	return b.rows != nil && b.rows.Repeated() > max(minBatch, b.Size()/2)
}

// Add collects the rows of a block, and passes on each batch that they fill.
func (b *Batch) Add(block arrowblock.Block) {
	rest := b.makeRoom(block, gather.All(block.Record()))
	b.rows.Append(block.Record(), rest)
	b.passIfFull(block)
}

// makeRoom passes on batches until the rest of rows fit, and returns that rest.
func (b *Batch) makeRoom(block arrowblock.Block, rows gather.Rows) gather.Rows {
	if b.rows == nil {
		b.rows = gather.New(b.memory.Schema, b.memory.Work)
	}
	rec, rowSize := block.Record(), rowSize(block)
	b.target = b.to.BatchSize()
	for {
		if b.Size()+rowSize > b.limit() || !b.rows.Fits(rec) {
			b.FlushKeepingMemory()
		}
		room := b.limit() - b.Size()
		if rows.Len() == 1 || rows.Len()*rowSize <= room {
			return rows
		}
		var head gather.Rows
		head, rows = rows.Cut(max(1, room/rowSize))
		b.rows.Append(rec, head)
	}
}

// passIfFull passes the batch on unless another row like those of block would fit.
func (b *Batch) passIfFull(block arrowblock.Block) {
	switch size := b.Size(); {
	case size > 2*b.limit(): // a huge row: do not keep that much memory
		b.Flush()
	case size+rowSize(block) > b.limit():
		b.FlushKeepingMemory()
	}
	b.recount()
}

func rowSize(block arrowblock.Block) int { return max(1, (block.Size()+block.Len()-1)/block.Len()) }

// FlushKeepingMemory passes the rows on, and keeps their memory for the next ones.
func (b *Batch) FlushKeepingMemory() {
	if b.Size() > 0 {
		b.to.TakeBatch(b.rows)
		b.rows.Reset()
	}
}

// Flush passes the rows on, and returns their memory.
func (b *Batch) Flush() {
	if b.rows != nil {
		b.FlushKeepingMemory()
		b.rows.Free()
		b.recount()
	}
}

// Discard drops the rows, and returns their memory.
func (b *Batch) Discard() {
	if b.rows != nil {
		b.rows.Free()
		b.recount()
		b.rows = nil
	}
}

func (b *Batch) recount() {
	b.memory.staged += int64(b.rows.Held() - b.held)
	b.held = b.rows.Held()
}

// A Dealer adds different rows of one block to many batches. That is faster than one batch
// after the other, since each column is then read only while it is in the processor's cache.
type Dealer struct {
	batches []*Batch
	shares  []gather.Share
}

// Assign sets rows of block aside for a batch. Any that overfill it are copied and passed on now.
func (d *Dealer) Assign(b *Batch, block arrowblock.Block, rows []int32) {
	rest := b.makeRoom(block, gather.List(rows))
	d.batches, d.shares = append(d.batches, b), append(d.shares, gather.Share{To: b.rows, Rows: rest})
}

// Deal copies the rows that have been assigned, and passes on each batch that they fill.
func (d *Dealer) Deal(block arrowblock.Block) {
	gather.Deal(block.Record(), d.shares)
	for _, b := range d.batches {
		b.passIfFull(block)
	}
	clear(d.shares)
	d.batches, d.shares = d.batches[:0], d.shares[:0]
}
