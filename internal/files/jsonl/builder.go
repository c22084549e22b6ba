package jsonl

import (
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/files/cells"
)

// A Builder collects objects as the rows of a record. It is not safe for concurrent use.
type Builder struct {
	parser parser
	record *array.RecordBuilder
	root   target
	rows   int
	// steps is what the object being read will append. Arrow's builders cannot take anything
	// back, so none is touched until all of the object is known to fit.
	steps []step
}

// A target is where the values of one key, or the items of its arrays, go.
type target struct {
	builder array.Builder
	field   arrow.Field
	path    string
	column  string // the first part of path
	kind    cells.Kind
	forced  bool // the user chose the kind, so anything that can be read as it will do
	isJSON  bool
	fields  []*target
	byKey   map[string]*target
	item    *target
	present bool // in the object being read
}

type step struct {
	to    *target
	null  bool
	value cells.Value
}

// NewBuilder prepares for a schema from a [Sampler], or another with only such types. types is
// [Sampler.Types]. Those columns also take numbers that they round, strings that spell
// their type and, if they are text, any value.
func NewBuilder(schema *arrow.Schema, types map[string]cells.Kind) (*Builder, error) {
	b := &Builder{root: target{byKey: map[string]*target{}}}
	for _, field := range schema.Fields() {
		t, err := newTarget(field, field.Name, field.Name)
		if err != nil {
			return nil, err
		}
		_, t.forced = types[field.Name]
		b.root.fields, b.root.byKey[field.Name] = append(b.root.fields, t), t
	}
	b.record = array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for i, t := range b.root.fields {
		t.bind(b.record.Field(i))
	}
	return b, nil
}

func newTarget(field arrow.Field, column, path string) (t *target, err error) {
	t = &target{field: field, column: column, path: path}
	switch dt := field.Type.(type) {
	case *arrow.ListType:
		t.item, err = newTarget(dt.ElemField(), column, path+"[]")
		return t, err
	case *arrow.StructType:
		t.byKey = map[string]*target{}
		for _, f := range dt.Fields() {
			if t.byKey[f.Name], err = newTarget(f, column, path+"."+f.Name); err != nil {
				return nil, err
			}
			t.fields = append(t.fields, t.byKey[f.Name])
		}
		return t, nil
	}
	var ok bool
	if t.kind, ok = cells.Of(field.Type); !ok {
		return nil, fmt.Errorf("JSON cannot be read into %q, whose type is %s", path, field.Type)
	}
	extension, _ := field.Metadata.GetValue(layout.ExtensionNameKey)
	t.isJSON = extension == jsonExtension && t.kind == cells.Text
	return t, nil
}

func (t *target) bind(b array.Builder) {
	if t.builder = b; t.item != nil {
		t.item.bind(b.(*array.ListBuilder).ValueBuilder())
	}
	for i, field := range t.fields {
		field.bind(b.(*array.StructBuilder).FieldBuilder(i))
	}
}

// Append adds one object as a row, and keeps none of its bytes. A key that it lacks is a null.
// If it is not JSON or does not fit, nothing is added, and the Builder can go on.
func (b *Builder) Append(object []byte) error {
	b.steps = b.steps[:0]
	if err := b.parser.parse(object, func() error { return b.members(&b.root) }); err != nil {
		return err
	}
	for _, s := range b.steps {
		switch {
		case s.null:
			s.to.builder.AppendNull()
		case s.to.item != nil || s.to.byKey != nil:
			s.to.builder.(interface{ Append(valid bool) }).Append(true)
		default:
			s.value.AppendTo(s.to.builder)
		}
	}
	b.rows++
	return nil
}

// Len returns how many rows have been collected.
func (b *Builder) Len() int { return b.rows }

// NewRecord returns the rows, and begins anew.
func (b *Builder) NewRecord() arrow.Record {
	b.rows = 0
	return b.record.NewRecord()
}

func (b *Builder) members(t *target) error {
	for _, field := range t.fields {
		field.present = false
	}
	err := b.parser.members(func(key []byte) error {
		field := t.byKey[string(key)]
		if field == nil {
			return b.unknown(t, string(key))
		}
		field.present = true
		return b.value(field)
	})
	for _, field := range t.fields {
		if err == nil && !field.present {
			err = b.null(field)
		}
	}
	return err
}

// unknown refuses a key that has no column, unless it is null, which loses nothing.
func (b *Builder) unknown(t *target, key string) error {
	sort := b.parser.PeekKind()
	text, err := b.parser.scalar()
	switch {
	case err != nil || sort == 'n':
		return err
	case t == &b.root:
		return fmt.Errorf("the key %q has no column; pass %s to add one", key, kindFor(sort, string(text)).Flag(key))
	default:
		return fmt.Errorf("%q has no field for the key %q; pass %s to keep the column as JSON text", t.path, key, cells.Text.Flag(t.column))
	}
}

func (b *Builder) null(t *target) error {
	if !t.field.Nullable {
		return fmt.Errorf("%q has no value, and is declared never null", t.path)
	}
	b.steps = append(b.steps, step{to: t, null: true})
	return nil
}

func (b *Builder) value(t *target) error {
	sort := b.parser.PeekKind()
	switch {
	case sort == 'n':
		if err := b.parser.SkipValue(); err != nil {
			return err
		}
		return b.null(t)
	case sort == '{' && t.byKey != nil:
		b.steps = append(b.steps, step{to: t})
		return b.members(t)
	case sort == '[' && t.item != nil:
		b.steps = append(b.steps, step{to: t})
		return b.parser.elements(func() error { return b.value(t.item) })
	case t.isJSON:
		written, err := b.parser.ReadValue()
		b.steps = append(b.steps, step{to: t, value: cells.Value{Text: string(written)}})
		return err
	}
	content, err := b.parser.scalar()
	if err != nil {
		return err
	}
	text := string(content)
	v, ok := read(t.kind, sort, text)
	if !ok && t.forced {
		v, ok = cells.Format{}.Parse(t.kind, text)
	}
	if !ok || t.item != nil || t.byKey != nil {
		return t.misfit(sort, text)
	}
	b.steps = append(b.steps, step{to: t, value: v})
	return nil
}

// misfit suggests a type for both the column and the value.
func (t *target) misfit(sort jsontext.Kind, text string) error {
	is, fix := t.kind.String(), cells.Text
	switch own := kindFor(sort, text); {
	case t.item != nil || t.byKey != nil:
		is = "a " + t.field.Type.Name()
	case t.path != t.column:
	case t.kind == cells.Int && own == cells.Float, t.kind.IsTime() && own == t.kind+1 && own != cells.Instant:
		fix = own
	}
	if sort == '"' {
		text = `"` + text + `"`
	}
	return fmt.Errorf("%.40s does not fit %q, which is %s; pass %s", text, t.path, is, fix.Flag(t.column))
}

// kindFor returns the kind that a sample of one value would give.
func kindFor(sort jsontext.Kind, text string) cells.Kind {
	s := shape{sort: sort}
	s.addScalar(text)
	return s.kind()
}
