package csvfile_test

import (
	"encoding/csv"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/files/csvfile"
	"github.com/weir/weir/internal/testkit"
)

func write(t *testing.T, writing *csvfile.Writing, rec arrow.Record) string {
	t.Helper()
	var out strings.Builder
	w := testkit.Must(writing.NewWriter(&out, rec.Schema()))
	testkit.Check(t, w.Write(rec))
	testkit.Check(t, w.Close())
	return out.String()
}

func oneColumn(name string, dt arrow.DataType, values string) arrow.Record {
	a, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(values), array.WithUseNumber())
	schema := arrow.NewSchema([]arrow.Field{{Name: name, Type: dt, Nullable: true}}, nil)
	return array.NewRecord(schema, []arrow.Array{testkit.Must(a, err)}, -1)
}

func TestEachTypeIsSpelledExactly(t *testing.T) {
	float := arrow.PrimitiveTypes.Float64
	for _, c := range []struct {
		dt           arrow.DataType
		values, want string
	}{
		{float, `[1, -0.1, 1234567, 1e300, "NaN", "-Inf", null]`, `1.0 -0.1 1234567.0 1e+300 NaN -inf ""`},
		{arrow.PrimitiveTypes.Float32, `[0.1]`, `0.1`},
		{arrow.FixedWidthTypes.Float16, `[-1.5, 0]`, `-1.5 0.0`},
		{arrow.PrimitiveTypes.Uint64, `["18446744073709551615"]`, `18446744073709551615`},
		{&arrow.Decimal128Type{Precision: 38, Scale: 2}, `["-0.05", "12345678901234567890.25"]`, `-0.05 12345678901234567890.25`},
		{&arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "+09:00"}, `[-1]`, `1969-12-31T23:59:59.999999999Z`},
		{&arrow.TimestampType{Unit: arrow.Second}, `[253402300799]`, `9999-12-31T23:59:59`},
		{arrow.FixedWidthTypes.Date64, `["1949-01-31"]`, `1949-01-31`},
		{arrow.FixedWidthTypes.Time32ms, `[1500]`, `00:00:01.5`},
		{arrow.FixedWidthTypes.Duration_ms, `[-1500]`, `-1500`},
		{arrow.FixedWidthTypes.MonthInterval, `[{"months": 3}]`, `3`},
		{arrow.FixedWidthTypes.DayTimeInterval, `[{"days": 1, "milliseconds": 2}]`, `"{""days"":1,""milliseconds"":2}"`},
		{arrow.BinaryTypes.Binary, `["AP8=", ""]`, `0x00ff 0x`},
		{arrow.ListOf(float), `[[1, "NaN", null], []]`, `"[1.0,""NaN"",null]" []`},
		{arrow.MapOf(arrow.BinaryTypes.String, float), `[[{"key": "a\"", "value": 2}]]`, `"[{""key"":""a\"""",""value"":2.0}]"`},
	} {
		if got := strings.Join(strings.Fields(write(t, new(csvfile.Writing), oneColumn("c", c.dt, c.values))), " "); got != "c "+c.want {
			t.Errorf("%s: got %s; want %s", c.dt, got, c.want)
		}
	}
}

func TestASliceOfAnyLayoutIsSpelledLikeItsCopy(t *testing.T) {
	rec := testkit.Random(memory.DefaultAllocator, testkit.EveryLayout, 100, rand.New(rand.NewPCG(1, 2)))
	got := write(t, new(csvfile.Writing), rec.NewSlice(7, 100))
	if want := write(t, new(csvfile.Writing), gather.Copy(rec, gather.Span(7, 100), memory.DefaultAllocator)); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
	if rows := testkit.Must(csv.NewReader(strings.NewReader(got)).ReadAll()); len(rows) != 94 {
		t.Errorf("got %d lines", len(rows))
	}
}

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	words := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}
	for _, dt := range []arrow.DataType{arrow.BinaryTypes.String, arrow.BinaryTypes.StringView, words} {
		rec := oneColumn("=head", dt, `["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "-5", "-", "a=b", ""]`)
		for raw, want := range map[bool][]string{
			false: {"'=head", "'=1+1", "'+A1", "'-2+3", "'@SUM(A1)", "'\t=1", "-5", "-", "a=b", ""},
			true:  {"=head", "=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "-5", "-", "a=b", ""},
		} {
			writing := &csvfile.Writing{Raw: raw}
			if got := slices.Concat(testkit.Must(csv.NewReader(strings.NewReader(write(t, writing, rec))).ReadAll())...); !slices.Equal(got, want) {
				t.Errorf("%s: got %q; want %q", dt, got, want)
			}
			if notices := strings.Join(writing.Notices(), "\n"); strings.Contains(notices, ": 6; pass --raw-csv") == raw || !strings.Contains(notices, "like nulls: 1") {
				t.Errorf("%s, raw %v: the notices are %q", dt, raw, notices)
			}
		}
	}
}
