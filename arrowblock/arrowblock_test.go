package arrowblock_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"go.uber.org/goleak"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var everyType = arrowblock.Series([]arrowblock.Column{
	{"on", arrowblock.Boolean}, {"small", arrowblock.Int32}, {"big", arrowblock.Int64},
	{"float", arrowblock.Float}, {"double", arrowblock.Double}, {"text", arrowblock.Text},
	{"blob", arrowblock.Blob}, {"date", arrowblock.Date}, {"stamp", arrowblock.Timestamp},
}...)

func builder(t *testing.T, schema *arrow.Schema, options arrowblock.BuilderConfig) *arrowblock.Builder {
	t.Helper()
	options.Allocator = testkit.Allocator(t)
	b := testkit.Must(arrowblock.NewBuilder(schema, options))
	t.Cleanup(b.Release)
	return b
}

func TestRowsOfEveryTypeSurviveSlicingAndEncoding(t *testing.T) {
	b := builder(t, everyType, arrowblock.BuilderConfig{})
	before1970 := time.Date(1969, 12, 30, 23, 30, 0, 0, time.FixedZone("west", -3600))
	testkit.Check(t, b.Append(0, false, 0, 0, 0, 0, "", []byte{}, 0, 0))
	testkit.Check(t, b.Append(time.UnixMilli(1500), true, int32(-7), int64(math.MaxInt64), float32(1.5), 2.25, "é", []byte("ab"), before1970, before1970))
	testkit.Check(t, b.Append(2500, nil, nil, nil, nil, nil, nil, nil, nil, nil))
	whole := b.Build()
	defer whole.Release()
	slice := whole.Slice(1, 3)
	defer slice.Release()

	block := testkit.Must(arrowblock.Decode(testkit.Must(slice.Encode())))
	defer block.Release()
	want := []string{
		"1970-01-01 00:00:01.5Z|true|-7|9223372036854775807|1.5|2.25|é|YWI=|1969-12-30|1969-12-31 00:30:00Z",
		"1970-01-01 00:00:02.5Z" + strings.Repeat("|null", 9),
	}
	if got := testkit.Rows(block.Record()); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	if got := slice.Times(); !slices.Equal(got, []int64{1500, 2500}) {
		t.Errorf("times are %v", got)
	}
}

func TestABadRowNamesItsColumnAndAddsNothing(t *testing.T) {
	b := builder(t, everyType, arrowblock.BuilderConfig{})
	for column, value := range []any{nil, 1, math.MaxInt32 + 1, 1.5, "1", true, "\xff", "text", 1.5, time.Unix(1<<60, 0)} {
		row := make([]any, 10)
		row[0], row[column] = 0, value
		if err := b.Append(row...); err == nil || !strings.Contains(err.Error(), everyType.Field(column).Name) {
			t.Errorf("%v in column %d: got %v", value, column, err)
		}
	}
	if b.Append(0) == nil {
		t.Error("a short row was accepted")
	}
	block := b.Build()
	defer block.Release()
	if block.Len() != 0 {
		t.Errorf("%d rows were added", block.Len())
	}
}

func TestABuilderFillsByRowsOrBytes(t *testing.T) {
	schema := arrowblock.Series(arrowblock.Column{Name: "note", Type: arrowblock.Text})
	for length, want := range map[int]int{0: 50, 88: 10, 5000: 1} {
		b := builder(t, schema, arrowblock.BuilderConfig{MaxRows: 50, MaxBytes: 1000})
		for range 2 {
			for !b.Full() {
				testkit.Check(t, b.Append(0, strings.Repeat("x", length)))
			}
			if b.Len() != want {
				t.Errorf("strings of %d bytes fill it at %d rows, want %d", length, b.Len(), want)
			}
			b.Build().Release()
		}
	}
}

func TestTheTimeColumn(t *testing.T) {
	fields := []arrow.Field{{Name: "n", Type: arrowblock.Int64}, {Name: "t", Type: arrowblock.Timestamp}}
	named := arrow.NewMetadata([]string{arrowblock.TimeKey}, []string{"n"})
	for want, schema := range map[int]*arrow.Schema{
		0: arrow.NewSchema(fields, &named), 1: arrow.NewSchema(fields, nil), -1: arrow.NewSchema(fields[:1], nil),
	} {
		if got := arrowblock.TimeColumn(schema); got != want {
			t.Errorf("got %d, want %d, for %s", got, want, schema)
		}
	}
}

