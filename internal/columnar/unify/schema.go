// Package unify takes together tables that differ only as their writers do: in the order of
// columns, the width of numbers and offsets, the unit of times, or how text is laid out.
//
// [Common] finds a schema for two of them, and a [Caster] converts rows to a schema. No value
// changes on the way: one that the new type cannot hold is an error.
package unify

import (
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/columnar/layout"
)

// Common returns a schema for the rows of both want and got, with the columns in the order of want.
// With fill, a column or a struct's field that only one has is taken too, and may be null.
// An error is a weir.ErrSchema that names the column, and speaks of got.
func Common(want, got *arrow.Schema, fill bool) (*arrow.Schema, error) {
	fields, err := commonFields(want.Fields(), got.Fields(), "", fill)
	return arrow.NewSchema(fields, new(commonMetadata(want.Metadata(), got.Metadata()))), err
}

func mismatch(format string, args ...any) error {
	return fmt.Errorf("%w: %s", weir.ErrSchema, fmt.Sprintf(format, args...))
}

// pair returns for each field of want its index in got, or -1. Fields that share a name go by
// their order. extra is the fields that only got has.
func pair(want, got []arrow.Field) (indices []int, extra []arrow.Field) {
	free := make(map[string][]int, len(got))
	for i, f := range got {
		free[f.Name] = append(free[f.Name], i)
	}
	for _, f := range want {
		index := -1
		if same := free[f.Name]; len(same) > 0 {
			index, free[f.Name] = same[0], same[1:]
		}
		indices = append(indices, index)
	}
	for i, f := range got {
		if slices.Contains(free[f.Name], i) {
			extra = append(extra, f)
		}
	}
	return indices, extra
}

// ErrMissing is a weir.ErrSchema that filling with nulls would mend.
var ErrMissing = fmt.Errorf("%w", weir.ErrSchema)

func commonFields(want, got []arrow.Field, parent string, fill bool) ([]arrow.Field, error) {
	indices, extra := pair(want, got)
	if len(extra) > 0 && !fill {
		return nil, fmt.Errorf("%w: column %q is not expected", ErrMissing, parent+extra[0].Name)
	}
	var fields []arrow.Field
	for i, f := range want {
		var err error
		switch {
		case indices[i] >= 0:
			f, err = commonField(f, got[indices[i]], parent+f.Name, fill)
		case fill:
			f.Nullable = true
		default:
			err = fmt.Errorf("%w: column %q is missing", ErrMissing, parent+f.Name)
		}
		if err != nil {
			return nil, err
		}
		fields = append(fields, f)
	}
	for _, f := range extra {
		f.Nullable = true
		fields = append(fields, f)
	}
	return fields, nil
}

func commonField(want, got arrow.Field, path string, fill bool) (f arrow.Field, err error) {
	f = arrow.Field{Name: want.Name, Nullable: want.Nullable || got.Nullable}
	switch {
	case got.Type.ID() == arrow.NULL:
		f.Type, f.Metadata, f.Nullable = want.Type, want.Metadata, true
	case want.Type.ID() == arrow.NULL:
		f.Type, f.Metadata, f.Nullable = got.Type, got.Metadata, true
	default:
		if err = layout.SameAnnotations(got, want, path); err == nil {
			f.Metadata = commonMetadata(want.Metadata, got.Metadata)
			f.Type, err = commonType(want.Type, got.Type, path, fill)
		}
	}
	return f, err
}

func commonType(want, got arrow.DataType, path string, fill bool) (arrow.DataType, error) {
	wantNested, _ := want.(arrow.NestedType)
	gotNested, _ := got.(arrow.NestedType)
	switch {
	case want.ID() == arrow.STRUCT && got.ID() == arrow.STRUCT:
		fields, err := commonFields(wantNested.Fields(), gotNested.Fields(), path+".", fill)
		return arrow.StructOf(fields...), err
	case commonList(want, got) != nil:
		item, err := commonField(wantNested.Fields()[0], gotNested.Fields()[0], path+"[]", fill)
		if err != nil {
			return nil, err
		}
		return layout.WithFields(commonList(want, got), []arrow.Field{item}), nil
	case arrow.TypeEqual(want, got):
		return want, nil
	case sameChoices(want, got):
		fields, err := commonFields(wantNested.Fields(), gotNested.Fields(), path+".", false)
		if err != nil {
			return nil, err
		}
		return layout.WithFields(want, fields), nil
	}
	if dt := commonEncoded(want, got, path); dt != nil {
		return dt, nil
	}
	return nil, mismatch("column %q is %s, not %s", path, got, want)
}

