package parquetfile

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/internal/columnar/layout"
)

// A conversion appends one value to dst, in the other format's bytes. It is nil where they are the same.
type conversion func(dst, value []byte) []byte

func (c conversion) apply(dst, value []byte) []byte {
	if c == nil {
		return append(dst, value...)
	}
	return c(dst, value)
}

var (
	units  = map[time.Duration]arrow.TimeUnit{time.Millisecond: arrow.Millisecond, time.Microsecond: arrow.Microsecond, time.Nanosecond: arrow.Nanosecond}
	signed = map[int8]arrow.DataType{
		8: arrow.PrimitiveTypes.Int8, 16: arrow.PrimitiveTypes.Int16, 32: arrow.PrimitiveTypes.Int32, 64: arrow.PrimitiveTypes.Int64,
	}
	unsigned = map[int8]arrow.DataType{
		8: arrow.PrimitiveTypes.Uint8, 16: arrow.PrimitiveTypes.Uint16, 32: arrow.PrimitiveTypes.Uint32, 64: arrow.PrimitiveTypes.Uint64,
	}
)

// arrowType returns the type that a leaf is read as. The hint may be nil.
func arrowType(leaf *element, hint arrow.DataType) (dt arrow.DataType, decode conversion) {
	categorical, _ := hint.(*arrow.DictionaryType)
	if categorical != nil {
		hint = categorical.ValueType
	}
	if dt, decode = logicalType(leaf, hint); dt == nil {
		dt, decode = physicalType(leaf, hint)
	}
	kind, width := layout.Of(dt)
	if leaf.Physical.V != format.ByteArray && leaf.width() <= 0 ||
		decode == nil && (kind == layout.Fixed && width != leaf.width() || kind == layout.Binary && leaf.width() != 0) {
		fail(corrupt("%s cannot be stored as %s of %d bytes", dt, leaf.Physical.V, leaf.width()))
	}
	if categorical != nil && kind == layout.Binary {
		dt = dictionaryOf(categorical, dt)
	}
	return dt, decode
}

// logicalType returns nil if a leaf's annotation does not decide its type.
func logicalType(leaf *element, hint arrow.DataType) (arrow.DataType, conversion) {
	switch logical := leaf.logical().(type) {
	case *format.NullType:
		return arrow.Null, nil
	case *format.StringType, *format.EnumType, *format.JsonType:
		if hint != nil && arrow.IsLargeBinaryLike(hint.ID()) {
			return arrow.BinaryTypes.LargeString, nil
		}
		return arrow.BinaryTypes.String, nil
	case *format.DateType:
		return arrow.FixedWidthTypes.Date32, nil
	case *format.Float16Type:
		return arrow.FixedWidthTypes.Float16, nil
	case *format.IntType:
		return integerType(logical, leaf)
	case *format.TimeType:
		if unit := units[logical.Unit.Value.Duration()]; unit != arrow.Millisecond {
			return &arrow.Time64Type{Unit: unit}, nil
		}
		return arrow.FixedWidthTypes.Time32ms, nil
	case *format.TimestampType:
		dt := &arrow.TimestampType{Unit: units[logical.Unit.Value.Duration()]}
		if hinted, ok := hint.(*arrow.TimestampType); ok && logical.IsAdjustedToUTC && hinted.TimeZone != "" {
			dt.TimeZone = hinted.TimeZone
		} else if logical.IsAdjustedToUTC {
			dt.TimeZone = "UTC"
		}
		return dt, nil
	case *format.DecimalType:
		return decimalType(leaf, logical, hint)
	default:
		return nil, nil
	}
}

// integerType returns nil for int64, which says no more than its physical type.
func integerType(logical *format.IntType, leaf *element) (arrow.DataType, conversion) {
	dt, width := unsigned[logical.BitWidth], int(logical.BitWidth/8)
	if logical.IsSigned {
		dt = signed[logical.BitWidth]
	}
	switch {
	case dt == arrow.PrimitiveTypes.Int64:
		return nil, nil
	case width >= leaf.width():
		return dt, nil
	default:
		return dt, func(dst, value []byte) []byte { return append(dst, value[:width]...) }
	}
}

