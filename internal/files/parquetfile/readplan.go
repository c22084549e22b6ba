package parquetfile

import (
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/internal/columnar/layout"
)

var errTooDeep = unsupported("types nested more than %d deep", maxDepth)

// levels places a value in a row. Its definition level counts the optional and
// repeated fields above it that are present, and its repetition level the lists.
type levels struct{ def, rep byte }

func (l levels) item() levels { return levels{l.def + 1, l.rep + 1} }

// A readPlan turns a file's schema into nodes.
type readPlan struct {
	groups []format.RowGroup
	leaves int // so far
}

// field plans a field of any repetition. The hint is zero if there is none.
func (p *readPlan) field(e *element, hint arrow.Field, at levels) (n *node) {
	switch e.Repetition.V {
	case format.Repeated: // with no LIST around it, as protobuf has them
		return list(at, p.value(e, itemHint(hint), at.item()), hint).named(e.Name, false)
	case format.Optional:
		at.def++
		return p.value(e, hint, at).named(e.Name, true)
	default:
		return p.value(e, hint, at)
	}
}

// value plans what a field holds when it is present.
func (p *readPlan) value(e *element, hint arrow.Field, at levels) (n *node) {
	_, isMap := e.logical().(*format.MapType)
	_, isList := e.logical().(*format.ListType)
	switch {
	case len(e.children) == 0 && e.Physical.Valid:
		n = p.leaf(e, hint, at)
	case len(e.children) == 0:
		fail(unsupported("a Parquet group with no fields"))
	case (isMap || isList) && len(e.children) == 1 && e.children[0].Repetition.V == format.Repeated:
		n = p.collection(e, isMap, hint, at)
	default:
		n = p.structure(e, hint, at)
	}
	e.describe(&n.field, hint.Type != nil)
	return n.named(e.Name, false)
}

func (p *readPlan) structure(group *element, hint arrow.Field, at levels) *node {
	var children []*node
	var hints, fields []arrow.Field
	if nested, ok := hint.Type.(arrow.NestedType); ok {
		hints = nested.Fields()
	}
	for i, e := range group.children {
		child := p.field(e, hintFor(hints, i, e.Name), at)
		children, fields = append(children, child), append(fields, child.field)
	}
	return newNode(retyped(hint, arrow.StructOf(fields...)), at, children...)
}

// collection plans a LIST or a MAP, by the format's rules for those of old writers.
func (p *readPlan) collection(group *element, isMap bool, hint arrow.Field, at levels) *node {
	repeated := group.children[0]
	if len(repeated.children) == 1 && repeated.children[0].Repetition.V != format.Repeated &&
		repeated.Name != "array" && repeated.Name != group.Name+"_tuple" {
		return list(at, p.field(repeated.children[0], itemHint(hint), at.item()), hint)
	}
	item := p.value(repeated, itemHint(hint), at.item())
	if entries, ok := item.field.Type.(*arrow.StructType); ok && isMap && entries.NumFields() == 2 && !entries.Field(0).Nullable {
		dt := layout.MapOf(entries, false)
		item.field = dt.ElemField()
		return newNode(retyped(hint, dt), at, item)
	}
	return list(at, item, hint)
}

func list(at levels, item *node, hint arrow.Field) *node {
	var dt arrow.DataType
	switch hinted := hint.Type.(type) {
	case *arrow.LargeListType:
		dt = arrow.LargeListOfField(item.field)
	case *arrow.FixedSizeListType:
		dt = arrow.FixedSizeListOfField(hinted.Len(), item.field)
	default:
		dt = arrow.ListOfField(item.field)
	}
	return newNode(retyped(hint, dt), at, item)
}

func itemHint(hint arrow.Field) arrow.Field {
	if list, ok := hint.Type.(arrow.ListLikeType); ok {
		return list.ElemField()
	}
	return arrow.Field{}
}

// hintFor goes by name, as a program that rewrites a file may copy its hint and change its columns.
func hintFor(hints []arrow.Field, i int, name string) arrow.Field {
	if i >= len(hints) || hints[i].Name != name {
		if i = slices.IndexFunc(hints, func(f arrow.Field) bool { return f.Name == name }); i < 0 {
			return arrow.Field{}
		}
	}
	return hints[i]
}

func (p *readPlan) leaf(e *element, hint arrow.Field, at levels) *node {
	for i := range p.groups {
		switch chunk := &p.groups[i].Columns[p.leaves]; {
		case chunk.FilePath != "":
			fail(unsupported("a Parquet summary, whose rows are in %s; name the folder", chunk.FilePath))
		case codecs[chunk.MetaData.Codec] == nil:
			fail(unsupported("Parquet compressed with %s; write it with Snappy, ZSTD, gzip, LZ4 or Brotli", chunk.MetaData.Codec))
		}
	}
	dt, decode := arrowType(e, hint.Type)
	n := newNode(retyped(hint, dt), at)
	n.leaves, n.decode = []*cursor{{index: p.leaves, pages: pages{leaf: e, at: at}}}, decode
	if n.kind == layout.Dictionary {
		n.categories = &categories{dtype: dt.(*arrow.DictionaryType)}
	}
	p.leaves++
	return n
}