func TestDecodeRefusesWhatIsNotArrow(t *testing.T) {
	for _, content := range []string{"", "time,value\n1,2\n", "\xff\xff\xff\xff\xff\xff\xff\x7f"} {
		if _, err := arrowblock.Decode([]byte(content)); !errors.Is(err, weir.ErrCorrupt) {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func column(a arrow.Array) arrowblock.Block {
	schema := arrow.NewSchema([]arrow.Field{{Name: "k", Type: a.DataType(), Nullable: true}}, nil)
	return arrowblock.New(array.NewRecord(schema, []arrow.Array{a}, -1))
}

func hashes(b arrowblock.Block, seed uint64) []uint64 {
	return testkit.Must(arrowblock.NewHasher(b.Schema(), []string{"k"}, seed)).Hash(b)
}

func TestEqualValuesHashAlikeInAnyLayout(t *testing.T) {
	text, numbers := arrow.BinaryTypes, arrow.PrimitiveTypes
	for values, types := range map[string][]arrow.DataType{
		`[9, -3, null, 0, 100]`: {numbers.Int8, numbers.Int16, numbers.Int32, numbers.Int64},
		`[9, 200, null, 0]`:     {numbers.Uint8, numbers.Uint32, numbers.Int64},
		`[9, 0.5, null, -2]`:    {numbers.Float32, numbers.Float64},
		`["x", "", null, "longer than twelve bytes"]`: {
			text.String, text.LargeString, text.StringView, &arrow.DictionaryType{IndexType: numbers.Int8, ValueType: text.String},
		},
		`["2000-01-01", "1960-05-06", null, "2020-02-03"]`: {
			arrow.FixedWidthTypes.Timestamp_s, arrow.FixedWidthTypes.Timestamp_ns, arrow.FixedWidthTypes.Date32,
		},
	} {
		var want []uint64
		for _, dt := range types {
			a, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(values))
			testkit.Check(t, err)
			if want == nil {
				want = hashes(column(a), 0)[1:]
			}
			if got := hashes(column(a).Slice(1, a.Len()), 0); !slices.Equal(got, want) {
				t.Errorf("%s as %s hashes to %x, want %x", values, dt, got, want)
			}
		}
		if distinct := slices.Compact(slices.Sorted(slices.Values(want))); len(distinct) != len(want) {
			t.Errorf("values of %s collide: %x", values, want)
		}
	}
}

func TestZerosAndNaNsEachHashAlike(t *testing.T) {
	b := array.NewFloat64Builder(memory.DefaultAllocator)
	b.AppendValues([]float64{0, math.Copysign(0, -1), math.NaN(), math.Float64frombits(0xFFF8000000000BAD)}, nil)
	if h := hashes(column(b.NewArray()), 0); h[0] != h[1] || h[2] != h[3] || h[0] == h[2] {
		t.Errorf("hashes are %x", h)
	}
}

func TestRoundKeysSpreadEvenlyAndSeedsAreIndependent(t *testing.T) {
	b := array.NewInt64Builder(memory.DefaultAllocator)
	for i := range int64(32000) {
		b.Append(i * 1000)
	}
	block := column(b.NewArray())
	first, second := hashes(block, 8), hashes(block, 4)
	counts := make([]int, 32)
	for i := range first {
		counts[4*arrowblock.Partition(first[i], 8)+arrowblock.Partition(second[i], 4)]++
	}
	if slices.Min(counts) < 880 || slices.Max(counts) > 1120 {
		t.Errorf("1,000 each expected: %v", counts)
	}
}

func TestBadKeysAreRefusedByName(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "tags", Type: arrow.ListOf(arrowblock.Text)}}, nil)
	for _, name := range []string{"tags", "tag"} {
		if _, err := arrowblock.NewHasher(schema, []string{name}, 0); !strings.Contains(fmt.Sprint(err), `"tags"`) {
			t.Errorf("key %q: got %v", name, err)
		}
	}
}
