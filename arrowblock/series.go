package arrowblock

import "github.com/apache/arrow/go/v15/arrow"

// The Arrow types of IoTDB's data types.
var (
	Boolean   arrow.DataType = arrow.FixedWidthTypes.Boolean
	Int32     arrow.DataType = arrow.PrimitiveTypes.Int32
	Int64     arrow.DataType = arrow.PrimitiveTypes.Int64
	Float     arrow.DataType = arrow.PrimitiveTypes.Float32
	Double    arrow.DataType = arrow.PrimitiveTypes.Float64
	Text      arrow.DataType = arrow.BinaryTypes.String
	Blob      arrow.DataType = arrow.BinaryTypes.Binary
	Date      arrow.DataType = arrow.FixedWidthTypes.Date32
	Timestamp arrow.DataType = arrow.FixedWidthTypes.Timestamp_ms
)

// A Column is one value column of a time series.
type Column struct {
	Name string
	Type arrow.DataType
}

// Series returns the schema of a time series: a column "time" of milliseconds
// in UTC, followed by the value columns, which may hold nulls.
func Series(columns ...Column) *arrow.Schema {
	fields := []arrow.Field{{Name: "time", Type: Timestamp}}
	for _, c := range columns {
		fields = append(fields, arrow.Field{Name: c.Name, Type: c.Type, Nullable: true})
	}
	metadata := arrow.NewMetadata([]string{TimeKey}, []string{"time"})
	return arrow.NewSchema(fields, &metadata)
}
