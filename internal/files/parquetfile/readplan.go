package parquetfile

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/metadata"
	"github.com/apache/arrow/go/v15/parquet/schema"

	"github.com/weir/weir/internal/columnar/layout"
)

// levels places a value in a row. Its definition level counts the optional and
// repeated fields above it that are present, and its repetition level the lists.
type levels struct {
	def, rep int16
	depth    int
}

// A readPlan turns a file's schema into nodes.
type readPlan struct {
	footer *metadata.FileMetaData
	leaves int // so far
}

// field plans a field of any repetition. The hint is zero if there is none.
func (p *readPlan) field(n schema.Node, hint arrow.Field, at levels) *node {
	switch n.RepetitionType() {
	case parquet.Repetitions.Repeated: // with no LIST around it, as protobuf has them
		return list(at, p.value(n, hintAt(hint, 0), at.item()), hint).named(n.Name(), false)
	case parquet.Repetitions.Optional:
		at.def++
		return p.value(n, hint, at).named(n.Name(), true)
	default:
		return p.value(n, hint, at)
	}
}

func (l levels) item() levels { return levels{l.def + 1, l.rep + 1, l.depth} }

// value plans what a field holds when it is present.
func (p *readPlan) value(n schema.Node, hint arrow.Field, at levels) *node {
	if at.depth++; at.depth > maxDepth {
		fail(unsupported("types nested more than %d deep", maxDepth))
	}
	group, ok := n.(*schema.GroupNode)
	if !ok {
		p.leaves++
		return p.leaf(p.leaves-1, hint, at).named(n.Name(), false)
	}
	if group.NumFields() == 0 {
		fail(unsupported("a Parquet group with no fields"))
	}
	inner, converted := group.Field(0), group.ConvertedType()
	isMap := converted == schema.ConvertedTypes.Map || converted == schema.ConvertedTypes.MapKeyValue
	wraps := group.NumFields() == 1 && inner.RepetitionType() == parquet.Repetitions.Repeated
	if wraps && (isMap || converted == schema.ConvertedTypes.List) {
		return p.collection(group, isMap, hint, at).named(n.Name(), false)
	}

	var children []*node
	var fields []arrow.Field
	for i := range group.NumFields() {
		child := p.field(group.Field(i), hintAt(hint, i), at)
		children, fields = append(children, child), append(fields, child.field)
	}
	return newNode(retyped(hint, arrow.StructOf(fields...)), at, children...).named(n.Name(), false)
}

// collection plans a LIST or a MAP, by the format's rules for those of old writers.
func (p *readPlan) collection(group *schema.GroupNode, isMap bool, hint arrow.Field, at levels) *node {
	repeated := group.Field(0)
	inner, _ := repeated.(*schema.GroupNode)
	if inner != nil && inner.NumFields() == 1 && inner.Field(0).RepetitionType() != parquet.Repetitions.Repeated &&
		inner.Name() != "array" && inner.Name() != group.Name()+"_tuple" {
		return list(at, p.field(inner.Field(0), hintAt(hint, 0), at.item()), hint)
	}
	item := p.value(repeated, hintAt(hint, 0), at.item())
	if entries, ok := item.field.Type.(*arrow.StructType); ok && isMap && entries.NumFields() == 2 && !entries.Field(0).Nullable {
		dt := mapOf(entries)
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

func hintAt(hint arrow.Field, i int) arrow.Field {
	if nested, ok := hint.Type.(arrow.NestedType); ok && i < nested.NumFields() {
		return nested.Fields()[i]
	}
	return arrow.Field{}
}

func (p *readPlan) leaf(index int, hint arrow.Field, at levels) *node {
	for group := range p.footer.RowGroups {
		checkChunk(must(p.footer.RowGroup(group).ColumnChunk(index)))
	}
	column := p.footer.Schema.Column(index)
	dt, decode := arrowType(column, hint.Type)
	for name, logical := range extensions {
		if hint.Type == nil && logical.Equals(column.LogicalType()) {
			hint.Metadata = arrow.NewMetadata([]string{extensionPrefix + "name", extensionPrefix + "metadata"}, []string{name, ""})
		}
	}
	n := newNode(retyped(hint, dt), at)
	n.leaves, n.decode = []*cursor{{index: index, column: column}}, decode
	if n.kind == layout.Dictionary {
		n.categories = &categories{dtype: dt.(*arrow.DictionaryType)}
	}
	return n
}
