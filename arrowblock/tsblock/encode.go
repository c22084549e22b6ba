package tsblock

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
)

// Encode returns a Block as one TsBlock, laid out as IoTDB's own builder would.
//
// Columns whose names or types differ from the schema's give a weir.ErrSchema. What a
// TsBlock cannot hold is an error too: a null time, a date outside the years 1000 to
// 9999, more than 2 GiB, and a Block that is a watermark, a marker or idle.
func (c *Codec) Encode(block arrowblock.Block) ([]byte, error) {
	if err := c.checkBlock(block); err != nil {
		return nil, err
	}
	columns := block.Record().Columns()
	out := make([]byte, 0, block.Size()+8*len(columns)+32)
	out = binary.BigEndian.AppendUint32(out, uint32(len(columns)-c.first))
	for _, t := range c.types[c.first:] {
		out = append(out, byte(t))
	}
	out = binary.BigEndian.AppendUint32(out, uint32(block.Len()))

	if c.first == 0 {
		out = append(out, byte(encodingRepeated))
	}
	for i, col := range columns {
		out = append(out, byte(c.encodingOf(i, col)))
	}

	if c.first == 0 {
		out = append(out, byte(encodingEight), 0) // no nulls, and one time of zero
		out = binary.BigEndian.AppendUint64(out, 0)
	}
	for i, col := range columns {
		if c.encodingOf(i, col) == encodingRepeated {
			out = appendRepeatedNull(out, wireTypes[c.types[i]].plain)
			continue
		}
		var err error
		out, err = appendPlain(out, col)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", c.fields[i].Name, err)
		}
	}
	if len(out) > math.MaxInt32 {
		return nil, errOver2GiB
	}
	return out, nil
}

// IoTDB holds a TsBlock in one Java array.
var errOver2GiB = fmt.Errorf("%w: a TsBlock holds at most 2 GiB; encode the block in slices", weir.ErrTooLarge)

func (c *Codec) checkBlock(block arrowblock.Block) error {
	_, isWatermark := block.Watermark()
	_, isMarker := block.Marker()
	switch {
	case block.Schema() == nil:
		return errors.New("the zero Block has no schema to encode")
	case isWatermark || isMarker || block.Idle():
		return errors.New("a TsBlock holds only rows, and this block is a watermark, a marker or idle")
	case block.Len() > math.MaxInt32 || block.Size() > math.MaxInt32:
		return errOver2GiB
	case block.Schema().NumFields() != len(c.fields):
		return fmt.Errorf("%w: the block has %d columns, and the schema has %d", weir.ErrSchema, block.Schema().NumFields(), len(c.fields))
	}
	for i, want := range c.fields {
		if got := block.Schema().Field(i); got.Name != want.Name || !arrow.TypeEqual(got.Type, want.Type) {
			return fmt.Errorf("%w: the block has %q of %s, where the schema has %q of %s", weir.ErrSchema, got.Name, got.Type, want.Name, want.Type)
		}
	}
	if c.first == 1 && block.Column(0).NullN() > 0 {
		return fmt.Errorf("column %q has a null, and every row of a TsBlock needs a time", c.fields[0].Name)
	}
	return nil
}

// encodingOf follows IoTDB, which writes a value column with no value, even one of no
// rows, as a repeated null.
func (c *Codec) encodingOf(i int, col arrow.Array) encoding {
	if i >= c.first && col.NullN() == col.Len() {
		return encodingRepeated
	}
	return wireTypes[c.types[i]].plain
}

func appendRepeatedNull(out []byte, plain encoding) []byte {
	out = append(out, byte(plain), 1, 0x80)
	if plain == encodingBits {
		out = append(out, 0) // a boolean has its bit even when it is null
	}
	return out
}

func appendPlain(out []byte, col arrow.Array) ([]byte, error) {
	if col.NullN() > 0 {
		out = appendBitmap(append(out, 1), col.Len(), col.IsNull)
	} else {
		out = append(out, 0)
	}
	switch col := col.(type) {
	case *array.Boolean:
		return appendBitmap(out, col.Len(), func(row int) bool { return col.IsValid(row) && col.Value(row) }), nil
	case *array.String:
		return appendText(out, col, col.Value), nil
	case *array.Binary:
		return appendText(out, col, col.Value), nil
	case *array.Date32:
		return appendDates(out, col)
	default:
		return appendNumbers(out, col), nil
	}
}

func appendText[T string | []byte](out []byte, col arrow.Array, valueOf func(row int) T) []byte {
	for row := range col.Len() {
		if col.IsValid(row) {
			value := valueOf(row)
			out = binary.BigEndian.AppendUint32(out, uint32(len(value)))
			out = append(out, value...)
		}
	}
	return out
}

func appendDates(out []byte, col *array.Date32) ([]byte, error) {
	for row := range col.Len() {
		if col.IsNull(row) {
			continue
		}
		digits, ok := digitsFromDate(col.Value(row))
		if !ok {
			return nil, fmt.Errorf("row %d has a date outside the years %d to %d, which IoTDB allows", row, firstYear, lastYear)
		}
		out = binary.BigEndian.AppendUint32(out, uint32(digits))
	}
	return out, nil
}

func appendNumbers(out []byte, col arrow.Array) []byte {
	if col.Len() == 0 {
		return out // and it may have no buffer
	}
	width := col.DataType().(arrow.FixedWidthDataType).Bytes()
	values := col.Data().Buffers()[1].Bytes()[width*col.Data().Offset():]
	hasNulls := col.NullN() > 0
	for row := range col.Len() {
		switch {
		case hasNulls && col.IsNull(row):
		case width == 4:
			out = binary.BigEndian.AppendUint32(out, binary.NativeEndian.Uint32(values[4*row:]))
		default:
			out = binary.BigEndian.AppendUint64(out, binary.NativeEndian.Uint64(values[8*row:]))
		}
	}
	return out
}
