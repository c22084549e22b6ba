// Package timeline follows the order in time of a stream of rows.
//
// It turns times into keys that ascend in either order, so that what compares
// them is written once.
package timeline

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/layout"
)

// Start is the key before all others.
const Start = math.MinInt64

// A Line checks that one stream is in order, and records how far in time it has come.
type Line struct {
	// Column is the index of the time column.
	Column int
	// Last is the key of the last row or watermark.
	Last int64

	field arrow.Field
	order arrowblock.Order
	rows  int64 // passed so far, to number a row in an error
}

// Column returns the index of a schema's time column, or says why it has none.
func Column(schema *arrow.Schema) (int, error) {
	i := arrowblock.TimeColumn(schema)
	if i < 0 {
		return 0, errors.New("there is no time column, as none has timestamps or dates")
	}
	if f := schema.Field(i); !layout.HoldsTimes(f.Type) {
		return 0, fmt.Errorf("column %q cannot be the time column, as its type is %s", f.Name, f.Type)
	}
	return i, nil
}

// SameColumns is [layout.SameColumns] that, if timed, also wants the same time column.
func SameColumns(got, want *arrow.Schema, timed bool) error {
	err := layout.SameColumns(got, want)
	if err == nil && timed && arrowblock.TimeColumn(got) != arrowblock.TimeColumn(want) {
		return fmt.Errorf("%w: it has another time column", weir.ErrSchema)
	}
	return err
}

// Validate reports an order that is not known.
func Validate(order arrowblock.Order) error {
	if order != arrowblock.Unsorted && order != arrowblock.Ascending && order != arrowblock.Descending {
		return fmt.Errorf("there is no order %q; choose ascending or descending", order)
	}
	return nil
}

// New returns a Line at its start.
func New(schema *arrow.Schema, order arrowblock.Order) (*Line, error) {
	i, err := Column(schema)
	if err != nil {
		return nil, err
	}
	return &Line{Column: i, Last: Start, field: schema.Field(i), order: order}, nil
}

// Flip turns a time into its key, and a key into its time.
func Flip(order arrowblock.Order, t int64) int64 {
	if order == arrowblock.Descending {
		return ^t // unlike -t, this cannot overflow
	}
	return t
}

// Flip is the function of that name, for the Line's order.
func (l *Line) Flip(t int64) int64 { return Flip(l.order, t) }

// Keys returns the sort keys of a block that has rows, or an error if a time is null or out of order.
// They may point into the block. The Line does not move until Pass.
func (l *Line) Keys(block arrowblock.Block) ([]int64, error) {
	column := block.Column(l.Column)
	for i := 0; column.NullN() > 0 && i < column.Len(); i++ {
		if column.IsNull(i) {
			return nil, fmt.Errorf("%w: row %d has no value in column %q", weir.ErrUnsorted, l.rows+int64(i)+1, l.field.Name)
		}
	}
	keys := layout.Times(column.Data())
	if times := keys; l.order == arrowblock.Descending {
		keys = make([]int64, len(times))
		for i, t := range times {
			keys[i] = ^t
		}
	}
	last := l.Last
	for i, key := range keys {
		if key < last {
			return nil, fmt.Errorf("%w: in column %q, which should be %s, row %d has %s after %s",
				weir.ErrUnsorted, l.field.Name, l.order, l.rows+int64(i)+1, l.format(key), l.format(last))
		}
		last = key
	}
	return keys, nil
}

// Pass moves past the rows that have these keys.
func (l *Line) Pass(keys []int64) { l.Last, l.rows = keys[len(keys)-1], l.rows+int64(len(keys)) }

// Promise moves up to a watermark, and never back.
func (l *Line) Promise(watermark int64) { l.Last = max(l.Last, l.Flip(watermark)) }

// format returns the time of a key as text, for an error.
func (l *Line) format(key int64) string {
	switch t := l.Flip(key); dt := l.field.Type.(type) {
	case *arrow.TimestampType:
		return arrow.Timestamp(t).ToTime(dt.Unit).Format(time.RFC3339Nano)
	case *arrow.Date32Type:
		return arrow.Date32(t).FormattedString()
	case *arrow.Date64Type:
		return arrow.Date64(t).FormattedString()
	default:
		return strconv.FormatInt(t, 10)
	}
}
