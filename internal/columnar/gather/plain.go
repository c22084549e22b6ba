package gather

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/layout"
)

// Plain copies some rows of some columns to the Go heap, from under any dictionaries, runs and
// extensions. It goes a value at a time, so it is for a few keys, whose plain types are not nested.
func Plain(rec arrow.Record, columns, rows []int) arrow.Record {
	var fields []arrow.Field
	var arrays []arrow.Array
	for _, c := range columns {
		field := arrow.Field{Name: rec.ColumnName(c), Type: layout.Plain(rec.Column(c).DataType()), Nullable: true}
		fields, arrays = append(fields, field), append(arrays, plainColumn(rec.Column(c).Data(), field, rows))
	}
	return array.NewRecord(arrow.NewSchema(fields, nil), arrays, int64(len(rows)))
}

func plainColumn(d arrow.ArrayData, field arrow.Field, rows []int) arrow.Array {
	out := New(arrow.NewSchema([]arrow.Field{field}, nil), memory.DefaultAllocator)
	for _, row := range rows {
		values, at := layout.Resolve(d, row)
		if at < 0 {
			null := array.NewBuilder(memory.DefaultAllocator, field.Type) // as MakeArrayOfNull lacks views
			null.AppendNull()
			values, at = null.NewArray().Data(), 0
		}
		out.columns[0].append(values, Span(at, at+1))
		out.rows++
	}
	return out.Detach().Column(0)
}
