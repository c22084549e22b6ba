package sorting

import (
	"fmt"
	"strconv"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/columnar/sortkey"
)

// A Line checks that one stream is in order, and records how far it has come.
type Line struct {
	// Last is the key of the last row or watermark. It needs no block.
	Last Key

	order Order
	rows  int64 // passed so far, to number a row in an error
	// The time column, or else the others.
	column int
	field  arrow.Field
	by     *sortkey.Order
}

// New returns a Line at its start, or says why rows of a schema cannot be in that order.
func New(schema *arrow.Schema, order Order) (l *Line, err error) {
	l = &Line{Last: Start, order: order}
	if len(order.By) > 0 {
		l.by, err = sortkey.New(schema, sortkey.Specs(order.By))
	} else if l.column, err = Column(schema); err == nil {
		l.field = schema.Field(l.column)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Keys returns those of a block that has rows, or an error if a row is out of order or has no time.
// The Line does not move until Pass.
func (l *Line) Keys(block arrowblock.Block) (Keys, error) {
	if l.by == nil {
		times, err := l.times(block)
		return Keys{Times: times}, err
	}
	keys := Keys{Rows: l.by.Keys(block.Record())}
	row, before := 0, l.Last
	if keys.At(0).Compare(before) >= 0 {
		row = keys.Rows.FirstUnsorted()
		before = keys.At(row - 1)
	}
	if row >= 0 {
		return keys, fmt.Errorf("%w: sorted by %v, row %d has %s after %s",
			weir.ErrUnsorted, l.order.By, l.rows+int64(row)+1, keys.Rows.Describe(row), before.rows.Describe(before.row))
	}
	return keys, nil
}

func (l *Line) times(block arrowblock.Block) ([]int64, error) {
	column := block.Column(l.column)
	for i := 0; column.NullN() > 0 && i < column.Len(); i++ {
		if column.IsNull(i) {
			return nil, fmt.Errorf("%w: row %d has no value in column %q", weir.ErrUnsorted, l.rows+int64(i)+1, l.field.Name)
		}
	}
	keys := layout.Times(column.Data())
	if times := keys; l.order.Time == arrowblock.Descending {
		keys = make([]int64, len(times))
		for i, t := range times {
			keys[i] = ^t
		}
	}
	last := l.Last.time
	for i, key := range keys {
		if key < last {
			return nil, fmt.Errorf("%w: in column %q, which should be %s, row %d has %s after %s",
				weir.ErrUnsorted, l.field.Name, l.order.Time, l.rows+int64(i)+1, l.format(key), l.format(last))
		}
		last = key
	}
	return keys, nil
}

// Pass moves past so many rows, which have these keys.
func (l *Line) Pass(keys Keys, rows int) { l.Last, l.rows = keys.At(rows-1).Copy(), l.rows+int64(rows) }

// Promised returns the key of a watermark. It returns Start for any other block, and for a
// watermark that says nothing about this order.
func (l *Line) Promised(block arrowblock.Block) (Key, error) {
	if time, ok := block.Watermark(); ok && l.by == nil {
		return Key{time: l.order.flip(time)}, nil
	}
	row, ok := block.KeyWatermark()
	if !ok || l.by == nil {
		return Start, nil
	}
	own, err := sortkey.New(row.Schema(), sortkey.Specs(l.order.By))
	if err != nil {
		return Start, nil // it is from a stream that is sorted by other columns
	} else if err := l.by.Comparable(own); err != nil {
		return Start, fmt.Errorf("the watermark does not suit the rows: %w", err)
	}
	return Key{rows: own.Keys(row.Record())}.Copy(), nil
}

// Watermark returns one at the Line's last key, which is not Start.
func (l *Line) Watermark(schema *arrow.Schema) arrowblock.Block {
	if l.by == nil {
		return arrowblock.NewWatermark(schema, l.order.flip(l.Last.time))
	}
	return arrowblock.NewKeyWatermark(schema, arrowblock.New(l.Last.rows.Take(0)))
}

// format returns the time of a key as text, for an error.
func (l *Line) format(key int64) string {
	switch t := l.order.flip(key); dt := l.field.Type.(type) {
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
