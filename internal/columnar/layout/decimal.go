package layout

import (
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
)

// A SmallDecimalType is Arrow's decimal32 or decimal64. Arrow Go v15 lacks those, and an
// extension of int32 or int64 is the only way to give it a further type. It is never
// registered: package arrowipc reads and writes it as the Arrow type that it stands for.
//
// To the kernels it is a type of its own. [Storage] does not unwrap it, so that nothing takes
// its values for integers. It is an arrow.DecimalType, of the kind Fixed.
type SmallDecimalType struct {
	arrow.ExtensionBase
	Precision, Scale int32
}

// NewSmallDecimal returns decimal32 if bits is 32, and else decimal64.
func NewSmallDecimal(bits int, precision, scale int32) *SmallDecimalType {
	storage := arrow.PrimitiveTypes.Int64
	if bits == 32 {
		storage = arrow.PrimitiveTypes.Int32
	}
	return &SmallDecimalType{arrow.ExtensionBase{Storage: storage}, precision, scale}
}

// SmallDecimal reports whether a type is decimal32 or decimal64, or an extension of one. Its
// values are then signed integers of the width that [Of] returns, in units of 10^-scale.
func SmallDecimal(dt arrow.DataType) (precision, scale int32, ok bool) {
	if small, ok := Storage(dt).(*SmallDecimalType); ok {
		return small.Precision, small.Scale, true
	}
	return 0, 0, false
}

// GetPrecision returns how many digits a value may have.
func (t *SmallDecimalType) GetPrecision() int32 { return t.Precision }

// GetScale returns how many of those follow the point.
func (t *SmallDecimalType) GetScale() int32 { return t.Scale }

// BitWidth returns 32 or 64.
func (t *SmallDecimalType) BitWidth() int { return t.Storage.(arrow.FixedWidthDataType).BitWidth() }

// Bytes returns 4 or 8.
func (t *SmallDecimalType) Bytes() int { return t.BitWidth() / 8 }

// Name returns the name that later versions of Arrow use.
func (t *SmallDecimalType) Name() string { return fmt.Sprint("decimal", t.BitWidth()) }

func (t *SmallDecimalType) String() string {
	return fmt.Sprintf("%s(%d, %d)", t.Name(), t.Precision, t.Scale)
}

// Fingerprint differs for types that differ.
func (t *SmallDecimalType) Fingerprint() string { return t.ExtensionBase.Fingerprint() + t.String() }

// ExtensionName shows only where a program gives the type to v15's own writers.
func (t *SmallDecimalType) ExtensionName() string { return "weir." + t.Name() }

// Serialize returns the precision and the scale.
func (t *SmallDecimalType) Serialize() string { return fmt.Sprintf("%d,%d", t.Precision, t.Scale) }

// Deserialize is the reverse of Serialize.
func (t *SmallDecimalType) Deserialize(storage arrow.DataType, text string) (arrow.ExtensionType, error) {
	if !arrow.TypeEqual(storage, t.Storage) {
		return nil, fmt.Errorf("%s cannot be stored as %s", t.Name(), storage)
	}
	read := &SmallDecimalType{ExtensionBase: t.ExtensionBase}
	_, err := fmt.Sscanf(text, "%d,%d", &read.Precision, &read.Scale)
	return read, err
}

// ExtensionEquals compares width, precision and scale.
func (t *SmallDecimalType) ExtensionEquals(other arrow.ExtensionType) bool {
	o, ok := other.(*SmallDecimalType)
	return ok && t.Storage.ID() == o.Storage.ID() && t.Precision == o.Precision && t.Scale == o.Scale
}

// ArrayType returns [SmallDecimalArray].
func (*SmallDecimalType) ArrayType() reflect.Type { return reflect.TypeFor[SmallDecimalArray]() }

// A SmallDecimalArray is a column of a [SmallDecimalType].
type SmallDecimalArray struct{ array.ExtensionArrayBase }

// ValueStr spells a value with all its digits.
func (a *SmallDecimalArray) ValueStr(i int) string {
	if a.IsNull(i) {
		return array.NullValueStr
	}
	dt := a.DataType().(*SmallDecimalType)
	return SpellDecimal(big.NewInt(int64(Int(Bytes(a.Data(), 1), dt.Bytes(), a.Data().Offset()+i))), dt)
}

// GetOneForMarshal gives JSON the value, where the base would give it the digits without the point.
func (a *SmallDecimalArray) GetOneForMarshal(i int) any {
	if a.IsNull(i) {
		return nil
	}
	return a.ValueStr(i)
}

// MarshalJSON writes a list of strings, as Arrow does for its other decimals.
func (a *SmallDecimalArray) MarshalJSON() ([]byte, error) {
	values := make([]any, a.Len())
	for i := range values {
		values[i] = a.GetOneForMarshal(i)
	}
	return json.Marshal(values)
}

func (a *SmallDecimalArray) String() string {
	values := make([]string, a.Len())
	for i := range values {
		values[i] = a.ValueStr(i)
	}
	return fmt.Sprint(values)
}

// SpellDecimal writes a decimal of any width exactly.
func SpellDecimal(unscaled *big.Int, dt arrow.DataType) string {
	scale := int(dt.(arrow.DecimalType).GetScale())
	const mostDigits = 76
	if scale < 0 || scale > mostDigits {
		return fmt.Sprintf("%de%d", unscaled, -scale)
	}
	return new(big.Rat).SetFrac(unscaled, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
}
