package channel

import (
	"slices"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/memory/budget"
)

// A Message is one encoded block on its way out.
type Message struct {
	// Data is a complete Arrow IPC stream. Or, for a remote channel, Pieces make one that fits
	// a frame. They point into the producer's blocks, and Data is empty and keeps those alive.
	Data   *memory.Buffer
	Pieces arrowipc.Pieces
	Rows   int64
	// Note says that the stream is a framing.Note. Though it has no rows, its reader must take it.
	Note bool
	// Sums has the wire.Sum of each frame that Data makes.
	Sums []uint64
	// Charge is on the sink's account, until every channel that got the message releases it.
	Charge budget.Charge
}

// Len returns the size of the stream.
func (m Message) Len() int { return m.Data.Len() + m.Pieces.Len() }

// Summed returns the message with its Sums, for frames of up to maxPayload.
func (m Message) Summed(maxPayload int) Message {
	for payload := range slices.Chunk(m.Data.Bytes(), maxPayload) {
		m.Sums = append(m.Sums, wire.Sum(payload))
	}
	return m
}

// Release frees what one holder of the message holds.
func (m Message) Release() {
	if m.Data != nil {
		m.Data.Release()
	}
	m.Charge.Release()
}

// A Delivery is one encoded block that has arrived, in one or more fragments.
type Delivery struct {
	Parts      [][]byte
	Rows, Size int64
	Note       bool // see Message
	// Recycle, if set, may be called once nothing points into the one part any more.
	Recycle func()
	// Skip is how many of its rows were read before the cursor was made.
	Skip int64
}
