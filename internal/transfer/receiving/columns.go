package receiving

import (
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/layout"
)

// A Selection is some columns of a schema, in an order of the reader's choice.
type Selection struct {
	Schema  *arrow.Schema
	indexes []int // nil for all
}

// Select returns the columns with some names, or with none all.
func Select(schema *arrow.Schema, names []string) (Selection, error) {
	if len(names) == 0 {
		return Selection{Schema: schema}, nil
	}
	var s Selection
	var fields []arrow.Field
	for _, name := range names {
		i, err := layout.Column(schema, layout.Spelling(schema, name))
		if err != nil {
			return s, err
		} else if slices.Contains(s.indexes, i) {
			return s, fmt.Errorf("the column %q is named twice", name)
		}
		s.indexes, fields = append(s.indexes, i), append(fields, schema.Field(i))
	}
	metadata := schema.Metadata()
	if time, ok := metadata.GetValue(arrowblock.TimeKey); ok && !slices.ContainsFunc(fields, func(f arrow.Field) bool { return f.Name == time }) {
		pairs := metadata.ToMap()
		delete(pairs, arrowblock.TimeKey)
		metadata = arrow.MetadataFrom(pairs)
	}
	s.Schema = arrow.NewSchema(fields, &metadata)
	return s, nil
}

// Pass gives use those columns of a record, for the length of the call.
func (s Selection) Pass(rec arrow.Record, use func(arrow.Record) error) error {
	if s.indexes == nil {
		return use(rec)
	}
	columns := make([]arrow.Array, len(s.indexes))
	for i, index := range s.indexes {
		columns[i] = rec.Column(index)
	}
	selected := array.NewRecord(s.Schema, columns, rec.NumRows())
	defer selected.Release()
	return use(selected)
}
