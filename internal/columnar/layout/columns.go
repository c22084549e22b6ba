package layout

import (
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
)

// SameColumns returns nil if two schemas have the same columns, metadata aside.
// Otherwise it returns a weir.ErrSchema that names the first difference.
func SameColumns(got, want *arrow.Schema) error {
	for i := range min(got.NumFields(), want.NumFields()) {
		g, w := got.Field(i), want.Field(i)
		if g.Name != w.Name || g.Nullable != w.Nullable || !arrow.TypeEqual(g.Type, w.Type) {
			return fmt.Errorf("%w: column %d is %s, not %s", weir.ErrSchema, i+1, describe(g), describe(w))
		}
	}
	if got.NumFields() != want.NumFields() {
		return fmt.Errorf("%w: there are %d, not %d", weir.ErrSchema, got.NumFields(), want.NumFields())
	}
	return nil
}

// typeKeys are the keys of a field's metadata that say what its values mean. Polars reads a value
// that is not among an Enum's categories as null.
var typeKeys = []struct{ key, meaning string }{
	{ExtensionNameKey, "another extension type"}, {ExtensionDataKey, "another extension type"},
	{"_PL_ENUM_VALUES", "other Enum categories"}, {"_PL_ENUM_VALUES2", "other Enum categories"},
	{ParquetTypeKey, "another Parquet type"},
}

// ParquetTypeKey names a Parquet type that Arrow lacks, in the metadata of a field that was read from one.
const ParquetTypeKey = "PARQUET:logical_type"

// SameAnnotations returns nil if two fields have the same metadata where that is part of a type,
// as do the fields inside them if their types are equal. Otherwise it returns a weir.ErrSchema.
func SameAnnotations(got, want arrow.Field, column string) error {
	for _, t := range typeKeys {
		g, _ := got.Metadata.GetValue(t.key)
		if w, _ := want.Metadata.GetValue(t.key); g != w {
			return fmt.Errorf("%w: column %q has %s (%.60q, not %.60q)", weir.ErrSchema, column, t.meaning, g, w)
		}
	}
	if nested, ok := got.Type.(arrow.NestedType); ok && arrow.TypeEqual(got.Type, want.Type) {
		wanted := want.Type.(arrow.NestedType).Fields()
		for i, field := range nested.Fields() {
			if err := SameAnnotations(field, wanted[i], column); err != nil {
				return err
			}
		}
	}
	return nil
}

func describe(f arrow.Field) string {
	if f.Nullable {
		return fmt.Sprintf("%q (%s)", f.Name, f.Type)
	}
	return fmt.Sprintf("%q (%s, never null)", f.Name, f.Type)
}

// Column finds the one column with a name. Its error lists the choices.
func Column(schema *arrow.Schema, name string) (int, error) {
	switch found := schema.FieldIndices(name); len(found) {
	case 1:
		return found[0], nil
	case 0:
		var names []string
		for _, f := range schema.Fields() {
			names = append(names, f.Name)
		}
		const shown = 30
		if len(names) > shown {
			return 0, fmt.Errorf("no column is named %q; there are %q and %d more", name, names[:shown], len(names)-shown)
		}
		return 0, fmt.Errorf("no column is named %q; choose from %q", name, names)
	default:
		return 0, fmt.Errorf("%d columns are named %q; rename all but one", len(found), name)
	}
}

// Flat reports whether no column is nested, a view or a dictionary.
func Flat(schema *arrow.Schema) bool {
	for i := range schema.NumFields() {
		if kind, _ := Of(schema.Field(i).Type); kind != Bool && kind != Fixed && kind != Binary {
			return false
		}
	}
	return true
}

// Recyclable reports whether the memory of a released block may be used again. That is
// so if every value is read by copy: Go programs keep the strings that point into one.
func Recyclable(schema *arrow.Schema) bool {
	for i := range schema.NumFields() {
		if !ReadByCopy(schema.Field(i).Type) {
			return false
		}
	}
	return true
}

// ReadByCopy reports whether the values of a type are numbers, which point into no buffer.
func ReadByCopy(dt arrow.DataType) bool {
	kind, _ := Of(dt)
	return (kind == Bool || kind == Fixed) && dt.ID() != arrow.FIXED_SIZE_BINARY && !IsExtension(dt)
}
