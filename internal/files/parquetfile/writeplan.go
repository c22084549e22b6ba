package parquetfile

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/schema"

	"github.com/weir/weir/internal/columnar/layout"
)

// plan returns the branch that writes a field, and its place in the file's schema.
func (w *Writer) plan(field arrow.Field, name string, at levels) (*branch, schema.Node) {
	dt := layout.Storage(field.Type)
	b := &branch{field: field, rep: at.rep}
	b.kind, b.width = layout.Of(dt)
	b.field.Nullable = field.Nullable || b.kind == layout.Null
	repetition := parquet.Repetitions.Required
	if b.field.Nullable {
		repetition = parquet.Repetitions.Optional
	}
	child := func(field arrow.Field, name string, at levels) schema.Node {
		branch, node := w.plan(field, name, at)
		b.children = append(b.children, branch)
		return node
	}

	switch dt := dt.(type) {
	case *arrow.DictionaryType:
		b.mask = layout.IndexMask(dt)
		return b, child(arrow.Field{Type: dt.ValueType, Nullable: field.Nullable}, name, at)
	case *arrow.RunEndEncodedType:
		return b, child(arrow.Field{Type: dt.Encoded(), Nullable: true}, name, at)
	case *arrow.StructType:
		var nodes schema.FieldList
		for _, f := range dt.Fields() {
			nodes = append(nodes, child(f, f.Name, at))
		}
		if len(nodes) == 0 {
			fail(cannotHold("a struct with no fields"))
		}
		return b, must(schema.NewGroupNode(name, repetition, nodes, -1))
	case *arrow.MapType:
		key, item := dt.KeyField(), dt.ItemField()
		key.Name, key.Nullable, item.Name = "key", false, "value"
		entries := child(arrow.Field{Type: arrow.StructOf(key, item)}, "key_value", at.item()).(*schema.GroupNode)
		repeated := must(schema.NewGroupNode("key_value", parquet.Repetitions.Repeated, schema.FieldList{entries.Field(0), entries.Field(1)}, -1))
		return b, must(schema.NewGroupNodeLogical(name, repetition, schema.FieldList{repeated}, schema.MapLogicalType{}, -1))
	case arrow.ListLikeType:
		repeated := must(schema.NewGroupNode("list", parquet.Repetitions.Repeated, schema.FieldList{child(dt.ElemField(), "element", at.item())}, -1))
		return b, must(schema.NewGroupNodeLogical(name, repetition, schema.FieldList{repeated}, schema.NewListLogicalType(), -1))
	default:
		b.chunk = &chunk{leafType: parquetType(dt), repeated: at.rep > 0}
		extension, _ := field.Metadata.GetValue(extensionPrefix + "name")
		if logical, ok := extensions[extension]; ok && logical.IsApplicable(b.chunk.physical, int32(b.chunk.length)) {
			b.chunk.logical = logical
		}
		w.chunks = append(w.chunks, b.chunk)
		return b, must(schema.NewPrimitiveNodeLogical(name, repetition, b.chunk.logical, b.chunk.physical, b.chunk.length, -1))
	}
}

// hint returns the field as readers should restore it, once all rows are written.
func (b *branch) hint() arrow.Field {
	var fields []arrow.Field
	for _, child := range b.children {
		fields = append(fields, child.hint())
	}
	switch dt := layout.Storage(b.field.Type).(type) {
	case *arrow.DictionaryType, *arrow.RunEndEncodedType:
		field := retyped(b.field, fields[0].Type)
		// Readers restore dictionaries of strings and bytes only.
		if dict, ok := dt.(*arrow.DictionaryType); ok && arrow.IsBaseBinary(field.Type.ID()) {
			field = retyped(b.field, dictionaryOf(dict, field.Type))
		}
		field.Nullable = fields[0].Nullable
		return field
	case *arrow.StructType:
		return retyped(b.field, arrow.StructOf(fields...))
	case *arrow.MapType:
		return retyped(b.field, mapOf(fields[0].Type.(*arrow.StructType)))
	case *arrow.LargeListType, *arrow.LargeListViewType:
		return retyped(b.field, arrow.LargeListOfField(fields[0]))
	case arrow.ListLikeType:
		// pyarrow cannot restore a fixed-size list that has a null.
		if b.kind == layout.FixedList && !b.sawNull {
			return retyped(b.field, arrow.FixedSizeListOfField(int32(b.width), fields[0]))
		}
		return retyped(b.field, arrow.ListOfField(fields[0]))
	default:
		return retyped(b.field, b.chunk.hint)
	}
}
