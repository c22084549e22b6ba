package parquetfile

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/internal/columnar/layout"
)

// fieldIDKey is where Arrow keeps a field's ID, by which Iceberg and others find columns.
const fieldIDKey = "PARQUET:field_id"

// The values of layout.ParquetTypeKey.
const (
	markBSON     = "BSON"
	markInterval = "INTERVAL"
	markUTCTime  = "TIME(isAdjustedToUTC=true)"
)

// extensions are the logical types that Arrow has as extensions of its own.
var extensions = map[reflect.Type]string{reflect.TypeFor[*format.UUIDType](): "arrow.uuid", reflect.TypeFor[*format.JsonType](): "arrow.json"}

var millis, micros, nanos = format.TimeUnit{Value: new(format.MilliSeconds)}, format.TimeUnit{Value: new(format.MicroSeconds)}, format.TimeUnit{Value: new(format.NanoSeconds)}

// converted gives the logical type for each of the annotations that came before those.
var converted = map[deprecated.ConvertedType]format.LogicalTypeValue{
	deprecated.UTF8: new(format.StringType), deprecated.Enum: new(format.EnumType), deprecated.Date: new(format.DateType),
	deprecated.Json: new(format.JsonType), deprecated.Bson: new(format.BsonType),
	deprecated.List: new(format.ListType), deprecated.Map: new(format.MapType),
	deprecated.TimeMillis:      &format.TimeType{IsAdjustedToUTC: true, Unit: millis},
	deprecated.TimeMicros:      &format.TimeType{IsAdjustedToUTC: true, Unit: micros},
	deprecated.TimestampMillis: &format.TimestampType{IsAdjustedToUTC: true, Unit: millis},
	deprecated.TimestampMicros: &format.TimestampType{IsAdjustedToUTC: true, Unit: micros},
	deprecated.Int8:            &format.IntType{BitWidth: 8, IsSigned: true}, deprecated.Uint8: &format.IntType{BitWidth: 8},
	deprecated.Int16: &format.IntType{BitWidth: 16, IsSigned: true}, deprecated.Uint16: &format.IntType{BitWidth: 16},
	deprecated.Int32: &format.IntType{BitWidth: 32, IsSigned: true}, deprecated.Uint32: &format.IntType{BitWidth: 32},
	deprecated.Int64: &format.IntType{BitWidth: 64, IsSigned: true}, deprecated.Uint64: &format.IntType{BitWidth: 64},
}

func (e *element) is(annotation deprecated.ConvertedType) bool {
	return e.Converted == thrift.New(annotation)
}

// logical returns what an element's values mean, by either sort of annotation, or nil.
func (e *element) logical() format.LogicalTypeValue {
	switch own := e.Logical.V.Value; own.(type) {
	case nil:
	case *format.VariantType, *format.GeometryType, *format.GeographyType:
		fail(unsupported("the Parquet logical type %s; cast it to binary", own))
	default:
		return own
	}
	switch {
	case e.is(deprecated.Decimal):
		return &format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}
	case e.is(deprecated.MapKeyValue):
		return new(format.MapType)
	case e.Converted.Valid:
		return converted[e.Converted.V]
	case e.Logical.Valid:
		fail(unsupported("an unknown Parquet logical type; cast it to binary"))
	}
	return nil
}

// annotate gives an element a logical type, in the older way too if there is one.
func (e *element) annotate(logical format.LogicalTypeValue) *element {
	e.Logical, e.Converted = thrift.New(format.LogicalType{Value: logical}), thrift.Null[deprecated.ConvertedType]{}
	if decimal, ok := logical.(*format.DecimalType); ok {
		e.Converted, e.Precision, e.Scale = thrift.New(deprecated.Decimal), thrift.New(decimal.Precision), thrift.New(decimal.Scale)
	}
	for annotation, meaning := range converted {
		if reflect.DeepEqual(meaning, logical) {
			e.Converted.Set(annotation)
		}
	}
	return e
}

// describe puts into a field's metadata what the element says and Arrow's types cannot.
// Where the writer has left an Arrow field as a hint, that already has its extension.
func (e *element) describe(f *arrow.Field, hinted bool) {
	if e.FieldID.Valid && e.FieldID.V >= 0 {
		f.Metadata = with(f.Metadata, fieldIDKey, strconv.Itoa(int(e.FieldID.V)))
	}
	logical := e.logical()
	clock, _ := e.Logical.V.Value.(*format.TimeType)
	switch extension, ok := extensions[reflect.TypeOf(logical)]; {
	case e.is(deprecated.Interval):
		f.Metadata = with(f.Metadata, layout.ParquetTypeKey, markInterval)
	case hinted:
	case ok:
		f.Metadata = with(with(f.Metadata, layout.ExtensionNameKey, extension), layout.ExtensionDataKey, "")
	case reflect.TypeOf(logical) == reflect.TypeFor[*format.BsonType]():
		f.Metadata = with(f.Metadata, layout.ParquetTypeKey, markBSON)
	case clock != nil && clock.IsAdjustedToUTC:
		f.Metadata = with(f.Metadata, layout.ParquetTypeKey, markUTCTime)
	}
}

// adopt is the reverse of describe, but for intervals, which are stored in their own way.
func (e *element) adopt(f arrow.Field) *element {
	text, _ := f.Metadata.GetValue(fieldIDKey)
	if id, err := strconv.ParseInt(text, 10, 32); err == nil && id >= 0 {
		e.FieldID.Set(int32(id))
	}
	extension, _ := f.Metadata.GetValue(layout.ExtensionNameKey)
	mark, _ := f.Metadata.GetValue(layout.ParquetTypeKey)
	clock, _ := e.Logical.V.Value.(*format.TimeType)
	switch isBytes := e.Physical == thrift.New(format.ByteArray); {
	case extension == "arrow.uuid" && e.width() == 16:
		e.annotate(new(format.UUIDType))
	case extension == "arrow.json" && isBytes:
		e.annotate(new(format.JsonType))
	case mark == markBSON && isBytes:
		e.annotate(new(format.BsonType))
	case mark == markUTCTime && clock != nil:
		e.annotate(&format.TimeType{IsAdjustedToUTC: true, Unit: clock.Unit})
	}
	return e
}

// with returns metadata in which a key has a value.
func with(m arrow.Metadata, key, value string) arrow.Metadata {
	keys, values := slices.Clone(m.Keys()), slices.Clone(m.Values())
	if i := m.FindKey(key); i >= 0 {
		values[i] = value
		return arrow.NewMetadata(keys, values)
	}
	return arrow.NewMetadata(append(keys, key), append(values, value))
}

// retyped gives a field another type. An extension is defined on one storage type,
// so its keys go if that changes.
func retyped(f arrow.Field, dt arrow.DataType) arrow.Field {
	if f.Type != nil && !arrow.TypeEqual(f.Type, dt) {
		var keys, values []string
		for i, key := range f.Metadata.Keys() {
			if !strings.HasPrefix(key, "ARROW:extension:") {
				keys, values = append(keys, key), append(values, f.Metadata.Values()[i])
			}
		}
		f.Metadata = arrow.NewMetadata(keys, values)
	}
	f.Type = dt
	return f
}
