package parquetfile

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/internal/columnar/layout"
)

// A leafType says how an Arrow type that is not nested is stored.
type leafType struct {
	*element
	encode conversion
	hint   arrow.DataType // what is left of the Arrow type
}

var parquetUnits = map[arrow.TimeUnit]format.TimeUnit{arrow.Second: millis, arrow.Millisecond: millis, arrow.Microsecond: micros, arrow.Nanosecond: nanos}

func fixedBytes(length int) *element {
	return &element{Physical: thrift.New(format.FixedLenByteArray), Length: thrift.New(int32(length))}
}

func parquetType(dt arrow.DataType) leafType {
	_, width := layout.Of(dt)
	t := leafType{element: &element{Physical: thrift.New(format.Int32)}, hint: dt}
	if width == 8 {
		t.Physical.V = format.Int64
	}
	switch dt := dt.(type) {
	case *arrow.NullType:
		t.annotate(new(format.NullType))
	case *arrow.BooleanType:
		t.Physical.V = format.Boolean
	case *arrow.Int32Type, *arrow.Int64Type, *arrow.DurationType:
	case *arrow.Int8Type, *arrow.Int16Type:
		t.annotate(&format.IntType{BitWidth: int8(8 * width), IsSigned: true})
		t.encode = func(dst, value []byte) []byte {
			return binary.LittleEndian.AppendUint32(dst, uint32(layout.Int(value, width, 0)))
		}
	case *arrow.Uint8Type, *arrow.Uint16Type, *arrow.Uint32Type, *arrow.Uint64Type:
		if t.annotate(&format.IntType{BitWidth: int8(8 * width)}); width < 4 {
			t.encode = func(dst, value []byte) []byte { return append(append(dst, value...), make([]byte, 4-width)...) }
		}
	case *arrow.Float16Type:
		t.element = fixedBytes(width).annotate(new(format.Float16Type))
	case *arrow.Float32Type:
		t.Physical.V = format.Float
	case *arrow.Float64Type:
		t.Physical.V = format.Double
	case *arrow.Date32Type:
		t.annotate(new(format.DateType))
	case *arrow.Date64Type:
		t = parquetType(arrow.FixedWidthTypes.Date32)
		t.encode = toDays
	case *arrow.Time32Type:
		if t.annotate(&format.TimeType{Unit: millis}); dt.Unit == arrow.Second {
			t.encode, t.hint = toMilliseconds, arrow.FixedWidthTypes.Time32ms
		}
	case *arrow.Time64Type:
		t.annotate(&format.TimeType{Unit: parquetUnits[dt.Unit]})
	case *arrow.TimestampType:
		if t.annotate(&format.TimestampType{IsAdjustedToUTC: dt.TimeZone != "", Unit: parquetUnits[dt.Unit]}); dt.Unit == arrow.Second {
			t.encode, t.hint = toMilliseconds, &arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: dt.TimeZone}
		}
	case arrow.DecimalType:
		return decimalLeaf(dt)
	case *arrow.FixedSizeBinaryType:
		if t.element = fixedBytes(width); width == 0 {
			return parquetType(arrow.BinaryTypes.Binary)
		}
	case *arrow.StringViewType:
		return parquetType(arrow.BinaryTypes.String)
	case *arrow.BinaryViewType:
		return parquetType(arrow.BinaryTypes.Binary)
	case *arrow.StringType, *arrow.LargeStringType:
		t.annotate(new(format.StringType)).Physical.V = format.ByteArray
	case *arrow.BinaryType, *arrow.LargeBinaryType:
		t.Physical.V = format.ByteArray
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
	return leafType{fixedBytes(length).annotate(&format.DecimalType{Precision: precision, Scale: scale}), encode, dt}
}

// intervalLeaf is for a column that was read from Parquet's INTERVAL, and so is known to have whole milliseconds.
func intervalLeaf() leafType {
	e := fixedBytes(12)
	e.Converted.Set(deprecated.Interval)
	encode := func(dst, value []byte) []byte {
		ns := binary.LittleEndian.Uint64(value[8:])
		if uint64(uint32(ns/1e6))*1e6 != ns {
			fail(cannotHold("an interval with %d nanoseconds", int64(ns)))
		}
		return binary.LittleEndian.AppendUint32(append(dst, value[:8]...), uint32(ns/1e6))
	}
	return leafType{e, encode, &arrow.FixedSizeBinaryType{ByteWidth: 12}}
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
