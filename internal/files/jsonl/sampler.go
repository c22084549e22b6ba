package jsonl

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"regexp"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/internal/files/cells"
)

const (
	maxColumns = 10_000
	// Objects with more keys between them have data for keys, and are kept as JSON text. So is what lies deeper.
	maxFields, maxDepth = 256, 24
)

// A Sampler finds columns that suit all the objects that it is given. The zero value works.
type Sampler struct {
	// Types overrules the sample. A name that no object has adds a column.
	Types map[string]cells.Kind

	parser parser
	root   shape
}

// A shape is what the values of one key, or the items of its arrays, have been.
type shape struct {
	key      string
	sort     jsontext.Kind // of the values that are not null; 't' also stands for false
	ruledOut uint16        // a bit for each cells.Kind that some number or string is not
	fields   []*shape      // of objects, in the order of their first appearance
	byKey    map[string]*shape
	item     *shape // of arrays
	asJSON   string // why no other type holds them, if that is so
}

// Add takes one object. One that is an error leaves no trace, unless it has too many keys.
func (s *Sampler) Add(object []byte) error {
	if err := s.parser.parse(object, s.parser.SkipValue); err != nil {
		return err
	}
	return s.parser.parse(object, func() error { return s.root.add(&s.parser, 0) })
}

func (s *shape) add(p *parser, depth int) error {
	sort := p.PeekKind()
	if sort == 'f' {
		sort = 't'
	}
	switch {
	case sort == 'n' || s.asJSON != "":
		return p.SkipValue()
	case s.sort != 0 && s.sort != sort:
		s.asJSON = "has values of several types"
		return p.SkipValue()
	case depth > maxDepth:
		s.asJSON = "is nested too deeply"
		return p.SkipValue()
	}
	switch s.sort = sort; sort {
	case '{':
		return p.members(func(key []byte) error { return s.addMember(p, key, depth) })
	case '[':
		if s.item == nil {
			s.item = &shape{key: "item"}
		}
		return p.elements(func() error { return s.item.add(p, depth+1) })
	default:
		text, err := p.scalar()
		s.addScalar(string(text))
		return err
	}
}

func (s *shape) addMember(p *parser, key []byte, depth int) error {
	field := s.byKey[string(key)]
	switch {
	case field != nil:
	case depth == 0 && len(s.fields) == maxColumns:
		return fmt.Errorf("the objects have over %d keys between them, and each would be a column", maxColumns)
	case depth > 0 && len(s.fields) == maxFields:
		s.asJSON = fmt.Sprintf("has over %d keys", maxFields)
		return p.SkipValue()
	default:
		if s.byKey == nil {
			s.byKey = map[string]*shape{}
		}
		field = &shape{key: string(key)}
		s.fields, s.byKey[field.key] = append(s.fields, field), field
	}
	return field.add(p, depth+1)
}

// isoDate matches the only strings that may become dates and times.
var isoDate = regexp.MustCompile(`^\d{4}-\d\d-\d\d`)

func (s *shape) addScalar(text string) {
	for k := s.kind(); k < cells.Text; k++ {
		if _, ok := read(k, s.sort, text); !ok || k.IsTime() && !isoDate.MatchString(text) {
			s.ruledOut |= 1 << k
		}
	}
	if s.sort == '0' && s.kind() == cells.Text {
		s.asJSON = fmt.Sprintf("has the number %.40s, which neither int64 nor float64 holds with the others", text)
	}
}

func (s *shape) kind() cells.Kind {
	if s.sort == 0 {
		return cells.Text
	}
	return cells.Kind(bits.TrailingZeros16(^s.ruledOut))
}

// read reads a scalar as a kind, if that is the sort of value that JSON spells the kind with and nothing is lost.
func read(k cells.Kind, sort jsontext.Kind, text string) (v cells.Value, ok bool) {
	switch k {
	case cells.Bool:
		ok = sort == 't' || sort == 'f'
	case cells.Int, cells.Int32, cells.Float, cells.Float32:
		ok = sort == '0'
	default:
		ok = sort == '"'
	}
	if ok {
		v, ok = cells.Format{}.Parse(k, text)
	}
	return v, ok && (k != cells.Float || cells.Exact(text, v.Float))
}

// Schema returns the columns, and what a user should know about them. Every column may be null.
func (s *Sampler) Schema() (_ *arrow.Schema, notices []string, _ error) {
	var fields []arrow.Field
	for _, column := range s.root.fields {
		if k, given := s.Types[column.key]; given {
			fields = append(fields, arrow.Field{Name: column.key, Type: k.Type(), Nullable: true})
		} else {
			fields = append(fields, column.field(column.key, &notices))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Types)) {
		if s.root.byKey[name] == nil {
			fields = append(fields, arrow.Field{Name: name, Type: s.Types[name].Type(), Nullable: true})
			notices = append(notices, fmt.Sprintf("--type added the column %q, which no object of the sample has", name))
		}
	}
	if len(fields) == 0 {
		return nil, nil, errors.New("no JSON object of the sample has a key; name the columns with --type")
	}
	return arrow.NewSchema(fields, nil), notices, nil
}

func (s *shape) field(path string, notices *[]string) arrow.Field {
	f := arrow.Field{Name: s.key, Type: cells.Text.Type(), Nullable: true}
	switch {
	case s.asJSON != "":
		f.Metadata = jsonText
		*notices = append(*notices, fmt.Sprintf("%q is kept as JSON text, because it %s", path, s.asJSON))
	case s.sort == '{' && len(s.fields) == 0: // Parquet has no empty struct
		f.Metadata = jsonText
	case s.sort == '{':
		var fields []arrow.Field
		for _, field := range s.fields {
			fields = append(fields, field.field(path+"."+field.key, notices))
		}
		f.Type = arrow.StructOf(fields...)
	case s.sort == '[':
		f.Type = arrow.ListOfField(s.item.field(path+"[]", notices))
	default:
		f.Type = s.kind().Type()
	}
	return f
}
