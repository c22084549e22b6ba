package keys

import (
	"bytes"
	"math"
	"strconv"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/float16"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/columnar/layout"
)

const nullWord = 0x9E3779B97F4A7C15

// Hash reduces values to the words of docs/hashing.md. It returns nil for a type
// that cannot be a key.
func Hash(dt arrow.DataType) Reducer { return encoded(dt, nullWord, plainHash(layout.Plain(dt))) }

func plainHash(dt arrow.DataType) Reducer {
	const day = uint64(24 * time.Hour)
	switch dt := dt.(type) {
	case *arrow.NullType:
		return nullWords
	case *arrow.BooleanType:
		return boolWords
	case *arrow.Int8Type:
		return integerWords[int8](1)
	case *arrow.Int16Type:
		return integerWords[int16](1)
	case *arrow.Int32Type:
		return integerWords[int32](1)
	case *arrow.Int64Type, *arrow.Uint64Type:
		return integerWords[int64](1)
	case *arrow.Uint8Type:
		return integerWords[uint8](1)
	case *arrow.Uint16Type:
		return integerWords[uint16](1)
	case *arrow.Uint32Type:
		return integerWords[uint32](1)
	case *arrow.Date32Type:
		return integerWords[int32](day)
	case *arrow.Date64Type:
		return integerWords[int64](uint64(time.Millisecond))
	case *arrow.Time32Type:
		return integerWords[int32](uint64(dt.Unit.Multiplier()))
	case arrow.TemporalWithUnit:
		return integerWords[int64](uint64(dt.TimeUnit().Multiplier()))
	case *arrow.Float16Type:
		return floatWords(layout.WidenHalf)
	case *arrow.Float32Type:
		return floatWords(func(v float32) float64 { return float64(v) })
	case *arrow.Float64Type:
		return floatWords(func(v float64) float64 { return v })
	case arrow.DecimalType:
		return decimalWords(dt)
	case arrow.BinaryDataType, arrow.FixedWidthDataType:
		return byteWords
	default:
		return nil
	}
}

func nullWords(words []uint64, _ arrow.ArrayData) {
	for i := range words {
		words[i] = nullWord
	}
}

func boolWords(words []uint64, d arrow.ArrayData) {
	bits := layout.Bytes(d, 1)
	for i := range words {
		pos := d.Offset() + i
		words[i] = uint64(bits[pos/8] >> (pos % 8) & 1)
	}
}

// integerWords scales by unit, which brings times to nanoseconds. The product
// may wrap, and does so alike for one instant in any unit.
func integerWords[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](unit uint64) Reducer {
	return func(words []uint64, d arrow.ArrayData) {
		for i, v := range values[T](d)[:len(words)] {
			words[i] = uint64(v) * unit
		}
	}
}

func floatWords[T float16.Num | float32 | float64](widen func(T) float64) Reducer {
	return func(words []uint64, d arrow.ArrayData) {
		for i, v := range values[T](d)[:len(words)] {
			switch f := widen(v); {
			case f == 0: // of either sign
				words[i] = 0
			case math.IsNaN(f):
				words[i] = 0x7FF8000000000000
			default:
				words[i] = math.Float64bits(f)
			}
		}
	}
}

func byteWords(words []uint64, d arrow.ArrayData) {
	kind, width := layout.Of(d.DataType())
	if kind == layout.Binary && width == 4 { // the usual string
		offsets, content := layout.Cast[int32](layout.Bytes(d, 1))[d.Offset():], layout.Bytes(d, 2)
		for i := range words {
			words[i] = xxh3.Hash(content[offsets[i]:offsets[i+1]])
		}
		return
	}
	validity := layout.Validity(d)
	for i := range words {
		if pos := d.Offset() + i; !layout.IsNull(validity, pos) {
			words[i] = xxh3.Hash(layout.Value(d, kind, width, pos))
		}
	}
}

// decimalWords spells a value with no zeros at the end, so that its scale is of no account.
func decimalWords(dt arrow.DecimalType) Reducer {
	var text []byte
	_, width := layout.Of(dt)
	return func(words []uint64, d arrow.ArrayData) {
		content, offset := layout.Bytes(d, 1), d.Offset()
		for i := range words {
			if width <= 8 { // needs no big.Int
				text = strconv.AppendInt(text[:0], int64(layout.Int(content, width, offset+i)), 10)
			} else if n := unscaled(d, i); n.IsInt64() {
				text = strconv.AppendInt(text[:0], n.Int64(), 10)
			} else {
				text = n.Append(text[:0], 10)
			}
			digits := bytes.TrimRight(text, "0")
			exponent := len(text) - len(digits) - int(dt.GetScale())
			if len(digits) == 0 {
				digits, exponent = text, 0
			}
			text = strconv.AppendInt(append(digits, 'e'), int64(exponent), 10)
			words[i] = xxh3.Hash(text)
		}
	}
}
