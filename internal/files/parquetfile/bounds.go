package parquetfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/apache/arrow/go/v15/arrow/float16"
	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/internal/columnar/layout"
)

// longestBound keeps long values out of the footer.
const longestBound = 4096

// bounds returns the least and the greatest of some values, in the order of their type, or nil.
// Engines skip row groups by these.
func bounds(leaf *element, v *values) (least, greatest []byte) {
	if v.n == 0 || leaf.is(deprecated.Interval) { // which has no order
		return nil, nil
	}
	integer, _ := leaf.logical().(*format.IntType)
	switch physical, unsigned := leaf.Physical.V, integer != nil && !integer.IsSigned; {
	case physical == format.Int32 && unsigned:
		return numberBounds[uint32](v)
	case physical == format.Int64 && unsigned:
		return numberBounds[uint64](v)
	case physical == format.Int32:
		return numberBounds[int32](v)
	case physical == format.Int64:
		return numberBounds[int64](v)
	case physical == format.Float:
		return numberBounds[float32](v)
	case physical == format.Double:
		return numberBounds[float64](v)
	}
	compare, skip := bytes.Compare, func([]byte) bool { return false }
	switch leaf.logical().(type) {
	case *format.DecimalType: // signed, with the high byte first
		compare = func(a, b []byte) int { return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b)) }
	case *format.Float16Type:
		half := func(b []byte) float64 { return layout.WidenHalf(float16.FromBits(binary.LittleEndian.Uint16(b))) }
		compare, skip = func(a, b []byte) int { return cmp.Compare(half(a), half(b)) }, func(b []byte) bool { return math.IsNaN(half(b)) }
	}
	found := false
	for i := range v.n {
		switch value := v.at(i); {
		case skip(value):
		case !found:
			least, greatest, found = value, value, true
		case compare(value, least) < 0:
			least = value
		case compare(value, greatest) > 0:
			greatest = value
		}
	}
	if !found || max(len(least), len(greatest)) > longestBound {
		return nil, nil
	}
	return append([]byte{}, least...), append([]byte{}, greatest...) // an empty one must not be nil
}

// numberBounds passes over NaN. As the format asks, a float's zero is negative at the low end.
func numberBounds[T int32 | int64 | uint32 | uint64 | float32 | float64](v *values) (least, greatest []byte) {
	numbers := layout.Cast[T](v.data)
	for len(numbers) > 0 && math.IsNaN(float64(numbers[0])) {
		numbers = numbers[1:]
	}
	if len(numbers) == 0 {
		return nil, nil
	}
	low, high := numbers[0], numbers[0]
	for _, number := range numbers {
		if number < low {
			low = number
		}
		if number > high {
			high = number
		}
	}
	var zero T
	if low == zero {
		low = -zero
	}
	if high == zero {
		high = zero
	}
	return unsafecast.Slice[byte]([]T{low}), unsafecast.Slice[byte]([]T{high})
}
