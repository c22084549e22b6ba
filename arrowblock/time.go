package arrowblock

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

// TimeKey is the key in a schema's metadata whose value names the time column.
const TimeKey = "weir.time"

// An Order says how rows are sorted by their time column.
type Order string

// The orders. Rows of equal time may come in any order.
const (
	Unsorted   Order = ""
	Ascending  Order = "ascending"
	Descending Order = "descending"
)

// TimeColumn returns the index of a schema's time column, or -1 if it has none.
// That is the column named under [TimeKey], or else the first of timestamps, or
// else the first of dates.
func TimeColumn(schema *arrow.Schema) int {
	if name, ok := schema.Metadata().GetValue(TimeKey); ok {
		if found := schema.FieldIndices(name); len(found) > 0 {
			return found[0]
		}
	}
	dates := -1
	for i := range schema.NumFields() {
		switch id := schema.Field(i).Type.ID(); {
		case id == arrow.TIMESTAMP:
			return i
		case dates < 0 && (id == arrow.DATE32 || id == arrow.DATE64):
			dates = i
		}
	}
	return dates
}

// Times returns the values of the time column, in its own unit. It returns nil if
// the Block has no rows, or no time column of timestamps, dates or signed integers
// of 32 or 64 bits.
func (b Block) Times() []int64 {
	if b.Len() == 0 {
		return nil
	}
	i := TimeColumn(b.Schema())
	if i < 0 || !layout.HoldsTimes(b.Schema().Field(i).Type) {
		return nil
	}
	return layout.Times(b.Column(i).Data())
}

// EndTime returns how far a stream in order of time has come with this Block: the
// time of its last row, or that of a watermark. A stage that drops rows passes it
// on through [NewWatermark], so that a merge further on need not wait for its next row.
func (b Block) EndTime() (time int64, ok bool) {
	if times := b.Times(); len(times) > 0 {
		return times[len(times)-1], true
	}
	return b.Watermark()
}
