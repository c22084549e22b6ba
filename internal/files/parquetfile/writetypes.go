package parquetfile

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/schema"

	"github.com/weir/weir/internal/columnar/layout"
)

// A leafType says how an Arrow type that is not nested is stored.
type leafType struct {
	physical parquet.Type
	length   int // of a fixed-length byte array
	logical  schema.LogicalType
	encode   conversion
	hint     arrow.DataType // what is left of the Arrow type
}

var parquetUnits = map[arrow.TimeUnit]schema.TimeUnitType{
	arrow.Second: schema.TimeUnitMillis, arrow.Millisecond: schema.TimeUnitMillis,
	arrow.Microsecond: schema.TimeUnitMicros, arrow.Nanosecond: schema.TimeUnitNanos,
}

func parquetType(dt arrow.DataType) leafType {
	_, width := layout.Of(dt)
	t := leafType{physical: parquet.Types.Int32, length: -1, logical: schema.NoLogicalType{}, encode: verbatim, hint: dt}
	if width == 8 {
		t.physical = parquet.Types.Int64
	}
	switch dt := dt.(type) {
	case *arrow.NullType:
		t.logical = schema.NullLogicalType{}
	case *arrow.BooleanType:
		t.physical = parquet.Types.Boolean
	case *arrow.Int32Type, *arrow.Int64Type, *arrow.DurationType:
	case *arrow.Int8Type, *arrow.Int16Type:
		t.logical = schema.NewIntLogicalType(int8(8*width), true)
		t.encode = func(dst, value []byte) []byte {
			return binary.LittleEndian.AppendUint32(dst, uint32(layout.Int(value, width, 0)))
		}
	case *arrow.Uint8Type, *arrow.Uint16Type, *arrow.Uint32Type, *arrow.Uint64Type:
		t.logical = schema.NewIntLogicalType(int8(8*width), false)
		t.encode = func(dst, value []byte) []byte { return append(append(dst, value...), make([]byte, max(0, 4-width))...) }
	case *arrow.Float16Type:
		t.physical, t.length, t.logical = parquet.Types.FixedLenByteArray, width, schema.Float16LogicalType{}
	case *arrow.Float32Type:
		t.physical = parquet.Types.Float
	case *arrow.Float64Type:
		t.physical = parquet.Types.Double
	case *arrow.Date32Type:
		t.logical = schema.DateLogicalType{}
	case *arrow.Date64Type:
		t.physical, t.logical, t.encode, t.hint = parquet.Types.Int32, schema.DateLogicalType{}, toDays, arrow.FixedWidthTypes.Date32
	case *arrow.Time32Type:
		if t.logical = schema.NewTimeLogicalType(false, schema.TimeUnitMillis); dt.Unit == arrow.Second {
			t.encode, t.hint = toMilliseconds, arrow.FixedWidthTypes.Time32ms
		}
	case *arrow.Time64Type:
		t.logical = schema.NewTimeLogicalType(false, parquetUnits[dt.Unit])
	case *arrow.TimestampType:
		if t.logical = schema.NewTimestampLogicalType(dt.TimeZone != "", parquetUnits[dt.Unit]); dt.Unit == arrow.Second {
			t.encode, t.hint = toMilliseconds, &arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: dt.TimeZone}
		}
	case arrow.DecimalType:
		return decimalLeaf(dt)
	case *arrow.FixedSizeBinaryType:
		if t.physical, t.length = parquet.Types.FixedLenByteArray, width; width == 0 {
			t.physical, t.length, t.hint = parquet.Types.ByteArray, -1, arrow.BinaryTypes.Binary
		}
	case *arrow.StringViewType:
		return parquetType(arrow.BinaryTypes.String)
	case *arrow.BinaryViewType:
		return parquetType(arrow.BinaryTypes.Binary)
	case *arrow.StringType, *arrow.LargeStringType:
		t.physical, t.logical = parquet.Types.ByteArray, schema.StringLogicalType{}
	case *arrow.BinaryType, *arrow.LargeBinaryType:
		t.physical = parquet.Types.ByteArray
	default:
		fail(cannotHold("the type %s", dt.Name()))
	}
	return t
}

func decimalLeaf(dt arrow.DecimalType) leafType {
	precision, scale := dt.GetPrecision(), dt.GetScale()
	if precision < 1 || scale < 0 || scale > precision {
		fail(cannotHold("the scale of %s", dt))
	}
	length := int(math.Ceil((float64(precision)*math.Log2(10) + 1) / 8)) // with a bit for the sign
	encode := func(dst, value []byte) []byte {
		start := len(dst)
		dst, ok := resize(append(dst, value...), start, length)
		if !ok {
			fail(cannotHold("a value with more digits than its type, %s", dt))
		}
		slices.Reverse(dst[start:])
		return dst
	}
	return leafType{
		physical: parquet.Types.FixedLenByteArray, length: length,
		logical: schema.NewDecimalLogicalType(precision, scale), encode: encode, hint: dt,
	}
}

func toDays(dst, value []byte) []byte {
	const day = 86400_000
	ms := int64(binary.LittleEndian.Uint64(value))
	if int64(int32(ms/day))*day != ms {
		fail(cannotHold("the date64 value %d, which is not a whole day in its range", ms))
	}
	return binary.LittleEndian.AppendUint32(dst, uint32(ms/day))
}

// toMilliseconds converts seconds of either width.
func toMilliseconds(dst, value []byte) []byte {
	width := len(value)
	seconds := int64(layout.Int(value, width, 0))
	if limit := int64(math.MaxInt64) >> (64 - 8*width) / 1000; seconds > limit || seconds < -limit {
		fail(cannotHold("a time of %d seconds", seconds))
	}
	return binary.LittleEndian.AppendUint64(dst, uint64(seconds*1000))[:len(dst)+width]
}
