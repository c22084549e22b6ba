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
	in, err := inspectSchema(t)
	if err != nil {
		return nil, nil, err
	}
	readable := t
	if len(in.smallDecimals) > 0 {
		// Tables may overlap, so that a changed width changes something else as well.
		readable = withStandIns(t, in.smallDecimals)
		if _, err := inspectSchema(readable); err != nil {
			return nil, nil, err
		}
	}
	b := flatbuffers.NewBuilder(len(t.Bytes) + 64)
	r, err := ipc.NewReader(bytes.NewReader(finishMessage(b, kindSchema, embed(b, readable), 0)))
	if err != nil {
		return nil, nil, corrupt("%v", err)
	}
	defer r.Release()
	schema = mendSchema(r.Schema(), t)
	return schema, shapesOf(schema, in.ids), nil
}

// inspectSchema visits all that the library will allocate for. Tables may be
// shared, so a few bytes can describe a huge schema: the walk stops once it has
// seen far more than was sent.
func inspectSchema(t table) (*inspection, error) {
	if t.int16(schemaEndianness) != 0 {
		return nil, unsupported("big-endian Arrow data")
	}
	if from, to := t.span(schemaFields, referenceSize); (to-from)/referenceSize > maxArrays {
		return nil, errTooWide
	}
	in := &inspection{allowance: 16*len(t.Bytes) + 4096}
	in.metadata(t, schemaMetadata)
	for _, field := range t.tables(schemaFields) {
		if err := in.field(field, 1); err != nil {
			return nil, fmt.Errorf("column %q: %w", field.vector(fieldName, 1), err)
		}
	}
	return in, nil
}

var errTooWide = fmt.Errorf("%w: the limit on columns, nested ones included, is 100,000", weir.ErrTooLarge)

type inspection struct {
	arrays        int
	allowance     int
	ids           []int64 // of dictionaries, depth first
	smallDecimals []table // the fields of decimal32 and decimal64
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
		switch bits := dt.GetInt32Slot(slot(decimalBits), 128); bits {
		case 32, 64:
			in.smallDecimals = append(in.smallDecimals, t)
		case 128, 256:
		default:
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
	meta := schema.Metadata()
	writable := arrow.NewSchemaWithEndian(standIns(schema.Fields()), &meta, schema.Endianness())
	if err := ipc.NewWriter(&out, ipc.WithSchema(writable)).Close(); err != nil {
		return nil, nil, err
	}
	framed = bytes.TrimSuffix(out.Bytes(), endOfStream)
	t := schemaTable(framed)
	in, err := inspectSchema(t)
	if err != nil {
		return nil, nil, err
	}
	for i, field := range t.tables(schemaFields) {
		amend(schema.Field(i).Type, field)
	}
	return framed, shapesOf(schema, in.ids), nil
}

func schemaTable(framed []byte) table {
	t, _ := root(framed[prefixSize:]).child(messageHeader)
	return t
}
