package framing

import (
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/columnar/arrowipc"
)

// Decode returns the records of a delivery, which are at least one, less the rows that it skips.
func Decode(decoder *arrowipc.Decoder, delivery channel.Delivery) ([]arrow.Record, error) {
	stream := delivery.Parts[0]
	if len(delivery.Parts) > 1 {
		stream = slices.Concat(delivery.Parts...)
	}
	records, err := decoder.Batches(stream, delivery.Recycle)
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
