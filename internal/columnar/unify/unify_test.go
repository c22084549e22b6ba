package unify_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/unify"
	"github.com/weir/weir/internal/testkit"
)

var (
	ints                   = arrow.PrimitiveTypes
	text, largeText, views = arrow.BinaryTypes.String, arrow.BinaryTypes.LargeString, arrow.BinaryTypes.StringView
)

func dictionary(index, values arrow.DataType) arrow.DataType {
	return &arrow.DictionaryType{IndexType: index, ValueType: values}
}

func field(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

func schemaOf(fields ...arrow.Field) *arrow.Schema { return arrow.NewSchema(fields, nil) }

// cast returns the rows as a reader of the result would find them, which checks its buffers too.
func cast(rec arrow.Record, to *arrow.Schema, fill bool) ([]string, error) {
	caster, err := unify.NewCaster(rec.Schema(), to, fill)
	if err != nil {
		return nil, err
	}
	out, err := caster.Cast(rec)
	if err != nil {
		return nil, err
	}
	defer out.Release()
	var stream strings.Builder
	w := testkit.Must(arrowipc.NewStreamWriter(&stream, to))
	testkit.Must(0, errors.Join(w.Write(out), w.Close()))
	return testkit.Rows(testkit.Must(new(arrowipc.Decoder).Decode([]byte(stream.String())))), nil
}

func TestTypesThatDifferByWriterKeepTheirValuesThereAndBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, c := range [][3]arrow.DataType{ // two types, and their common one
		{text, largeText, largeText}, {views, text, text}, {largeText, views, largeText},
		{ints.Int8, ints.Int64, ints.Int64}, {ints.Uint8, ints.Int8, ints.Int16}, {ints.Uint64, ints.Int32, ints.Int64},
		{ints.Float32, ints.Float64, ints.Float64},
		{&arrow.Decimal128Type{Precision: 5}, &arrow.Decimal128Type{Precision: 20}, &arrow.Decimal128Type{Precision: 20}},
		{dictionary(ints.Int8, text), dictionary(ints.Uint32, text), dictionary(ints.Int64, text)},
		{dictionary(ints.Int8, text), views, text},
		{arrow.Null, arrow.ListOf(views), arrow.ListOf(views)},
		{arrow.ListOf(views), arrow.LargeListOf(text), arrow.LargeListOf(text)},
		{arrow.FixedSizeListOf(2, ints.Int8), arrow.FixedSizeListOf(2, ints.Int32), arrow.FixedSizeListOf(2, ints.Int32)},
		{arrow.StructOf(field("a", ints.Int8), field("b", text)), arrow.StructOf(field("a", ints.Int16), field("b", views)), arrow.StructOf(field("a", ints.Int16), field("b", text))},
	} {
		a, b := schemaOf(field("c", c[0])), schemaOf(field("c", c[1]))
		for _, pair := range [][2]*arrow.Schema{{a, b}, {b, a}} {
			common, err := unify.Common(pair[0], pair[1], false)
			if err != nil || !arrow.TypeEqual(common.Field(0).Type, c[2]) {
				t.Fatalf("%s and %s: got %v, %v", c[0], c[1], common, err)
			}
			rec := testkit.Random(testkit.Allocator(t), pair[0], 70, rng)
			slice := rec.NewSlice(3, 70)
			for _, to := range []*arrow.Schema{common, pair[1]} {
				if got, err := cast(slice, to, false); !slices.Equal(got, testkit.Rows(slice)) && to.Field(0).Type.ID() != arrow.NULL {
					t.Errorf("%s to %s: got %q, %v", pair[0].Field(0).Type, to.Field(0).Type, got, err)
				}
			}
			slice.Release()
			rec.Release()
		}
	}
}

func TestAValueIsConvertedExactlyOrRefusedByColumn(t *testing.T) {
	seconds, nanoseconds := arrow.FixedWidthTypes.Timestamp_s, arrow.FixedWidthTypes.Timestamp_ns
	cents, mills := &arrow.Decimal128Type{Precision: 5, Scale: 2}, &arrow.Decimal256Type{Precision: 50, Scale: 3}
	ordered := &arrow.DictionaryType{IndexType: ints.Int8, ValueType: text, Ordered: true}
	for _, c := range []struct {
		from, to    arrow.DataType
		value, want string
	}{
		{seconds, nanoseconds, `"1950-01-02 03:04:05"`, "[1950-01-02 03:04:05Z]"},
		{seconds, nanoseconds, `"9999-01-01 00:00:00"`, "cannot hold"},
		{nanoseconds, seconds, `"1950-01-02 03:04:05.5"`, "cannot hold"},
		{seconds, &arrow.TimestampType{Unit: arrow.Second, TimeZone: "+00:00"}, `0`, "[1970-01-01 00:00:00Z]"},
		{seconds, &arrow.TimestampType{Unit: arrow.Second}, `0`, "is timestamp[s, tz=UTC], not timestamp[s]"},
		{arrow.FixedWidthTypes.Time32s, arrow.FixedWidthTypes.Time64us, `"01:02:03"`, "[01:02:03.000000]"},
		{ints.Date32, ints.Date64, `"1949-01-31"`, "[1949-01-31]"},
		{ints.Int64, ints.Int8, `128`, "has the int64 value 128, which int8 cannot hold"},
		{ints.Int8, ints.Uint64, `-1`, "cannot hold"},
		{ints.Int16, ints.Uint8, `255`, "[255]"},
		{ints.Uint64, ints.Int64, `9223372036854775808`, "cannot hold"},
		{ints.Float64, ints.Float32, `0.1`, "cannot hold"},
		{ints.Int64, ints.Float64, `1`, "is int64, not float64"},
		{cents, mills, `"-1.25"`, "[-1.25]"},
		{mills, cents, `"-1.255"`, "cannot hold"},
		{mills, cents, `"1000"`, "cannot hold"},
		{text, ints.Int64, `null`, "[null]"},
		{text, ints.Int64, `"1"`, "is utf8, not int64"},
		{text, ordered, `"a"`, "is utf8, not dictionary"},
		{text, arrow.Null, `"a"`, "only nulls"},
		{arrow.FixedSizeListOf(2, ints.Int8), arrow.ListOf(ints.Int8), `[1,2]`, "[[1,2]]"},
		{arrow.ListOf(ints.Int8), arrow.FixedSizeListOf(2, ints.Int8), `[1]`, "other than 2 items"},
		{arrow.ListOf(ints.Int8), arrow.ListOfNonNullable(ints.Int8), `[null]`, "never null"},
		{arrow.MapOf(text, ints.Int8), arrow.MapOf(largeText, ints.Int64), `[{"key":"k","value":1}]`, "[[[k,1]]]"},
		{arrow.StructOf(field("a", ints.Int8), field("b", text)), arrow.StructOf(field("b", text), field("a", ints.Int8)), `{"a":1,"b":"x"}`, "[[x,1]]"},
	} {
		rec := testkit.FromJSON(memory.DefaultAllocator, schemaOf(field("c", c.from)), `[{"c":`+c.value+`}]`)
		rows, err := cast(rec, schemaOf(field("c", c.to)), false)
		if got := fmt.Sprint(rows); err == nil && got != c.want || err != nil && (!errors.Is(err, weir.ErrSchema) || !strings.Contains(err.Error(), `column "c" `) || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s from %s to %s: got %s, %v; want %s", c.value, c.from, c.to, got, err, c.want)
		}
	}
}

