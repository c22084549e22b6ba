package framing

import (
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/memory/recycle"
)

// From this size on, a block is worth being a record batch of its own in a frame.
const minUncopied = 32 << 10

// Uncopied collects whole blocks for one frame by keeping them, where a [Batch] would copy their
// rows. They are read only as the frame is transmitted, which spares two passes over
// memory. BenchmarkUncopied shows the gain.
//
// The zero value is empty.
type Uncopied struct {
	blocks  []arrowblock.Block
	batches arrowipc.Pieces // point into blocks
	rows    int64
	size    int   // of batches
	held    int64 // what the blocks keep alive, which counts as staged
}

// Size returns the bytes of the rows that wait.
func (u *Uncopied) Size() int { return u.size }

// Suits reports whether a block is worth keeping for a frame of about target bytes. It must keep
// alive at most twice what it takes to send, which allows for builders that double their buffers.
func (e *Encoder) Suits(block arrowblock.Block, target int) bool {
	size := block.Size()
	return e.Flat && e.codec == "" && size >= minUncopied && size <= target && block.Retained() <= 2*size
}

// Add keeps a block that suits, and sends those that fill a frame. It reports false, and does
// nothing, if the block cannot fit one.
func (u *Uncopied) Add(e *Encoder, block arrowblock.Block, target int, to Recipients) bool {
	batch := e.ipc.Batch(block.Record())
	room := e.maxPayload - e.overhead - batch.Len()
	if room < 0 {
		return false
	} else if u.size > room {
		u.Flush(e, to)
	}
	block.Retain()
	held := e.memory.Footprint(block)
	u.blocks, u.batches = append(u.blocks, block), append(u.batches, batch...)
	u.rows, u.size, u.held = u.rows+int64(block.Len()), u.size+batch.Len(), u.held+held
	e.memory.staged += held
	if u.size+block.Size()/2 > target {
		u.Flush(e, to)
	}
	return true
}

// Flush sends the blocks, if there are any, as one message.
func (u *Uncopied) Flush(e *Encoder, to Recipients) {
	if u.size == 0 {
		return
	}
	blocks := u.blocks
	m := channel.Message{
		Data:   memory.NewBufferWithAllocator([]byte{}, recycle.OnFree(func() { release(blocks) })),
		Pieces: e.ipc.Enclose(u.batches), Rows: u.rows, Charge: e.memory.Account.Charge(u.held, to.Channels()),
	}
	u.blocks = nil // the message has them now
	u.Discard(e)
	to.TakeMessage(m)
}

// Discard drops the blocks.
func (u *Uncopied) Discard(e *Encoder) {
	release(u.blocks)
	e.memory.staged -= u.held
	*u = Uncopied{}
}

func release(blocks []arrowblock.Block) {
	for _, block := range blocks {
		block.Release()
	}
}
