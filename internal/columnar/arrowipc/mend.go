package arrowipc

import (
	"bytes"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

// This file makes up for what the Arrow library's conversion of schemas lacks.
//
// It knows neither decimal32 nor decimal64, so they pass through it as decimal256 and get their
// width back afterwards. Decimal128 would not do: as the default, its width takes no place in a
// table that could be overwritten. It also drops the metadata of the fields of maps and runs, and
// takes all values of runs for nullable.

const standInBits = 256

// smallDecimalBits returns 32 or 64 for a field of such a decimal, and else 0.
func smallDecimalBits(field table) int {
	if field.byte(fieldKind) != typeDecimal {
		return 0
	}
	dt, _ := field.child(fieldType)
	if bits := dt.GetInt32Slot(slot(decimalBits), 128); bits == 32 || bits == 64 {
		return int(bits)
	}
	return 0
}

func setDecimalBits(field table, bits int) {
	dt, _ := field.child(fieldType)
	dt.MutateInt32Slot(slot(decimalBits), int32(bits))
}

// withStandIns returns a copy of an inspected schema table that the library can read.
func withStandIns(schema table, smallDecimals []table) table {
	schema.Bytes = bytes.Clone(schema.Bytes)
	for _, field := range smallDecimals {
		field.Bytes = schema.Bytes
		setDecimalBits(field, standInBits)
	}
	return schema
}

// mendSchema puts back what the library did not take from a schema's table.
func mendSchema(schema *arrow.Schema, t table) *arrow.Schema {
	fields, meta := schema.Fields(), schema.Metadata()
	for i, field := range t.tables(schemaFields) {
		fields[i].Type = mendType(fields[i].Type, field)
	}
	return arrow.NewSchema(fields, &meta)
}

func mendType(dt arrow.DataType, field table) arrow.DataType {
	switch dt := dt.(type) {
	case *arrow.Decimal256Type:
		if bits := smallDecimalBits(field); bits != 0 {
			return layout.NewSmallDecimal(bits, dt.Precision, dt.Scale)
		}
	case *arrow.DictionaryType:
		return &arrow.DictionaryType{IndexType: dt.IndexType, ValueType: mendType(dt.ValueType, field), Ordered: dt.Ordered}
	case arrow.ExtensionType:
		return withStorage(dt, mendType(dt.StorageType(), field))
	case arrow.NestedType:
		fields := slices.Clone(dt.Fields())
		for i, child := range field.tables(fieldChildren) {
			fields[i].Type = mendType(fields[i].Type, child)
			fields[i].Metadata = metadataOf(child, fields[i].Type)
			fields[i].Nullable = child.byte(fieldNullable) != 0
		}
		return layout.WithFields(dt, fields)
	}
	return dt
}

// metadataOf returns a field's metadata, without the keys that its type has taken in.
func metadataOf(field table, dt arrow.DataType) arrow.Metadata {
	var keys, values []string
	for _, pair := range field.tables(fieldMetadata) {
		key := string(pair.vector(pairKey, 1))
		if !layout.IsExtension(dt) || key != layout.ExtensionNameKey && key != layout.ExtensionDataKey {
			keys, values = append(keys, key), append(values, string(pair.vector(pairValue, 1)))
		}
	}
	return arrow.NewMetadata(keys, values)
}

// withStorage returns an extension type over another storage type. It panics if the type refuses.
func withStorage(dt arrow.ExtensionType, storage arrow.DataType) arrow.DataType {
	if arrow.TypeEqual(storage, dt.StorageType()) {
		return dt
	}
	changed, err := dt.Deserialize(storage, dt.Serialize())
	if err != nil {
		panic(err)
	}
	return changed
}

// standIn returns a type that the library can write. Afterwards, [amend] corrects what it wrote.
func standIn(dt arrow.DataType) arrow.DataType {
	switch dt := dt.(type) {
	case *layout.SmallDecimalType:
		return &arrow.Decimal256Type{Precision: dt.Precision, Scale: dt.Scale}
	case *arrow.DictionaryType:
		return &arrow.DictionaryType{IndexType: dt.IndexType, ValueType: standIn(dt.ValueType), Ordered: dt.Ordered}
	case arrow.ExtensionType:
		return withStorage(dt, standIn(dt.StorageType()))
	case arrow.NestedType:
		return layout.WithFields(dt, standIns(dt.Fields()))
	default:
		return dt
	}
}

func standIns(fields []arrow.Field) []arrow.Field {
	fields = slices.Clone(fields)
	for i := range fields {
		fields[i].Type = standIn(fields[i].Type)
	}
	return fields
}

// amend makes the table that was written for a type's stand-in describe the type itself.
func amend(dt arrow.DataType, field table) {
	switch dt := layout.Storage(dt).(type) {
	case *layout.SmallDecimalType:
		setDecimalBits(field, dt.BitWidth())
	case *arrow.DictionaryType:
		amend(dt.ValueType, field)
	case arrow.NestedType:
		children := field.tables(fieldChildren)
		for i, child := range dt.Fields() {
			amend(child.Type, children[i])
			if !child.Nullable {
				children[i].MutateBoolSlot(slot(fieldNullable), false)
			}
		}
	}
}
