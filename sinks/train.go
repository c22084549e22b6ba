package sinks

import (
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/arrowipc"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/recycle"
)

// From this size on, a block is worth being a batch of its own in a frame.
const minWhole = 32 << 10

// A train is blocks that go into one frame as they are. They are kept and not copied
// until the frame is transmitted, which spares two passes over memory.
type train struct {
	blocks  []arrowblock.Block
	batches arrowipc.Pieces
	rows    int64
	// size is that of batches, and held what the blocks keep alive.
	size, held int
}

// suitsTrain reports whether a block keeps alive little more than it would take to send.
// A stored frame has to be one batch, since a cursor may point into it.
func (b *batch) suitsTrain(block arrowblock.Block) bool {
	s, size := b.shuffle, block.Size()
	return s.flat && !s.stored && s.framer.codec == "" && size >= minWhole && size <= b.target() && block.Retained() <= size+size/4
}

// couple adds a whole block to the train, and reports false if it cannot fit a frame.
func (b *batch) couple(block arrowblock.Block) bool {
	f := b.shuffle.framer
	batch := f.encoder.Batch(block.Record())
	if f.empty.Len()+batch.Len() > f.maxPayload {
		return false
	}
	if b.train.size == 0 || f.empty.Len()+b.train.size+batch.Len() > f.maxPayload {
		b.seal()
	}
	t := &b.train
	block.Retain()
	t.blocks, t.batches = append(t.blocks, block), append(t.batches, batch...)
	t.rows, t.size, t.held = t.rows+int64(block.Len()), t.size+batch.Len(), t.held+int(b.shuffle.footprint(block))
	if t.size+block.Size()/2 > b.target() {
		b.seal()
	}
	b.count()
	return true
}

// sendTrain hands the train over to channels, and leaves it empty.
func (f *framer) sendTrain(t *train, channels []*Channel) {
	blocks, pieces := t.blocks, f.encoder.Enclose(t.batches)
	m := channel.Message{
		Data:   memory.NewBufferWithAllocator([]byte{}, recycle.OnFree(func() { release(blocks) })),
		Pieces: pieces, Rows: t.rows, Charge: f.shuffle.account.Charge(int64(t.held), len(channels)),
	}
	*t = train{}
	f.deliver(m, channels)
}

func release(blocks []arrowblock.Block) {
	for _, block := range blocks {
		block.Release()
	}
}
