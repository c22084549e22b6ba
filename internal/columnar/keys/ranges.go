package keys

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/layout"
)

// Ranges reduces a value to the number of bounds that are no greater. That is 0 for
// a null, and all of them for NaN.
func Ranges(dt arrow.DataType, bounds []string) (Reducer, error) {
	plain, err := plainRanges(layout.Plain(dt), bounds)
	return encoded(dt, 0, plain), err
}

// MayAscend returns an error if bounds cannot ascend in a column of any type.
func MayAscend(bounds []string) error {
	_, asText := parseAll(bounds, "", func(text string) (string, error) { return text, nil }, strings.Compare)
	_, asNumbers := parseAll(bounds, "", func(text string) (*big.Float, error) {
		number, _, err := big.ParseFloat(text, 0, 512, big.ToNearestEven)
		return number, err
	}, (*big.Float).Cmp)
	_, asTimes := parseAll(bounds, "", func(text string) (int64, error) { return parseTime(text, time.Microsecond) }, cmp.Compare)
	_, asNanos := parseAll(bounds, "", func(text string) (int64, error) { return parseTime(text, time.Nanosecond) }, cmp.Compare)
	if asNumbers == nil || asTimes == nil || asNanos == nil {
		return nil
	}
	return asText
}

func plainRanges(dt arrow.DataType, texts []string) (Reducer, error) {
	switch dt := dt.(type) {
	case *arrow.TimestampType, *arrow.Date32Type, *arrow.Date64Type:
		parse := func(text string) (int64, error) { return parseTime(text, unitOf(dt)) }
		bounds, err := parseAll(texts, "a time like 2026-01-31 or 2026-01-31T12:00:00Z", parse, cmp.Compare)
		return func(words []uint64, d arrow.ArrayData) {
			for i, t := range layout.Times(d) {
				words[i] = rank(bounds, t)
			}
		}, err
	case arrow.DecimalType:
		return decimalRanges(dt, texts)
	case arrow.BinaryDataType, *arrow.FixedSizeBinaryType:
		bounds, err := parseAll(texts, "", func(text string) (string, error) { return text, nil }, strings.Compare)
		kind, width := layout.Of(dt)
		return func(words []uint64, d arrow.ArrayData) {
			validity := layout.Validity(d)
			for i := range words {
				if pos := d.Offset() + i; !layout.IsNull(validity, pos) {
					value := layout.Value(d, kind, width, pos)
					words[i] = uint64(sort.Search(len(bounds), func(b int) bool { return bounds[b] > string(value) }))
				}
			}
		}, err
	}
	// The word of a number's hash is the number itself.
	switch id := dt.ID(); {
	case arrow.IsSignedInteger(id):
		parse := func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }
		return numberRanges(dt, texts, "a whole number", parse, func(w uint64) int64 { return int64(w) })
	case arrow.IsUnsignedInteger(id):
		parse := func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 64) }
		return numberRanges(dt, texts, "a whole number from 0", parse, func(w uint64) uint64 { return w })
	case arrow.IsFloating(id) || id == arrow.FLOAT16:
		parse := func(text string) (float64, error) { return parseFloat(text, id) }
		return numberRanges(dt, texts, "a number", parse, math.Float64frombits)
	default:
		return nil, fmt.Errorf("its type, %s, has no ranges", dt)
	}
}

// parseAll reads ascending bounds. Its error says that a bad one is not of that kind.
func parseAll[T any](texts []string, kind string, parse func(string) (T, error), compare func(a, b T) int) (bounds []T, err error) {
	bounds = make([]T, len(texts))
	for i, text := range texts {
		if bounds[i], err = parse(text); err != nil {
			return nil, fmt.Errorf("the bound %q is not %s", text, kind)
		} else if i > 0 && compare(bounds[i-1], bounds[i]) >= 0 {
			return nil, fmt.Errorf("bounds must ascend, and %q follows %q", text, texts[i-1])
		}
	}
	return bounds, nil
}

// rank counts the bounds that are not above value, which for NaN is all of them.
func rank[T int64 | uint64 | float64](bounds []T, value T) uint64 {
	low, high := 0, len(bounds)
	for low < high {
		if middle := (low + high) / 2; bounds[middle] > value {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return uint64(low)
}

func numberRanges[T int64 | uint64 | float64](dt arrow.DataType, texts []string, kind string, parse func(string) (T, error), value func(uint64) T) (Reducer, error) {
	bounds, err := parseAll(texts, kind, parse, cmp.Compare)
	widen := plainHash(dt)
	return func(words []uint64, d arrow.ArrayData) {
		widen(words, d)
		for i, word := range words {
			words[i] = rank(bounds, value(word))
		}
	}, err
}

// parseFloat rounds as the column does, so that 0.7 is not below the bound 0.7.
func parseFloat(text string, id arrow.Type) (float64, error) {
	bits := 32
	if id == arrow.FLOAT64 {
		bits = 64
	}
	f, err := strconv.ParseFloat(text, bits)
	if math.IsNaN(f) {
		err = strconv.ErrSyntax
	}
	return f, err
}

func decimalRanges(dt arrow.DecimalType, texts []string) (Reducer, error) {
	scale, _ := new(big.Rat).SetString(fmt.Sprint("1e", dt.GetScale()))
	bounds, err := parseAll(texts, "a number", func(text string) (*big.Int, error) {
		if bound, ok := new(big.Rat).SetString(text); ok && scale != nil {
			return ceiling(bound.Mul(bound, scale)), nil
		}
		return nil, strconv.ErrSyntax
	}, (*big.Int).Cmp)
	return func(words []uint64, d arrow.ArrayData) {
		for i := range words {
			at, equal := slices.BinarySearchFunc(bounds, unscaled(d, i), (*big.Int).Cmp)
			words[i] = uint64(at)
			if equal {
				words[i]++
			}
		}
	}, err
}

func ceiling(r *big.Rat) *big.Int {
	n := new(big.Int).Neg(r.Num())
	return n.Neg(n.Div(n, r.Denom()))
}

// parseTime returns the first count of units that is not before a time. A time with
// no zone is in UTC, and a whole number is already a count.
func parseTime(text string, unit time.Duration) (int64, error) {
	for _, form := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(form, strings.Replace(text, " ", "T", 1)); err == nil {
			nanos := new(big.Int).Mul(big.NewInt(t.Unix()), big.NewInt(int64(time.Second)))
			nanos.Add(nanos, big.NewInt(int64(t.Nanosecond())))
			text = ceiling(new(big.Rat).SetFrac(nanos, big.NewInt(int64(unit)))).String()
		}
	}
	return strconv.ParseInt(text, 10, 64)
}
