package arrow18

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	arrow15 "github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

func schemaTo15(schema *arrow.Schema) (*arrow15.Schema, error) {
	if !schema.IsNativeEndian() {
		return nil, fmt.Errorf("%w: the data is %s-endian, and this machine is not", errors.ErrUnsupported, schema.Endianness())
	}
	fields, err := fieldsTo15(schema.Fields())
	if err != nil {
		return nil, fmt.Errorf("column %w", err)
	}
	meta := arrow15.NewMetadata(schema.Metadata().Keys(), schema.Metadata().Values())
	return arrow15.NewSchema(fields, &meta), nil
}

func fieldsTo15(fields []arrow.Field) (converted []arrow15.Field, err error) {
	converted = make([]arrow15.Field, len(fields))
	for i, f := range fields {
		if converted[i], err = fieldTo15(f); err != nil {
			return nil, fmt.Errorf("%q: %w", f.Name, err)
		}
	}
	return converted, nil
}

// fieldTo15 gives the field that a reader on another node will decode, so that local and remote blocks agree.
func fieldTo15(f arrow.Field) (arrow15.Field, error) {
	var found []extension
	dt, err := typeTo15(f.Type, &found)
	if err != nil {
		return arrow15.Field{}, err
	}
	meta, err := pairs{f.Metadata.Keys(), f.Metadata.Values()}.withExtension(found)
	if name, data, ok := meta.extension(); ok && err == nil {
		if registered := arrow15.GetExtensionType(name); registered != nil {
			dt, err = registered.Deserialize(dt, data)
			meta = meta.withoutExtension()
		}
	}
	return arrow15.Field{Name: f.Name, Type: dt, Nullable: f.Nullable, Metadata: arrow15.NewMetadata(meta.keys, meta.values)}, err
}

// typeTo15 gives the storage of extension types. It adds those to found that belong to dt's own field.
func typeTo15(dt arrow.DataType, found *[]extension) (arrow15.DataType, error) {
	switch dt := dt.(type) {
	case arrow.ExtensionType:
		*found = append(*found, dt)
		return typeTo15(dt.StorageType(), found)
	case *arrow.DictionaryType:
		index, indexErr := typeTo15(dt.IndexType, found)
		values, valuesErr := typeTo15(dt.ValueType, found)
		return &arrow15.DictionaryType{IndexType: index, ValueType: values, Ordered: dt.Ordered}, errors.Join(indexErr, valuesErr)
	case arrow.NestedType:
		return nestedTo15(dt)
	case *arrow.FixedSizeBinaryType:
		return &arrow15.FixedSizeBinaryType{ByteWidth: dt.ByteWidth}, nil
	case *arrow.TimestampType:
		return &arrow15.TimestampType{Unit: arrow15.TimeUnit(dt.Unit), TimeZone: dt.TimeZone}, nil
	case *arrow.Time32Type:
		return &arrow15.Time32Type{Unit: arrow15.TimeUnit(dt.Unit)}, nil
	case *arrow.Time64Type:
		return &arrow15.Time64Type{Unit: arrow15.TimeUnit(dt.Unit)}, nil
	case *arrow.DurationType:
		return &arrow15.DurationType{Unit: arrow15.TimeUnit(dt.Unit)}, nil
	case *arrow.Decimal32Type:
		return layout.NewSmallDecimal(32, dt.Precision, dt.Scale), nil
	case *arrow.Decimal64Type:
		return layout.NewSmallDecimal(64, dt.Precision, dt.Scale), nil
	case *arrow.Decimal128Type:
		return &arrow15.Decimal128Type{Precision: dt.Precision, Scale: dt.Scale}, nil
	case *arrow.Decimal256Type:
		return &arrow15.Decimal256Type{Precision: dt.Precision, Scale: dt.Scale}, nil
	}
	for _, plain := range plainTypes {
		if plain.v18.ID() == dt.ID() {
			return plain.v15, nil
		}
	}
	return nil, errNoSuchType(dt)
}

func nestedTo15(dt arrow.NestedType) (arrow15.DataType, error) {
	fields, err := fieldsTo15(dt.Fields())
	if err != nil {
		return nil, err
	}
	switch dt := dt.(type) {
	case *arrow.StructType:
		return arrow15.StructOf(fields...), nil
	case *arrow.ListType:
		return arrow15.ListOfField(fields[0]), nil
	case *arrow.LargeListType:
		return arrow15.LargeListOfField(fields[0]), nil
	case *arrow.ListViewType:
		return arrow15.ListViewOfField(fields[0]), nil
	case *arrow.LargeListViewType:
		return arrow15.LargeListViewOfField(fields[0]), nil
	case *arrow.FixedSizeListType:
		return arrow15.FixedSizeListOfField(dt.Len(), fields[0]), nil
	case *arrow.MapType:
		return layout.MapOf(fields[0].Type.(*arrow15.StructType), dt.KeysSorted), nil
	case *arrow.SparseUnionType:
		return arrow15.SparseUnionOf(fields, dt.TypeCodes()), nil
	case *arrow.DenseUnionType:
		return arrow15.DenseUnionOf(fields, dt.TypeCodes()), nil
	case *arrow.RunEndEncodedType:
		return layout.RunsOf(fields[0].Type, fields[1]), nil
	default:
		return nil, errNoSuchType(dt)
	}
}
