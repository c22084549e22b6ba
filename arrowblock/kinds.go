package arrowblock

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/gather"
)

// A kind tells the Blocks that say something about a stream from those that have its rows.
// They pass through a task as rows do, and so keep their place among them.
type kind uint8

const (
	kindRows kind = iota
	kindWatermark
	kindKeyWatermark
	kindIdle
	kindMarker
)

func withoutRows(schema *arrow.Schema, k kind) Block {
	b := own(gather.New(schema, memory.DefaultAllocator).View())
	b.kind = k
	return b
}

// NewWatermark returns a Block of no rows which promises that no row from before a time will
// follow: in descending order, none from after it.
//
// In a sorted exchange the time is in the unit of the time column. Sinks there make watermarks
// themselves as rows pass, and a producer sends one only to let readers go on while it has no rows.
// In an exchange with Watermarks they all come from the producers, in a unit of their choice.
func NewWatermark(schema *arrow.Schema, time int64) Block {
	b := withoutRows(schema, kindWatermark)
	b.watermark = time
	return b
}

// Watermark returns the time of a Block that is a watermark.
func (b Block) Watermark() (time int64, ok bool) {
	return b.get().watermark, b.get().kind == kindWatermark
}

// NewKeyWatermark is NewWatermark for an exchange with SortBy. It promises that no row will follow that
// sorts before the last row of at, or before the row of at if that is such a watermark itself. The row
// needs only the key columns, which are found by name. If at has no row, the Block says nothing.
//
// A stage that drops a block's rows sends one made from that block, so that a merge further on need
// not wait for its next row.
func NewKeyWatermark(schema *arrow.Schema, at Block) Block {
	row := at.get().key
	if n := at.Len(); n > 0 {
		row = own(gather.Copy(at.rec, gather.Span(n-1, n), memory.DefaultAllocator)).content
	}
	if row == nil {
		return withoutRows(schema, kindRows)
	}
	b := withoutRows(schema, kindKeyWatermark)
	b.key = row
	return b
}

// KeyWatermark returns the one row of a Block that is such a watermark. That needs no Release.
func (b Block) KeyWatermark() (row Block, ok bool) {
	return Block{b.get().key}, b.get().kind == kindKeyWatermark
}

// NewIdle returns a Block of no rows which says that watermarks need not wait for its stream,
// until that has rows or a watermark again.
func NewIdle(schema *arrow.Schema) Block { return withoutRows(schema, kindIdle) }

// Idle reports whether a Block is one of [NewIdle].
func (b Block) Idle() bool { return b.get().kind == kindIdle }

// NewMarker returns a Block of no rows that divides a stream into before and after, as the
// barrier of a checkpoint does. It keeps a copy of payload, which means nothing to Weir.
func NewMarker(schema *arrow.Schema, payload []byte) Block {
	b := withoutRows(schema, kindMarker)
	b.marker = string(payload)
	return b
}

// Marker returns a copy of the payload of a Block that is a marker.
func (b Block) Marker() (payload []byte, ok bool) {
	if b.get().kind != kindMarker {
		return nil, false
	}
	return []byte(b.marker), true
}
