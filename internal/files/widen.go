package files

import (
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/layout"
)

// A wideFile is an Arrow file with room in its dictionaries. A file has one for
// each column, with the values of all batches, and its index type is written
// before anyone knows how many those are.
type wideFile struct {
	*arrowipc.FileWriter
	schema *arrow.Schema
}

func newWideFile(w io.Writer, schema *arrow.Schema) (Writer, error) {
	meta := schema.Metadata()
	schema = arrow.NewSchema(widenFields(schema.Fields()), &meta)
	file, err := arrowipc.NewFileWriter(w, schema)
	return wideFile{file, schema}, err
}

func (f wideFile) Write(rec arrow.Record) error {
	wide := widenRecord(rec, f.schema)
	defer wide.Release()
	return f.FileWriter.Write(wide)
}

// widenFields gives every dictionary an index of at least 32 bits. An extension
// type is defined on its storage, which therefore stays.
func widenFields(fields []arrow.Field) []arrow.Field {
	fields = slices.Clone(fields)
	for i, f := range fields {
		if f.Metadata.FindKey(ipc.ExtensionTypeKeyName) < 0 {
			fields[i].Type = widenType(f.Type)
		}
	}
	return fields
}

func widenType(dt arrow.DataType) arrow.DataType {
	if dict, ok := dt.(*arrow.DictionaryType); ok {
		wide := &arrow.DictionaryType{IndexType: dict.IndexType, ValueType: widenType(dict.ValueType), Ordered: dict.Ordered}
		if dict.BitWidth() < 32 && arrow.IsUnsignedInteger(dict.IndexType.ID()) {
			wide.IndexType = arrow.PrimitiveTypes.Uint32
		} else if dict.BitWidth() < 32 {
			wide.IndexType = arrow.PrimitiveTypes.Int32
		}
		return wide
	}
	nested, ok := dt.(arrow.NestedType)
	if !ok || dt.ID() == arrow.EXTENSION {
		return dt
	}
	fields := widenFields(nested.Fields())
	if slices.EqualFunc(fields, nested.Fields(), arrow.Field.Equal) {
		return dt
	}
	return layout.WithFields(dt, fields)
}

// widenRecord converts rec to a schema from widenFields. The caller releases the result.
func widenRecord(rec arrow.Record, schema *arrow.Schema) arrow.Record {
	columns := make([]arrow.Array, rec.NumCols())
	for i, column := range rec.Columns() {
		data := widenData(column.Data(), schema.Field(i).Type)
		columns[i] = array.MakeFromData(data)
		data.Release()
		defer columns[i].Release()
	}
	return array.NewRecord(schema, columns, rec.NumRows())
}

func widenData(d arrow.ArrayData, dt arrow.DataType) arrow.ArrayData {
	if arrow.TypeEqual(d.DataType(), dt) {
		d.Retain() // a dictionary that stays the same object is not read again
		return d
	}
	if wide, ok := dt.(*arrow.DictionaryType); ok {
		return widenDictionary(d, wide)
	}
	children := make([]arrow.ArrayData, len(d.Children()))
	for i, childType := range layout.Children(dt) {
		children[i] = widenData(d.Children()[i], childType)
		defer children[i].Release()
	}
	return array.NewData(dt, d.Len(), d.Buffers(), children, d.NullN(), d.Offset())
}

func widenDictionary(d arrow.ArrayData, wide *arrow.DictionaryType) arrow.ArrayData {
	narrow, width := d.DataType().(*arrow.DictionaryType), wide.BitWidth()/8
	from, to, mask := layout.Bytes(d, 1), make([]byte, (d.Offset()+d.Len())*width), layout.IndexMask(narrow)
	for pos := d.Offset(); pos < d.Offset()+d.Len(); pos++ {
		layout.PutInt(to, width, pos, layout.Int(from, narrow.BitWidth()/8, pos)&mask)
	}
	data := array.NewData(wide, d.Len(), []*memory.Buffer{d.Buffers()[0], memory.NewBufferBytes(to)}, nil, d.NullN(), d.Offset())
	if values := layout.Values(d); values != nil {
		values = widenData(values, wide.ValueType)
		defer values.Release()
		data.SetDictionary(values)
	}
	return data
}
