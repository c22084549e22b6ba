package framing

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/memory/recycle"
)

// Decode returns the records of a delivery, which are at least one, less the rows that it skips.
func Decode(decoder *arrowipc.Decoder, delivery channel.Delivery) ([]arrow.Record, error) {
	records, err := decoder.Batches(inOnePiece(delivery))
	if err != nil {
		return nil, err
	}
	var rows int64
	for _, rec := range records {
		rows += rec.NumRows()
	}
	// Only a stored block has rows to skip, and that is one record.
	first := records[0]
	if rows != delivery.Rows || delivery.Skip < 0 || delivery.Skip > first.NumRows() {
		return nil, weir.ErrCorrupt
	} else if delivery.Skip > 0 {
		records[0] = first.NewSlice(delivery.Skip, first.NumRows())
	}
	return records, nil
}

// inOnePiece returns a delivery's bytes, aligned for Arrow, and what gives their memory back. Where that
// takes a copy, as it does behind the headers that JetStream adds to stored frames, the copy is pooled.
func inOnePiece(delivery channel.Delivery) (stream []byte, free func()) {
	if len(delivery.Parts) == 1 && arrowipc.IsAligned(delivery.Parts[0]) {
		return delivery.Parts[0], delivery.Recycle
	}
	size := 0
	for _, part := range delivery.Parts {
		size += len(part)
	}
	stream = recycle.Allocator{}.Allocate(size)[:0]
	for _, part := range delivery.Parts {
		stream = append(stream, part...)
	}
	return stream, recycle.Once(stream)
}
