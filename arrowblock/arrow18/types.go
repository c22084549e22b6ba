package arrow18

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	arrow15 "github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

// plainTypes pairs the types that have no parameters.
var plainTypes = []struct {
	v18 arrow.DataType
	v15 arrow15.DataType
}{
	{arrow.Null, arrow15.Null},
	{arrow.FixedWidthTypes.Boolean, arrow15.FixedWidthTypes.Boolean},
	{arrow.PrimitiveTypes.Int8, arrow15.PrimitiveTypes.Int8},
	{arrow.PrimitiveTypes.Int16, arrow15.PrimitiveTypes.Int16},
	{arrow.PrimitiveTypes.Int32, arrow15.PrimitiveTypes.Int32},
	{arrow.PrimitiveTypes.Int64, arrow15.PrimitiveTypes.Int64},
	{arrow.PrimitiveTypes.Uint8, arrow15.PrimitiveTypes.Uint8},
	{arrow.PrimitiveTypes.Uint16, arrow15.PrimitiveTypes.Uint16},
	{arrow.PrimitiveTypes.Uint32, arrow15.PrimitiveTypes.Uint32},
	{arrow.PrimitiveTypes.Uint64, arrow15.PrimitiveTypes.Uint64},
	{arrow.FixedWidthTypes.Float16, arrow15.FixedWidthTypes.Float16},
	{arrow.PrimitiveTypes.Float32, arrow15.PrimitiveTypes.Float32},
	{arrow.PrimitiveTypes.Float64, arrow15.PrimitiveTypes.Float64},
	{arrow.FixedWidthTypes.Date32, arrow15.FixedWidthTypes.Date32},
	{arrow.FixedWidthTypes.Date64, arrow15.FixedWidthTypes.Date64},
	{arrow.FixedWidthTypes.MonthInterval, arrow15.FixedWidthTypes.MonthInterval},
	{arrow.FixedWidthTypes.DayTimeInterval, arrow15.FixedWidthTypes.DayTimeInterval},
	{arrow.FixedWidthTypes.MonthDayNanoInterval, arrow15.FixedWidthTypes.MonthDayNanoInterval},
	{arrow.BinaryTypes.String, arrow15.BinaryTypes.String},
	{arrow.BinaryTypes.Binary, arrow15.BinaryTypes.Binary},
	{arrow.BinaryTypes.LargeString, arrow15.BinaryTypes.LargeString},
	{arrow.BinaryTypes.LargeBinary, arrow15.BinaryTypes.LargeBinary},
	{arrow.BinaryTypes.StringView, arrow15.BinaryTypes.StringView},
	{arrow.BinaryTypes.BinaryView, arrow15.BinaryTypes.BinaryView},
}

func errNoSuchType(dt fmt.Stringer) error {
	return fmt.Errorf("%w: the type %s cannot be converted", errors.ErrUnsupported, dt)
}

// pairs is the metadata of a field, in either version.
type pairs struct{ keys, values []string }

func (p pairs) value(key string) (value string, ok bool) {
	if i := slices.Index(p.keys, key); i >= 0 {
		return p.values[i], true
	}
	return "", false
}

// extension returns the extension type that the pairs name.
func (p pairs) extension() (name, data string, ok bool) {
	name, ok = p.value(layout.ExtensionNameKey)
	data, _ = p.value(layout.ExtensionDataKey)
	return name, data, ok
}

// withoutExtension returns a copy that names no extension type.
func (p pairs) withoutExtension() (rest pairs) {
	for i, key := range p.keys {
		if key != layout.ExtensionNameKey && key != layout.ExtensionDataKey {
			rest.keys, rest.values = append(rest.keys, key), append(rest.values, p.values[i])
		}
	}
	return rest
}

// An extension is an extension type of either version.
type extension interface {
	ExtensionName() string
	Serialize() string
}

// withExtension returns a copy that names the extension type found in a field's type, if any.
func (p pairs) withExtension(found []extension) (pairs, error) {
	switch len(found) {
	case 0:
		return p, nil
	case 1:
		p = p.withoutExtension()
		p.keys = append(p.keys, layout.ExtensionNameKey, layout.ExtensionDataKey)
		p.values = append(p.values, found[0].ExtensionName(), found[0].Serialize())
		return p, nil
	default:
		return p, fmt.Errorf("%w: the extension type %s holds another, %s, and Arrow's format gives a field only one",
			errors.ErrUnsupported, found[0].ExtensionName(), found[1].ExtensionName())
	}
}
