package tsblock

import (
	"encoding/binary"
	"fmt"
	"unicode/utf8"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
)

// toArrow copies a column into an array, with repeated values and dictionaries spelled out.
func toArrow(c column, dtype arrow.DataType, textSize int) (arrow.Array, error) {
	valid := make([]byte, bitmapBytes(c.rows))
	var values, text []byte
	var err error
	switch {
	case c.entries.encoding == encodingBits:
		values = copyBooleans(c, valid)
	case c.entries.encoding == encodingBytes:
		text = make([]byte, textSize)
		values, err = copyText(c, valid, text, dtype.ID() == arrow.STRING)
	case dtype.ID() == arrow.DATE32:
		values, err = copyDates(c, valid)
	default:
		values = copyNumbers(c, valid)
	}
	if err != nil {
		return nil, err
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(values), memory.NewBufferBytes(text)}
	nulls := c.rows - bitutil.CountSetBits(valid, 0, c.rows)
	if nulls > 0 {
		buffers[0] = memory.NewBufferBytes(valid)
	}
	data := array.NewData(dtype, c.rows, buffers[:len(dtype.Layout().Buffers)], nil, nulls, 0)
	defer data.Release()
	return array.MakeFromData(data), nil
}

func copyBooleans(c column, valid []byte) []byte {
	values := make([]byte, len(valid))
	for row, value := range c.all() {
		bitutil.SetBit(valid, row)
		bitutil.SetBitTo(values, row, value[0] != 0)
	}
	return values
}

// copyNumbers moves floats as bits, which keeps a NaN as it is.
func copyNumbers(c column, valid []byte) []byte {
	width := c.entries.encoding.width()
	values := make([]byte, width*c.rows)
	for row, value := range c.all() {
		bitutil.SetBit(valid, row)
		if width == 4 {
			binary.NativeEndian.PutUint32(values[4*row:], binary.BigEndian.Uint32(value))
		} else {
			binary.NativeEndian.PutUint64(values[8*row:], binary.BigEndian.Uint64(value))
		}
	}
	return values
}

func copyDates(c column, valid []byte) ([]byte, error) {
	dates := make([]arrow.Date32, c.rows)
	for row, value := range c.all() {
		digits := int32(binary.BigEndian.Uint32(value))
		date, ok := dateFromDigits(digits)
		if !ok {
			return nil, fmt.Errorf("%w: row %d has %d, which is no date written as yyyymmdd", weir.ErrCorrupt, row, digits)
		}
		bitutil.SetBit(valid, row)
		dates[row] = date
	}
	return arrow.Date32Traits.CastToBytes(dates), nil
}

// copyText fills text, and returns the offsets into it.
func copyText(c column, valid, text []byte, mustBeUTF8 bool) ([]byte, error) {
	offsets := make([]int32, c.rows+1)
	end := 0
	for row, value := range c.all() {
		if mustBeUTF8 && !utf8.Valid(value) {
			return nil, fmt.Errorf("%w: row %d is not UTF-8; make the column binary in the schema", weir.ErrSchema, row)
		}
		bitutil.SetBit(valid, row)
		end += copy(text[end:], value)
		offsets[row+1] = int32(end)
	}
	// A null ends where the row before it does.
	for row := range c.rows {
		offsets[row+1] = max(offsets[row+1], offsets[row])
	}
	return arrow.Int32Traits.CastToBytes(offsets), nil
}
