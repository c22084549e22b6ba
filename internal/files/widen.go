package files

import (
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/ipc"

	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/columnar/unify"
)

// A wideFile is an Arrow file with room in its dictionaries. A file has one for
// each column, with the values of all batches, and its index type is written
// before anyone knows how many those are.
type wideFile struct {
	*arrowipc.FileWriter
	widen *unify.Caster
}

func newWideFile(w io.Writer, schema *arrow.Schema) (Writer, error) {
	wide := arrow.NewSchema(widenFields(schema.Fields()), new(schema.Metadata()))
	widen, err := unify.NewCaster(schema, wide, false)
	if err != nil {
		return nil, err
	}
	file, err := arrowipc.NewFileWriter(w, wide)
	return wideFile{file, widen}, err
}

func (f wideFile) Write(rec arrow.Record) error {
	wide, err := f.widen.Cast(rec)
	if err != nil {
		return err
	}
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