func TestColumnsGoByNameAndAreFilledOnlyIfAskedFor(t *testing.T) {
	required := arrow.Field{Name: "n", Type: ints.Int8}
	first, second := schemaOf(required, field("s", text)), schemaOf(field("s", text), field("new", ints.Int8))
	if _, err := unify.Common(first, second, false); !errors.Is(err, unify.ErrMissing) || !errors.Is(err, weir.ErrSchema) || !strings.Contains(err.Error(), `"new"`) {
		t.Errorf("got %v", err)
	}
	rec := testkit.FromJSON(memory.DefaultAllocator, second, `[{"s":"x","new":1}]`)
	if got, err := cast(rec, testkit.Must(unify.Common(first, second, true)), true); fmt.Sprint(got) != "[null|x|1]" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := cast(rec, schemaOf(append(second.Fields(), required)...), true); !strings.Contains(fmt.Sprint(err), `"n" has a null`) {
		t.Errorf("got %v", err)
	}
	for _, f := range testkit.EveryLayout.Fields() {
		got, err := cast(rec, schemaOf(append(second.Fields(), f)...), true)
		if unfillable := arrow.IsUnion(f.Type.ID()) || f.Type.ID() == arrow.RUN_END_ENCODED; (err != nil) != unfillable || err == nil && got[0] != "x|1|null" {
			t.Errorf("%s: got %v, %v", f.Type, got, err)
		}
	}
}

func TestMetadataIsKeptOnlyWhereItIsTrueOfAllRows(t *testing.T) {
	annotated := func(key, value string) arrow.Field {
		return arrow.Field{Name: "c", Type: text, Metadata: arrow.NewMetadata([]string{"unit", key}, []string{"kg", value})}
	}
	first, second := schemaOf(annotated("source", "a")), schemaOf(annotated("source", "b"))
	common := testkit.Must(unify.Common(first, second, false))
	if got := fmt.Sprint(common.Field(0).Metadata.Keys(), unify.Changes(first, common)); got != `[unit] [the metadata ["source"] was left out]` {
		t.Errorf("got %s", got)
	}
	lists := schemaOf(field("c", arrow.ListOfField(annotated("source", "a"))))
	if got := unify.Changes(lists, schemaOf(field("c", arrow.ListOf(text)))); fmt.Sprint(got) != `[the metadata ["source" "unit"] was left out]` {
		t.Errorf("in a list: got %s", got)
	}
	for _, key := range []string{"_PL_ENUM_VALUES2", "ARROW:extension:name"} {
		nested := func(value string) *arrow.Schema {
			return schemaOf(field("c", arrow.ListOfField(annotated(key, value))))
		}
		if _, err := unify.Common(nested("3;low"), nested("3;low4;peak"), false); !errors.Is(err, weir.ErrSchema) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestOnlyAPandasRangeThatLabelsRowsIsRemoved(t *testing.T) {
	frame := func(index string) *arrow.Schema {
		return arrow.NewSchema(nil, new(arrow.NewMetadata([]string{"pandas"}, []string{`{"columns":[],"index_columns":[` + index + `]}`})))
	}
	for index, removed := range map[string]bool{
		`{"kind":"range","name":null,"start":0,"stop":4,"step":1}`:       false,
		`{"kind":"range","name":"id","start":0,"stop":4,"step":1}`:       true,
		`{"kind":"range","name":null,"start":1001,"stop":1005,"step":1}`: true,
		`"id"`: false,
	} {
		want := frame(index)
		got, notice := unify.WithoutRowLabels(want)
		if removed {
			want = frame("")
		}
		if !got.Metadata().Equal(want.Metadata()) || (notice != "") != removed {
			t.Errorf("%s: got %v and %q", index, got.Metadata(), notice)
		}
	}
	if common := testkit.Must(unify.Common(frame(`{"kind":"range","stop":4}`), frame(`{"kind":"range","stop":9}`), false)); common.Metadata().Len() != 1 {
		t.Error("frames of two lengths lost their metadata")
	}
}
