package unify

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

// families lists the types that differ only in layout or width. Each holds the values of those before it.
var families = [][]arrow.Type{
	{arrow.STRING_VIEW, arrow.STRING, arrow.LARGE_STRING},
	{arrow.BINARY_VIEW, arrow.BINARY, arrow.LARGE_BINARY},
	{arrow.FLOAT32, arrow.FLOAT64},
	{arrow.DATE32, arrow.DATE64},
}

// commonScalar returns the type for the values of two that are not nested, or nil. A few values
// may not fit it: times too far off for its finer unit, and the largest of uint64 beside signed integers.
func commonScalar(a, b arrow.DataType) arrow.DataType {
	if arrow.TypeEqual(a, b) {
		return a
	}
	for _, family := range families {
		if rankA, rankB := slices.Index(family, a.ID()), slices.Index(family, b.ID()); min(rankA, rankB) >= 0 {
			return either(rankB > rankA, b, a)
		}
	}
	decimalA, _ := a.(arrow.DecimalType)
	decimalB, _ := b.(arrow.DecimalType)
	switch {
	case arrow.IsInteger(a.ID()) && arrow.IsInteger(b.ID()):
		return commonInteger(a, b)
	case decimalA != nil && decimalB != nil:
		return commonDecimal(decimalA, decimalB)
	case measures(a) != "" && measures(a) == measures(b):
		return either(unitOf(b) < unitOf(a), b, a)
	default:
		return nil
	}
}

func either(first bool, a, b arrow.DataType) arrow.DataType {
	if first {
		return a
	}
	return b
}

func widthOf(dt arrow.DataType) int {
	_, width := layout.Of(dt)
	return width
}

func commonInteger(a, b arrow.DataType) arrow.DataType {
	if arrow.IsUnsignedInteger(a.ID()) == arrow.IsUnsignedInteger(b.ID()) {
		return either(widthOf(b) > widthOf(a), b, a)
	} else if arrow.IsUnsignedInteger(a.ID()) {
		a, b = b, a
	}
	switch max(widthOf(a), 2*widthOf(b)) {
	case 2:
		return arrow.PrimitiveTypes.Int16
	case 4:
		return arrow.PrimitiveTypes.Int32
	default:
		return arrow.PrimitiveTypes.Int64
	}
}

func commonDecimal(a, b arrow.DecimalType) arrow.DataType {
	scale := max(a.GetScale(), b.GetScale())
	switch precision := scale + max(a.GetPrecision()-a.GetScale(), b.GetPrecision()-b.GetScale()); {
	case precision <= 38:
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}
	case precision <= 76:
		return &arrow.Decimal256Type{Precision: precision, Scale: scale}
	default:
		return nil
	}
}

// measures says what a type with a unit of time counts, and is empty for any other.
func measures(dt arrow.DataType) string {
	switch dt := dt.(type) {
	case *arrow.TimestampType:
		if slices.Contains([]string{"Etc/UTC", "+00:00", "Z", "utc"}, dt.TimeZone) {
			return "time in UTC"
		}
		return "time in " + dt.TimeZone
	case *arrow.Time32Type, *arrow.Time64Type:
		return "time of day"
	case *arrow.DurationType:
		return "duration"
	default:
		return ""
	}
}

// unitOf returns what 1 stands for in a type of times. It is the same for all integers.
func unitOf(dt arrow.DataType) time.Duration {
	switch dt := dt.(type) {
	case arrow.TemporalWithUnit:
		return dt.TimeUnit().Multiplier()
	case *arrow.Date32Type:
		return 24 * time.Hour
	case *arrow.Date64Type:
		return time.Millisecond
	default:
		return 1
	}
}

// A conversion writes one value of a fixed width as another type, and reports whether it is still the same.
type conversion func(dst, value []byte) bool

func conversionOf(from, to arrow.DataType) conversion {
	decimal, _ := to.(arrow.DecimalType)
	switch {
	case arrow.TypeEqual(from, to):
		return func(dst, value []byte) bool { return copy(dst, value) == len(value) }
	case decimal != nil:
		return rescale(from.(arrow.DecimalType), decimal)
	case to.ID() == arrow.FLOAT64:
		return func(dst, value []byte) bool {
			binary.LittleEndian.PutUint64(dst, math.Float64bits(float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))))
			return true
		}
	case to.ID() == arrow.FLOAT32:
		return func(dst, value []byte) bool {
			v := math.Float64frombits(binary.LittleEndian.Uint64(value))
			binary.LittleEndian.PutUint32(dst, math.Float32bits(float32(v)))
			return float64(float32(v)) == v || math.IsNaN(v)
		}
	default:
		return recount(from, to)
	}
}

// recount converts integers, and counts of a unit of time.
func recount(from, to arrow.DataType) conversion {
	times, per := max(1, int(unitOf(from)/unitOf(to))), max(1, int(unitOf(to)/unitOf(from)))
	// reader returns false for a uint64 that is too large for any other type.
	reader := func(dt arrow.DataType) func([]byte) (int, bool) {
		width, unsigned := widthOf(dt), arrow.IsUnsignedInteger(dt.ID())
		return func(b []byte) (int, bool) {
			v := layout.Int(b, width, 0)
			if unsigned && width < 8 {
				v &= 1<<(8*width) - 1
			}
			return v, !unsigned || v >= 0
		}
	}
	read, readBack := reader(from), reader(to)
	return func(dst, value []byte) bool {
		v, ok := read(value)
		layout.PutInt(dst, len(dst), 0, v/per*times)
		written, fits := readBack(dst)
		return ok && fits && v%per == 0 && written == v/per*times && written/times == v/per
	}
}

func rescale(from, to arrow.DecimalType) conversion {
	power := func(base, n int32) *big.Int {
		return new(big.Int).Exp(big.NewInt(int64(base)), big.NewInt(int64(max(n, 0))), nil)
	}
	times, per := power(10, to.GetScale()-from.GetScale()), power(10, from.GetScale()-to.GetScale())
	limit, fromRange, toRange := power(10, to.GetPrecision()), power(256, int32(widthOf(from))), power(256, int32(widthOf(to)))
	return func(dst, value []byte) bool {
		// Arrow has two's complement with the low byte first, and package big has neither.
		digits := slices.Clone(value)
		slices.Reverse(digits)
		v, rest := new(big.Int).SetBytes(digits), new(big.Int)
		if int8(digits[0]) < 0 {
			v.Sub(v, fromRange)
		}
		v.QuoRem(v.Mul(v, times), per, rest)
		fits := rest.Sign() == 0 && v.CmpAbs(limit) < 0
		slices.Reverse(v.Mod(v, toRange).FillBytes(dst))
		return fits
	}
}
