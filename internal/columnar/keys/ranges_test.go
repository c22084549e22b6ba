package keys_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/keys"
	"github.com/weir/weir/internal/testkit"
)

var text, numbers, fixed = arrow.BinaryTypes, arrow.PrimitiveTypes, arrow.FixedWidthTypes

// reduced runs over a slice of values, in which "-" is a null.
func reduced(reduce keys.Reducer, dt arrow.DataType, values string) string {
	b := array.NewBuilder(memory.DefaultAllocator, dt)
	for value := range strings.FieldsSeq("- " + values) {
		if value == "-" {
			value = array.NullValueStr
		}
		testkit.Must(0, b.AppendValueFromString(value))
	}
	whole := b.NewArray()
	words := make([]uint64, whole.Len()-1)
	reduce(words, array.NewSlice(whole, 1, int64(whole.Len())).Data())
	return fmt.Sprint(words)
}

func TestEachBoundBeginsARange(t *testing.T) {
	// The values are a null, one below, at and between the bounds, and one at and above the last.
	for _, c := range []struct {
		bounds, values string
		types          []arrow.DataType
	}{
		{"-5 100", "- -6 -5 0 100 127", []arrow.DataType{numbers.Int8, numbers.Int64, arrow.RunEndEncodedOf(numbers.Int16, numbers.Int32)}},
		{"5 9223372036854775808", "- 0 5 6 9223372036854775808 18446744073709551615", []arrow.DataType{numbers.Uint64}},
		{"0 0.7", "- -1 -0 0.5 0.7 NaN", []arrow.DataType{numbers.Float32, numbers.Float64}},
		{"-1.255 2", "- -1.26 -1.25 0 2 2.01", []arrow.DataType{&arrow.Decimal128Type{Precision: 9, Scale: 2}, &arrow.Decimal256Type{Precision: 9, Scale: 2}}},
		{"b ma", "- Z b m ma é", []arrow.DataType{text.String, text.StringView, &arrow.DictionaryType{IndexType: numbers.Int8, ValueType: text.String}}},
		{"1969-12-30T12:00 2026-01-01T01:00:00+01:00", "- 1969-12-30 1969-12-31 2025-12-31 2026-01-01 2200-01-01", []arrow.DataType{fixed.Date32, fixed.Date64, fixed.Timestamp_s, fixed.Timestamp_ns}},
	} {
		for _, dt := range c.types {
			if got := reduced(testkit.Must(keys.Ranges(dt, strings.Fields(c.bounds))), dt, c.values); got != "[0 0 1 1 2 2]" {
				t.Errorf("%s as %s with the bounds %s: %s", c.values, dt, c.bounds, got)
			}
		}
	}
}

func TestBadBoundsAreExplained(t *testing.T) {
	for bounds, want := range map[string]string{"1 x": `"x" is not a whole number`, "10 9": `"9" follows "10"`, "1 1": "must ascend"} {
		if _, err := keys.Ranges(numbers.Int64, strings.Fields(bounds)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", bounds, err)
		}
	}
	if _, err := keys.Ranges(arrow.ListOf(numbers.Int64), nil); err == nil {
		t.Error("lists were given ranges")
	}
}

func TestBucketsAreDealtInTurnAlsoBefore1970(t *testing.T) {
	if got := reduced(testkit.Must(keys.Buckets(numbers.Int64, time.Second, 3)), numbers.Int64, "-1001 -1000 -1 0 999 1000 3000 -"); got != "[1 2 2 0 0 1 0 0]" {
		t.Error(got)
	}
	if _, err := keys.Buckets(fixed.Date32, time.Hour, 3); err == nil {
		t.Error("days were cut into hours")
	}
}
