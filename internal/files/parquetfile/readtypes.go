package parquetfile

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/schema"

	"github.com/weir/weir/internal/columnar/layout"
)

// A conversion appends one value to dst, in the other format's bytes.
type conversion func(dst, value []byte) []byte

func verbatim(dst, value []byte) []byte { return append(dst, value...) }

var (
	units = map[schema.TimeUnitType]arrow.TimeUnit{
		schema.TimeUnitMillis: arrow.Millisecond, schema.TimeUnitMicros: arrow.Microsecond, schema.TimeUnitNanos: arrow.Nanosecond,
	}
	signed = map[int8]arrow.DataType{
		8: arrow.PrimitiveTypes.Int8, 16: arrow.PrimitiveTypes.Int16, 32: arrow.PrimitiveTypes.Int32, 64: arrow.PrimitiveTypes.Int64,
	}
	unsigned = map[int8]arrow.DataType{
		8: arrow.PrimitiveTypes.Uint8, 16: arrow.PrimitiveTypes.Uint16, 32: arrow.PrimitiveTypes.Uint32, 64: arrow.PrimitiveTypes.Uint64,
	}
)

// arrowType returns the type that a leaf is read as. The hint may be nil.
func arrowType(column *schema.Column, hint arrow.DataType) (arrow.DataType, conversion) {
	categorical, _ := hint.(*arrow.DictionaryType)
	if categorical != nil {
		hint = categorical.ValueType
	}
	_, isDuration := hint.(*arrow.DurationType)
	if isDuration && column.PhysicalType() == parquet.Types.Int64 {
		return hint, verbatim
	}

	switch logical := column.LogicalType().(type) {
	case schema.NullLogicalType:
		return arrow.Null, verbatim
	case schema.DateLogicalType:
		return arrow.FixedWidthTypes.Date32, verbatim
	case schema.Float16LogicalType:
		return arrow.FixedWidthTypes.Float16, verbatim
	case *schema.IntLogicalType:
		dt, width := unsigned[logical.BitWidth()], logical.BitWidth()/8
		if logical.IsSigned() {
			dt = signed[logical.BitWidth()]
		}
		return dt, func(dst, value []byte) []byte { return append(dst, value[:width]...) }
	case *schema.TimeLogicalType:
		if logical.TimeUnit() == schema.TimeUnitMillis {
			return arrow.FixedWidthTypes.Time32ms, verbatim
		}
		return &arrow.Time64Type{Unit: units[logical.TimeUnit()]}, verbatim
	case *schema.TimestampLogicalType:
		dt := &arrow.TimestampType{Unit: units[logical.TimeUnit()]}
		if hinted, ok := hint.(*arrow.TimestampType); ok && logical.IsAdjustedToUTC() {
			dt.TimeZone = hinted.TimeZone
		} else if logical.IsAdjustedToUTC() {
			dt.TimeZone = "UTC"
		}
		return dt, verbatim
	case *schema.DecimalLogicalType:
		return decimalType(column, logical, hint)
	}

	switch column.PhysicalType() {
	case parquet.Types.Boolean:
		return arrow.FixedWidthTypes.Boolean, verbatim
	case parquet.Types.Int32:
		return arrow.PrimitiveTypes.Int32, verbatim
	case parquet.Types.Int64:
		return arrow.PrimitiveTypes.Int64, verbatim
	case parquet.Types.Int96:
		return &arrow.TimestampType{Unit: arrow.Nanosecond}, fromInt96
	case parquet.Types.Float:
		return arrow.PrimitiveTypes.Float32, verbatim
	case parquet.Types.Double:
		return arrow.PrimitiveTypes.Float64, verbatim
	case parquet.Types.FixedLenByteArray:
		return &arrow.FixedSizeBinaryType{ByteWidth: column.TypeLength()}, verbatim
	}
	dt := bytesType(column, hint)
	if categorical != nil {
		dt = dictionaryOf(categorical, dt)
	}
	return dt, verbatim
}

func bytesType(column *schema.Column, hint arrow.DataType) arrow.DataType {
	large := hint != nil && arrow.IsLargeBinaryLike(hint.ID())
	switch column.LogicalType().(type) {
	case schema.StringLogicalType, schema.JSONLogicalType:
		if large {
			return arrow.BinaryTypes.LargeString
		}
		return arrow.BinaryTypes.String
	}
	if large {
		return arrow.BinaryTypes.LargeBinary
	}
	return arrow.BinaryTypes.Binary
}

func decimalType(column *schema.Column, logical *schema.DecimalLogicalType, hint arrow.DataType) (arrow.DataType, conversion) {
	var dt arrow.FixedWidthDataType = &arrow.Decimal128Type{Precision: logical.Precision(), Scale: logical.Scale()}
	_, wide := hint.(*arrow.Decimal256Type)
	small, _ := hint.(*layout.SmallDecimalType)
	switch {
	case logical.Precision() > 76:
		fail(unsupported("a decimal of %d digits; cast it to one of at most 76", logical.Precision()))
	case small != nil && small.Precision == logical.Precision() && small.Scale == logical.Scale():
		dt = small
	case wide || logical.Precision() > 38:
		dt = &arrow.Decimal256Type{Precision: logical.Precision(), Scale: logical.Scale()}
	}
	width, physical := dt.BitWidth()/8, column.PhysicalType()
	return dt, func(dst, value []byte) []byte {
		start := len(dst)
		if dst = append(dst, value...); physical != parquet.Types.Int32 && physical != parquet.Types.Int64 {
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
