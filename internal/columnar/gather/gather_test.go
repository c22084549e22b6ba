package gather_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/testkit"
)

func TestGatherAgreesWithPickingRowsOneByOne(t *testing.T) {
	mem := testkit.Allocator(t)
	buffer, schema := gather.New(testkit.EveryLayout, mem), testkit.EveryLayout
	defer func() { buffer.Free() }()
	for seed := range uint64(600) {
		rng := rand.New(rand.NewPCG(seed, 0))
		if seed >= 150 && seed%3 == 0 {
			buffer.Free()
			schema = testkit.RandomSchema(rng)
			buffer = gather.New(schema, mem)
		}
		var want []string
		for range rng.IntN(4) {
			whole := testkit.Random(mem, schema, 40, rng)
			rec := whole.NewSlice(rng.Int64N(10), 20+rng.Int64N(20))
			rows := testkit.Rows(rec)
			switch from, to := rng.IntN(5), 5+rng.IntN(5); {
			case !buffer.Fits(rec):
			case rng.IntN(2) == 0:
				buffer.Append(rec, gather.Span(from, to))
				want = append(want, rows[from:to]...)
			default:
				var list []int32
				for _, row := range rng.Perm(len(rows))[:to] {
					list, want = append(list, int32(row)), append(want, rows[row])
				}
				head, tail := gather.List(list).Cut(from)
				buffer.Append(rec, head)
				buffer.Append(rec, tail)
			}
			rec.Release()
			whole.Release()
		}
		direct, packed := buffer.Record(mem), buffer.Pack()
		buffer.Reset()
		for how, got := range map[string]arrow.Record{"direct": direct, "packed": packed.Record(mem)} {
			if rows := testkit.Rows(got); !slices.Equal(rows, want) {
				t.Fatalf("seed %d, %s:\n got %q\nwant %q", seed, how, rows, want)
			}
			got.Release()
		}
	}
}

func TestDealAgreesWithAppendingToEachBuffer(t *testing.T) {
	mem := testkit.Allocator(t)
	for seed := range uint64(200) {
		rng, schema := rand.New(rand.NewPCG(seed, 0)), testkit.EveryLayout
		if seed%2 == 1 {
			schema = testkit.RandomSchema(rng)
		}
		var dealt, appended []*gather.Buffer
		for range 1 + rng.IntN(6) {
			dealt = append(dealt, gather.New(schema, mem))
			appended = append(appended, gather.New(schema, mem))
		}
		// With several records, columns that have nulls follow those that have none,
		// and the other way round.
		for range 1 + rng.IntN(4) {
			whole := testkit.Random(mem, schema, 40, rng)
			rec := whole.NewSlice(rng.Int64N(10), 10+rng.Int64N(30))
			var shares []gather.Share
			for i, rows := range partition(rng, int(rec.NumRows()), len(dealt)) {
				if appended[i].Fits(rec) {
					appended[i].Append(rec, rows)
					shares = append(shares, gather.Share{To: dealt[i], Rows: rows})
				}
			}
			gather.Deal(rec, shares)
			rec.Release()
			whole.Release()
		}
		for i := range dealt {
			if got, want := dealt[i].Size(), appended[i].Size(); got != want {
				t.Fatalf("seed %d, buffer %d: got %d bytes, want %d", seed, i, got, want)
			}
			if got, want := takeRows(dealt[i]), takeRows(appended[i]); !slices.Equal(got, want) {
				t.Fatalf("seed %d, buffer %d:\n got %q\nwant %q", seed, i, got, want)
			}
		}
	}
}

// partition splits rows into n choices at random. Some may be empty, and some
// are a span in place of their list.
func partition(rng *rand.Rand, rows, n int) []gather.Rows {
	lists := make([][]int32, n)
	for row := range int32(rows) {
		i := rng.IntN(n)
		lists[i] = append(lists[i], row)
	}
	choices := make([]gather.Rows, n)
	for i, list := range lists {
		choices[i] = gather.List(list)
		if rng.IntN(4) == 0 {
			choices[i] = gather.Span(rows-len(list), rows)
		}
	}
	return choices
}

// takeRows spells out the rows of a Buffer, and frees it.
func takeRows(b *gather.Buffer) []string {
	defer b.Free()
	rec := b.View()
	defer rec.Release()
	return testkit.Rows(rec)
}

// words returns a dictionary column that uses each of n entries once.
func words(dt *arrow.DictionaryType, prefix string, n int) arrow.Record {
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "w", Type: dt}}, nil))
	for i := range n {
		testkit.Must(0, b.Field(0).AppendValueFromString(fmt.Sprint(prefix, i)))
	}
	return b.NewRecord()
}

func TestCopiesKeepOnlyWhatTheirRowsUse(t *testing.T) {
	views := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "v", Type: arrow.BinaryTypes.StringView}}, nil))
	for range 1000 {
		views.Field(0).(*array.StringViewBuilder).Append(strings.Repeat("x", 100))
	}
	dictionary := words(&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int16, ValueType: arrow.BinaryTypes.String}, "a long entry ", 1000)
	for _, rec := range []arrow.Record{views.NewRecord(), dictionary} {
		if got := layout.Retained(gather.Copy(rec, gather.Span(500, 502), memory.DefaultAllocator)); got > 400 {
			t.Errorf("two rows of %s keep %d bytes", rec.Schema().Field(0).Type, got)
		}
	}
}

func TestAnOrderedDictionaryStaysWhole(t *testing.T) {
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String, Ordered: true}
	rec := words(dt, "a", 3)
	buffer := gather.New(rec.Schema(), memory.DefaultAllocator)
	buffer.Append(rec, gather.List([]int32{2}))
	if got := buffer.View().Column(0).(*array.Dictionary).Dictionary().String(); got != `["a0" "a1" "a2"]` {
		t.Errorf("the dictionary is %s", got)
	}
	if !buffer.Fits(words(dt, "a", 3)) || buffer.Fits(words(dt, "b", 3)) {
		t.Error("only an equal dictionary should fit")
	}
}

func TestANarrowIndexNeverOverflows(t *testing.T) {
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}
	first, second := words(dt, "a", 100), words(dt, "b", 100)
	buffer := gather.New(first.Schema(), memory.DefaultAllocator)
	buffer.Append(first, gather.All(first))
	if buffer.Fits(second) {
		t.Error("200 entries fit an int8")
	}
	testkit.Check(t, buffer.NextBatch())
	buffer.Append(second, gather.All(second))
	if err := buffer.NextBatch(); err == nil || !strings.Contains(err.Error(), `"w"`) {
		t.Errorf("got %v, want an error that names the column", err)
	}
}

func TestAGrowingDictionaryKeepsTheOrderOfCategoriesOrSaysSo(t *testing.T) {
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String, Ordered: true}
	for second, kept := range map[string]bool{"low high": true, "high": true, "low high top": true, "high low": false, "low mid high": false} {
		schema := arrow.NewSchema([]arrow.Field{{Name: "w", Type: dt}}, nil)
		buffer := gather.New(schema, memory.DefaultAllocator)
		var err error
		for _, categories := range []string{"low high", second} {
			b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
			for word := range strings.FieldsSeq(categories) {
				testkit.Check(t, b.Field(0).AppendValueFromString(word))
			}
			buffer.Append(b.NewRecord(), gather.Span(0, 1))
			err = buffer.NextBatch()
		}
		if (err == nil) != kept {
			t.Errorf("%q after \"low high\": got %v", second, err)
		}
	}
}