func physicalType(leaf *element, hint arrow.DataType) (arrow.DataType, conversion) {
	switch leaf.Physical.V {
	case format.Boolean:
		return arrow.FixedWidthTypes.Boolean, nil
	case format.Int32:
		return arrow.PrimitiveTypes.Int32, nil
	case format.Int64:
		if duration, ok := hint.(*arrow.DurationType); ok {
			return duration, nil
		}
		return arrow.PrimitiveTypes.Int64, nil
	case format.Int96:
		dt := &arrow.TimestampType{Unit: arrow.Nanosecond}
		if hinted, ok := hint.(*arrow.TimestampType); ok {
			dt.TimeZone = hinted.TimeZone
		}
		return dt, fromInt96
	case format.Float:
		return arrow.PrimitiveTypes.Float32, nil
	case format.Double:
		return arrow.PrimitiveTypes.Float64, nil
	case format.FixedLenByteArray:
		if leaf.is(deprecated.Interval) {
			return arrow.FixedWidthTypes.MonthDayNanoInterval, fromInterval
		}
		return &arrow.FixedSizeBinaryType{ByteWidth: leaf.width()}, nil
	}
	if hint != nil && arrow.IsLargeBinaryLike(hint.ID()) {
		return arrow.BinaryTypes.LargeBinary, nil
	}
	return arrow.BinaryTypes.Binary, nil
}

// fromInterval reads months, days and milliseconds, and gives the last as nanoseconds.
func fromInterval(dst, value []byte) []byte {
	return binary.LittleEndian.AppendUint64(append(dst, value[:8]...), uint64(binary.LittleEndian.Uint32(value[8:]))*1e6)
}

func decimalType(leaf *element, logical *format.DecimalType, hint arrow.DataType) (arrow.DataType, conversion) {
	var dt arrow.FixedWidthDataType = &arrow.Decimal128Type{Precision: logical.Precision, Scale: logical.Scale}
	_, wide := hint.(*arrow.Decimal256Type)
	small, _ := hint.(*layout.SmallDecimalType)
	switch {
	case logical.Precision > 76:
		fail(unsupported("a decimal of %d digits; cast it to one of at most 76", logical.Precision))
	case small != nil && small.Precision == logical.Precision && small.Scale == logical.Scale:
		dt = small
	case wide || logical.Precision > 38:
		dt = &arrow.Decimal256Type{Precision: logical.Precision, Scale: logical.Scale}
	}
	width, physical := dt.BitWidth()/8, leaf.Physical.V
	return dt, func(dst, value []byte) []byte {
		start := len(dst)
		if dst = append(dst, value...); physical != format.Int32 && physical != format.Int64 {
			slices.Reverse(dst[start:])
		}
		dst, ok := resize(dst, start, width)
		if !ok {
			fail(corrupt("a value does not fit its type, %s", dt))
		}
		return dst
	}
}

// resize brings the signed little-endian integer at b[start:] to a width, and
// reports whether it fits.
func resize(b []byte, start, width int) ([]byte, bool) {
	if len(b) == start {
		return b, false
	}
	end := start + width
	sign := byte(int8(b[min(len(b), end)-1]) >> 7)
	for len(b) < end {
		b = append(b, sign)
	}
	return b[:end], !slices.ContainsFunc(b[end:], func(c byte) bool { return c != sign })
}

// fromInt96 reads the nanoseconds of a day, and then its Julian number.
func fromInt96(dst, value []byte) []byte {
	const julianEpoch = 2440588
	days := int64(int32(binary.LittleEndian.Uint32(value[8:]))) - julianEpoch
	t := time.Unix(days*86400, int64(binary.LittleEndian.Uint64(value))).UTC()
	if !time.Unix(0, t.UnixNano()).Equal(t) {
		fail(unsupported("an INT96 time in the year %d, as they are read in nanoseconds, from 1677 to 2262; write the column as TIMESTAMP_MICROS", t.Year()))
	}
	return binary.LittleEndian.AppendUint64(dst, uint64(t.UnixNano()))
}
