package sinks

import (
	"slices"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/memory/budget"
)

// encoded is what remote and stored outlets share: rows leave the node as Arrow IPC.
type encoded[W channel.MessageWriter] struct {
	outletBase[W]
	encoder *framing.Encoder
	// schemaSent says that a message has gone. Each one has the schema.
	schemaSent bool
}

// putRows takes a whole block. While the channel is busy it waits in the batch, so that small
// blocks merge. Otherwise it goes at once, straight from the producer's memory if it can.
func (e *encoded[W]) putRows(block arrowblock.Block, batchSize int) {
	if e.encoder.Flat && e.rows.Size() == 0 && block.Size() <= batchSize && e.isIdle() {
		e.encoder.Send(block.Record(), e)
		return
	}
	e.rows.Add(block)
	// A batch that has just gone keeps its memory for the next rows.
	if e.rows.Size() > 0 && !e.rows.MostlyRepeats() && e.isIdle() {
		e.rows.Flush()
	}
}

func (e *encoded[W]) putNote(note arrowblock.Block, charge budget.Charge) {
	e.sendSchema()
	e.encoder.SendNote(note, charge, e)
}

// isIdle reports whether some channel has nothing that waits to be acknowledged.
func (e *encoded[W]) isIdle() bool {
	return slices.ContainsFunc(e.writers, func(w W) bool { return w.Held() == 0 })
}

// sendSchema is for readers that get no rows, or a watermark or a note first.
func (e *encoded[W]) sendSchema() {
	if !e.schemaSent {
		e.encoder.SendSchema(e)
	}
}

// TakeBatch implements [framing.Destination].
func (e *encoded[W]) TakeBatch(rows *gather.Buffer) {
	rec := rows.View()
	defer rec.Release()
	e.encoder.Send(rec, e)
}

// Channels implements [framing.Recipients].
func (e *encoded[W]) Channels() int { return len(e.writers) }

// TakeMessage implements [framing.Recipients].
func (e *encoded[W]) TakeMessage(m channel.Message) {
	defer m.Data.Release()
	e.sent, e.schemaSent = e.sent+int64(m.Len()), true
	for _, w := range e.writers {
		m.Data.Retain()
		w.Push(m)
	}
}
