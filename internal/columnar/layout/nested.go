package layout

import "github.com/apache/arrow/go/v15/arrow"

// WithFields returns a nested type like dt, which is no extension, with other fields in place of its own.
func WithFields(dt arrow.DataType, fields []arrow.Field) arrow.DataType {
	switch dt := dt.(type) {
	case *arrow.StructType:
		return arrow.StructOf(fields...)
	case *arrow.ListType:
		return arrow.ListOfField(fields[0])
	case *arrow.LargeListType:
		return arrow.LargeListOfField(fields[0])
	case *arrow.ListViewType:
		return arrow.ListViewOfField(fields[0])
	case *arrow.LargeListViewType:
		return arrow.LargeListViewOfField(fields[0])
	case *arrow.FixedSizeListType:
		return arrow.FixedSizeListOfField(dt.Len(), fields[0])
	case *arrow.MapType:
		return MapOf(fields[0].Type.(*arrow.StructType), dt.KeysSorted)
	case arrow.UnionType:
		return arrow.UnionOf(dt.Mode(), fields, dt.TypeCodes())
	default:
		return RunsOf(fields[0].Type, fields[1])
	}
}

// MapOf returns the type of a map, given its entries.
func MapOf(entries *arrow.StructType, sorted bool) *arrow.MapType {
	key, item := entries.Field(0), entries.Field(1)
	m := arrow.MapOfWithMetadata(key.Type, key.Metadata, item.Type, item.Metadata)
	m.KeysSorted = sorted
	m.SetItemNullable(item.Nullable)
	return m
}

// RunsOf returns a run-end encoded type. That keeps no metadata for the field of its values, so
// an extension that is named there becomes a type.
func RunsOf(ends arrow.DataType, values arrow.Field) *arrow.RunEndEncodedType {
	name, extended := values.Metadata.GetValue(ExtensionNameKey)
	if extended && values.Type.ID() != arrow.DICTIONARY { // v15 cannot write an extension of a dictionary
		data, _ := values.Metadata.GetValue(ExtensionDataKey)
		values.Type = &unregistered{arrow.ExtensionBase{Storage: values.Type}, name, data}
	}
	runs := arrow.RunEndEncodedOf(ends, values.Type)
	runs.ValueNullable = values.Nullable
	return runs
}
