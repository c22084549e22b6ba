package framing

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/columnar/layout"
)

// Recipients are the channels that get the same messages.
type Recipients interface {
	// Channels returns how many there are. Each releases its part of a message's charge.
	Channels() int
	// TakeMessage takes over one reference to the message's Data.
	TakeMessage(channel.Message)
}

// An Encoder makes messages of one sink's records, each to fit a frame if it can.
type Encoder struct {
	// Flat says that a record can be encoded as it is. Other columns, such as dictionaries, have
	// to go through a [Batch], which cuts them down to what the rows use.
	Flat bool
	// BatchSize is the most that a batch should aim at, for its rows to fit a frame beside the schema.
	BatchSize int

	memory     *Memory
	ipc        *arrowipc.Encoder
	maxPayload int
	overhead   int             // the bytes of a message with no rows
	schema     channel.Message // such a message, made on first use
	// The last Note that was sent, and its message.
	note        arrowblock.Block
	noteMessage channel.Message

	codec arrowipc.Codec
	// After a block that compression did not pay for, skip more go without it. The
	// pause doubles each time.
	skip, pause int
}

// NewEncoder returns an Encoder for frames of up to maxPayload, or an error if Arrow's IPC
// format cannot carry the schema.
func NewEncoder(mem *Memory, codec arrowipc.Codec, maxPayload int) (*Encoder, error) {
	ipc, err := arrowipc.NewEncoder(mem.Schema)
	if err != nil {
		return nil, err
	}
	e := &Encoder{Flat: layout.Flat(mem.Schema), BatchSize: mem.BatchSize, memory: mem, ipc: ipc, maxPayload: maxPayload, overhead: ipc.Empty().Len(), codec: codec}
	// A schema that fills most of a frame means fragments anyway, and is then
	// better spread over many rows.
	if e.overhead < maxPayload/2 {
		e.BatchSize = min(e.BatchSize, (maxPayload-e.overhead)*15/16)
	}
	return e, nil
}

// Send encodes rec once, however many channels get it.
func (e *Encoder) Send(rec arrow.Record, to Recipients) {
	pieces := e.ipc.Stream(rec)
	// Batches go by the average row, so uneven rows can overfill a frame. Halve
	// them, unless much of the size is what both halves would repeat.
	if n, size := int(rec.NumRows()), pieces.Len(); size > e.maxPayload && n > 1 && e.overhead < e.maxPayload/2 {
		left := gather.Copy(rec, gather.Span(0, n/2), e.memory.Work)
		right := gather.Copy(rec, gather.Span(n/2, n), e.memory.Work)
		defer left.Release()
		defer right.Release()
		if added := e.ipc.Stream(left).Len() + e.ipc.Stream(right).Len() - size; added < min(e.overhead+size/4, e.maxPayload*3/4) {
			e.Send(left, to)
			e.Send(right, to)
			return
		}
	}
	pieces = e.compress(rec, pieces)
	payload := e.memory.Work.Allocate(pieces.Len())
	pieces.Append(payload[:0])
	to.TakeMessage(channel.Message{
		Data: memory.NewBufferWithAllocator(payload, e.memory.Work), Rows: rec.NumRows(),
		Charge: e.memory.Account.Charge(int64(cap(payload)), to.Channels()),
	}.Summed(e.maxPayload))
}

// compress returns rec compressed if that saves an eighth, and else plain.
func (e *Encoder) compress(rec arrow.Record, plain arrowipc.Pieces) arrowipc.Pieces {
	const smallest, longestPause = 2 << 10, 64
	if e.codec == "" || plain.Len()-e.overhead < smallest {
		return plain
	} else if e.skip > 0 {
		e.skip--
		return plain
	}
	if compressed := e.ipc.Compressed(rec, e.codec); compressed.Len() <= plain.Len()*7/8 {
		e.pause = 0
		return compressed
	}
	e.pause = min(2*e.pause+1, longestPause)
	e.skip = e.pause
	return plain
}

// SendSchema sends a message of no rows. All channels share one, which is charged to none.
func (e *Encoder) SendSchema(to Recipients) {
	if e.schema.Data == nil {
		e.schema = channel.Message{Data: memory.NewBufferBytes(e.ipc.Empty().Append(nil))}.Summed(e.maxPayload)
	}
	to.TakeMessage(e.schema)
}