// commonList returns the one of two types whose sort of list holds both, or nil.
func commonList(a, b arrow.DataType) arrow.DataType {
	ranks := []arrow.Type{arrow.FIXED_SIZE_LIST, arrow.LIST, arrow.LARGE_LIST}
	rankA, rankB := slices.Index(ranks, a.ID()), slices.Index(ranks, b.ID())
	switch {
	case a.ID() == arrow.MAP && b.ID() == arrow.MAP:
		if a.(*arrow.MapType).KeysSorted {
			return b
		}
		return a
	case rankA < 0 || rankB < 0, rankA == 0 && rankB == 0 && a.(*arrow.FixedSizeListType).Len() != b.(*arrow.FixedSizeListType).Len():
		return nil
	case rankB > rankA:
		return b
	default:
		return a
	}
}

// sameChoices reports whether two nested types differ at most in the types inside them.
func sameChoices(a, b arrow.DataType) bool {
	nestedA, ok := a.(arrow.NestedType)
	if !ok || a.ID() != b.ID() || a.ID() == arrow.EXTENSION || nestedA.NumFields() != b.(arrow.NestedType).NumFields() {
		return false
	}
	sameName := func(f, g arrow.Field) bool { return f.Name == g.Name }
	fields := nestedA.Fields()
	return slices.EqualFunc(fields, b.(arrow.NestedType).Fields(), sameName) && arrow.TypeEqual(layout.WithFields(a, fields), layout.WithFields(b, fields))
}

// commonEncoded is commonScalar for types that may be dictionaries. An order among categories
// is part of their meaning, so both must have one or neither.
func commonEncoded(a, b arrow.DataType, path string) arrow.DataType {
	dictA, _ := a.(*arrow.DictionaryType)
	dictB, _ := b.(*arrow.DictionaryType)
	switch {
	case dictA != nil && dictB != nil:
		values, err := commonType(dictA.ValueType, dictB.ValueType, path, false)
		if err != nil || dictA.Ordered != dictB.Ordered {
			return nil
		}
		return &arrow.DictionaryType{IndexType: commonScalar(dictA.IndexType, dictB.IndexType), ValueType: values, Ordered: dictA.Ordered}
	case dictA != nil && !dictA.Ordered:
		return commonScalar(dictA.ValueType, b)
	case dictB != nil && !dictB.Ordered:
		return commonScalar(a, dictB.ValueType)
	default:
		return commonScalar(a, b)
	}
}

// Changes says what becomes of a table's types and metadata in a schema that it is cast to.
func Changes(from, to *arrow.Schema) (changes []string) {
	indices, _ := pair(to.Fields(), from.Fields())
	dropped := append(droppedKeys(from.Metadata(), to.Metadata()), droppedInFields(from.Fields(), to.Fields())...)
	for i, index := range indices {
		if index < 0 {
			continue
		}
		was, is := from.Field(index), to.Field(i)
		if was.Type.ID() != arrow.NULL && outline(was.Type) != outline(is.Type) {
			changes = append(changes, fmt.Sprintf("column %q was converted from %s to %s", was.Name, outline(was.Type), outline(is.Type)))
		}
	}
	if slices.Sort(dropped); len(dropped) > 0 {
		changes = append(changes, fmt.Sprintf("the metadata %q was left out", slices.Compact(dropped)))
	}
	return changes
}

// outline spells a type without what no user needs to hear of: what may be null, and the names of items.
func outline(dt arrow.DataType) string {
	nested, ok := dt.(arrow.NestedType)
	if !ok {
		return dt.String()
	}
	var parts []string
	for _, f := range nested.Fields() {
		if dt.ID() == arrow.STRUCT {
			parts = append(parts, f.Name+":"+outline(f.Type))
		} else {
			parts = append(parts, outline(f.Type))
		}
	}
	return dt.Name() + fmt.Sprint(parts)
}
