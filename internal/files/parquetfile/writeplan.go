package parquetfile

import (
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/internal/columnar/layout"
)

func group(name string, repetition format.FieldRepetitionType, children ...*element) *element {
	return &element{Name: name, Repetition: thrift.New(repetition), NumChildren: thrift.New(int32(len(children))), children: children}
}

// plan returns the branch that writes a field, and the element at its path in the file's schema.
func (w *Writer) plan(field arrow.Field, path []string, above levels) (*branch, *element) {
	if len(path) > 2*maxDepth {
		fail(errTooDeep)
	}
	dt, name := layout.Storage(field.Type), path[len(path)-1]
	b := &branch{field: field, rep: above.rep}
	b.kind, b.width = layout.Of(dt)
	b.field.Nullable = field.Nullable || b.kind == layout.Null
	repetition, at := format.Required, above
	if b.field.Nullable {
		repetition, at.def = format.Optional, at.def+1
	}
	child := func(field arrow.Field, at levels, names ...string) *element {
		branch, e := w.plan(field, slices.Concat(path, names), at)
		b.children = append(b.children, branch)
		return e
	}

	var e *element
	switch dt := dt.(type) {
	case *arrow.DictionaryType:
		b.mask = layout.IndexMask(dt)
		e = child(arrow.Field{Type: dt.ValueType, Nullable: field.Nullable}, above)
	case *arrow.RunEndEncodedType:
		e = child(arrow.Field{Type: dt.Encoded(), Nullable: true}, above)
	case *arrow.StructType:
		var fields []*element
		for _, f := range dt.Fields() {
			fields = append(fields, child(f, at, f.Name))
		}
		if e = group(name, repetition, fields...); len(fields) == 0 {
			fail(cannotHold("a struct with no fields"))
		}
	case *arrow.MapType:
		key, item := dt.KeyField(), dt.ItemField()
		key.Name, key.Nullable, item.Name = "key", false, "value"
		entries := child(arrow.Field{Type: arrow.StructOf(key, item)}, at.item(), "key_value")
		entries.Repetition.V = format.Repeated
		e = group(name, repetition, entries).annotate(new(format.MapType))
	case arrow.ListLikeType:
		e = group(name, repetition, group("list", format.Repeated, child(dt.ElemField(), at.item(), "list", "element"))).annotate(new(format.ListType))
	default:
		if mark, _ := field.Metadata.GetValue(layout.ParquetTypeKey); mark == markInterval && dt.ID() == arrow.INTERVAL_MONTH_DAY_NANO {
			b.chunk = newChunk(intervalLeaf(), path, at)
		} else {
			b.chunk = newChunk(parquetType(dt), path, at)
		}
		e, w.chunks = b.chunk.element, append(w.chunks, b.chunk)
		e.Name, e.Repetition = name, thrift.New(repetition)
	}
	return b, e.adopt(field)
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
		return retyped(b.field, layout.MapOf(fields[0].Type.(*arrow.StructType), false))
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
