package arrowipc

import (
	"bytes"
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/columnar/layout"
)

// Limits on a schema. Arrays count the columns and all that is nested in them.
const maxDepth, maxArrays = 64, 100_000

// A shape says how one array of a schema lies in a message.
type shape struct {
	dtype    arrow.DataType
	kind     layout.Kind
	width    int
	children []shape
	// Of a dictionary: the ID under which its values travel, and their shape.
	id     int64
	values *shape
}

// shapeOf takes dictionary IDs from ids, which lists them depth first.
func shapeOf(dt arrow.DataType, ids *[]int64) shape {
	s := shape{dtype: dt}
	s.kind, s.width = layout.Of(dt)
	if s.width < 0 {
		panic(fmt.Sprintf("%s has a negative size", dt))
	}
	if dict, ok := layout.Storage(dt).(*arrow.DictionaryType); ok {
		s.id, *ids = (*ids)[0], (*ids)[1:]
		values := shapeOf(dict.ValueType, ids)
		s.values = &values
	}
	for _, child := range layout.Children(dt) {
		s.children = append(s.children, shapeOf(child, ids))
	}
	return s
}

func shapesOf(schema *arrow.Schema, ids []int64) []shape {
	shapes := make([]shape, schema.NumFields())
	for i := range shapes {
		shapes[i] = shapeOf(schema.Field(i).Type, &ids)
	}
	return shapes
}

// readSchema checks a schema table, and has the Arrow library convert it.
func readSchema(t table) (schema *arrow.Schema, shapes []shape, err error) {
	defer guard(&err)
	ids, err := inspectSchema(t)
	if err != nil {
		return nil, nil, err
	}
	b := flatbuffers.NewBuilder(len(t.Bytes) + 64)
	r, err := ipc.NewReader(bytes.NewReader(finishMessage(b, kindSchema, embed(b, t), 0)))
	if err != nil {
		return nil, nil, corrupt("%v", err)
	}
	defer r.Release()
	return r.Schema(), shapesOf(r.Schema(), ids), nil
}

// inspectSchema visits all that the library will allocate for, and returns the
// dictionary IDs. Tables may be shared, so a few bytes can describe a huge
// schema: the walk stops once it has seen far more than was sent.
func inspectSchema(t table) ([]int64, error) {
	if t.int16(schemaEndianness) != 0 {
		return nil, unsupported("big-endian Arrow data")
	}
	if from, to := t.span(schemaFields, referenceSize); (to-from)/referenceSize > maxArrays {
		return nil, errTooWide
	}
	in := inspection{allowance: 16*len(t.Bytes) + 4096}
	in.metadata(t, schemaMetadata)
	for _, field := range t.tables(schemaFields) {
		if err := in.field(field, 1); err != nil {
			return nil, fmt.Errorf("column %q: %w", field.vector(fieldName, 1), err)
		}
	}
	return in.ids, nil
}

var errTooWide = fmt.Errorf("%w: the limit on columns, nested ones included, is 100,000", weir.ErrTooLarge)

type inspection struct {
	arrays    int
	allowance int
	ids       []int64
}

func (in *inspection) spend(n int) {
	in.allowance -= n + 32
	if in.allowance < 0 {
		panic("its schema is far larger than the bytes that hold it")
	}
}

func (in *inspection) metadata(t table, slot int) {
	for _, pair := range t.tables(slot) {
		in.spend(len(pair.vector(pairKey, 1)) + len(pair.vector(pairValue, 1)))
	}
}

func (in *inspection) field(t table, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("%w: its type is nested more than %d deep", weir.ErrTooLarge, maxDepth)
	} else if in.arrays++; in.arrays > maxArrays {
		return errTooWide
	}
	in.spend(len(t.vector(fieldName, 1)))
	in.metadata(t, fieldMetadata)
	switch dt, _ := t.child(fieldType); t.byte(fieldKind) {
	case typeInt:
		if bits := dt.GetInt32Slot(slot(intBits), 0); bits > 64 { // as Polars writes
			return unsupported("int%d; cast it to decimal128", bits)
		}
	case typeDecimal:
		if bits := dt.GetInt32Slot(slot(decimalBits), 128); bits != 128 && bits != 256 {
			return unsupported("decimal%d; cast it to decimal128", bits)
		}
	case typeTimestamp:
		in.spend(len(dt.vector(timestampZone, 1)))
	case typeUnion:
		in.spend(len(dt.vector(unionCodes, 4)))
	}
	if encoding, ok := t.child(fieldDictionary); ok {
		in.ids = append(in.ids, encoding.int64(encodingID))
	}
	for _, child := range t.tables(fieldChildren) {
		if err := in.field(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// SchemaMessage returns the message that begins a stream.
func SchemaMessage(schema *arrow.Schema) ([]byte, error) {
	framed, _, err := writeSchema(schema)
	return framed, err
}

// writeSchema has the Arrow library write a schema's message.
func writeSchema(schema *arrow.Schema) (framed []byte, shapes []shape, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = unsupported("the schema cannot be written as Arrow IPC: %v", p)
		}
	}()
	if schema.NumFields() > maxArrays {
		return nil, nil, errTooWide
	}
	var out bytes.Buffer
	if err := ipc.NewWriter(&out, ipc.WithSchema(schema)).Close(); err != nil {
		return nil, nil, err
	}
	framed = bytes.TrimSuffix(out.Bytes(), endOfStream)
	ids, err := inspectSchema(schemaTable(framed))
	if err != nil {
		return nil, nil, err
	}
	return framed, shapesOf(schema, ids), nil
}

func schemaTable(framed []byte) table {
	t, _ := root(framed[prefixSize:]).child(messageHeader)
	return t
}
