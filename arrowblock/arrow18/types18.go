package arrow18

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/endian"
	arrow15 "github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

func schemaTo18(schema *arrow15.Schema) (*arrow.Schema, error) {
	fields, err := fieldsTo18(schema.Fields())
	if err != nil {
		return nil, fmt.Errorf("column %w", err)
	}
	meta := arrow.NewMetadata(schema.Metadata().Keys(), schema.Metadata().Values())
	return arrow.NewSchemaWithEndian(fields, &meta, endian.Endianness(schema.Endianness())), nil
}

func fieldsTo18(fields []arrow15.Field) (converted []arrow.Field, err error) {
	converted = make([]arrow.Field, len(fields))
	for i, f := range fields {
		if converted[i], err = fieldTo18(f); err != nil {
			return nil, fmt.Errorf("%q: %w", f.Name, err)
		}
	}
	return converted, nil
}

func fieldTo18(f arrow15.Field) (arrow.Field, error) {
	var found []extension
	dt, err := typeTo18(f.Type, &found)
	if err != nil {
		return arrow.Field{}, err
	}
	meta, err := pairs{f.Metadata.Keys(), f.Metadata.Values()}.withExtension(found)
	if name, data, ok := meta.extension(); ok && err == nil {
		if registered := arrow.GetExtensionType(name); registered != nil {
			dt, err = extend(dt, registered, data)
			meta = meta.withoutExtension()
		}
	}
	return arrow.Field{Name: f.Name, Type: dt, Nullable: f.Nullable, Metadata: arrow.NewMetadata(meta.keys, meta.values)}, err
}

// extend makes an extension type of its storage. On the field of a dictionary, Arrow's format does not
// say whether the dictionary or its values are meant, so the values get it if it refuses the dictionary.
func extend(storage arrow.DataType, registered arrow.ExtensionType, data string) (arrow.DataType, error) {
	extended, err := registered.Deserialize(storage, data)
	if err == nil && !arrow.TypeEqual(extended.StorageType(), storage) {
		err = fmt.Errorf("the extension type %s is stored as %s, and not as %s", extended.ExtensionName(), extended.StorageType(), storage)
	}
	if dict, ok := storage.(*arrow.DictionaryType); ok && err != nil {
		values, err := extend(dict.ValueType, registered, data)
		return &arrow.DictionaryType{IndexType: dict.IndexType, ValueType: values, Ordered: dict.Ordered}, err
	}
	return extended, err
}

// typeTo18 gives the storage of extension types. It adds those to found that belong to dt's own field.
func typeTo18(dt arrow15.DataType, found *[]extension) (arrow.DataType, error) {
	switch dt := dt.(type) {
	case *layout.SmallDecimalType:
		if dt.BitWidth() == 32 {
			return &arrow.Decimal32Type{Precision: dt.Precision, Scale: dt.Scale}, nil
		}
		return &arrow.Decimal64Type{Precision: dt.Precision, Scale: dt.Scale}, nil
	case arrow15.ExtensionType:
		*found = append(*found, dt)
		return typeTo18(dt.StorageType(), found)
	case *arrow15.DictionaryType:
		index, indexErr := typeTo18(dt.IndexType, found)
		values, valuesErr := typeTo18(dt.ValueType, found)
		return &arrow.DictionaryType{IndexType: index, ValueType: values, Ordered: dt.Ordered}, errors.Join(indexErr, valuesErr)
	case arrow15.NestedType:
		return nestedTo18(dt)
	case *arrow15.FixedSizeBinaryType:
		return &arrow.FixedSizeBinaryType{ByteWidth: dt.ByteWidth}, nil
	case *arrow15.TimestampType:
		return &arrow.TimestampType{Unit: arrow.TimeUnit(dt.Unit), TimeZone: dt.TimeZone}, nil
	case *arrow15.Time32Type:
		return &arrow.Time32Type{Unit: arrow.TimeUnit(dt.Unit)}, nil
	case *arrow15.Time64Type:
		return &arrow.Time64Type{Unit: arrow.TimeUnit(dt.Unit)}, nil
	case *arrow15.DurationType:
		return &arrow.DurationType{Unit: arrow.TimeUnit(dt.Unit)}, nil
	case *arrow15.Decimal128Type:
		return &arrow.Decimal128Type{Precision: dt.Precision, Scale: dt.Scale}, nil
	case *arrow15.Decimal256Type:
		return &arrow.Decimal256Type{Precision: dt.Precision, Scale: dt.Scale}, nil
	}
	for _, plain := range plainTypes {
		if plain.v15.ID() == dt.ID() {
			return plain.v18, nil
		}
	}
	return nil, errNoSuchType(dt)
}

func nestedTo18(dt arrow15.NestedType) (arrow.DataType, error) {
	fields, err := fieldsTo18(dt.Fields())
	if err != nil {
		return nil, err
	}
	switch dt := dt.(type) {
	case *arrow15.StructType:
		return arrow.StructOf(fields...), nil
	case *arrow15.ListType:
		return arrow.ListOfField(fields[0]), nil
	case *arrow15.LargeListType:
		return arrow.LargeListOfField(fields[0]), nil
	case *arrow15.ListViewType:
		return arrow.ListViewOfField(fields[0]), nil
	case *arrow15.LargeListViewType:
		return arrow.LargeListViewOfField(fields[0]), nil
	case *arrow15.FixedSizeListType:
		return arrow.FixedSizeListOfField(dt.Len(), fields[0]), nil
	case *arrow15.MapType:
		entries := fields[0].Type.(*arrow.StructType)
		m := arrow.MapOfFields(entries.Field(0), entries.Field(1))
		m.KeysSorted = dt.KeysSorted
		return m, nil
	case *arrow15.SparseUnionType:
		return arrow.SparseUnionOf(fields, dt.TypeCodes()), nil
	case *arrow15.DenseUnionType:
		return arrow.DenseUnionOf(fields, dt.TypeCodes()), nil
	case *arrow15.RunEndEncodedType:
		// The type keeps no metadata for its values, so the name would be lost.
		if name, ok := fields[1].Metadata.GetValue(layout.ExtensionNameKey); ok {
			return nil, fmt.Errorf("%w: run-end encoded values of the extension type %s need it registered with v18", errors.ErrUnsupported, name)
		}
		runs := arrow.RunEndEncodedOf(fields[0].Type, fields[1].Type)
		runs.ValueNullable = dt.ValueNullable
		return runs, nil
	default:
		return nil, errNoSuchType(dt)
	}
}
