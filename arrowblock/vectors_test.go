package arrowblock_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/float16"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/testkit"
)

func TestTheVectorsInTheDocsHoldInEveryLayout(t *testing.T) {
	text, numbers, fixed := arrow.BinaryTypes, arrow.PrimitiveTypes, arrow.FixedWidthTypes
	layouts := map[string][]arrow.DataType{
		"null": {arrow.Null, numbers.Int8, text.String}, "bool": {fixed.Boolean}, "int": {numbers.Int64}, "float": {numbers.Float32, numbers.Float64},
		"text":    {text.String, text.LargeString, text.StringView, &arrow.DictionaryType{IndexType: numbers.Int8, ValueType: text.String}, arrow.RunEndEncodedOf(numbers.Int32, text.String)},
		"decimal": {&arrow.Decimal128Type{Precision: 38, Scale: 2}, &arrow.Decimal256Type{Precision: 50, Scale: 5}},
		"date":    {fixed.Date32, fixed.Date64}, "timestamp": {fixed.Timestamp_us, fixed.Timestamp_ns},
	}
	page := string(testkit.Must(os.ReadFile("../docs/hashing.md")))
	vectors := regexp.MustCompile("\\| (`.*`) \\| (\\d+) \\| `(\\w{16})` \\| (\\d+) \\|").FindAllStringSubmatch(page, -1)
	if len(vectors) < 20 {
		t.Fatalf("found %d vectors", len(vectors))
	}
	for _, v := range vectors {
		for variant := range 5 {
			var fields []arrow.Field
			var columns []arrow.Array
			var names []string
			for i, cell := range regexp.MustCompile("`(\\w+) ?([^`]*)`").FindAllStringSubmatch(v[1], -1) {
				dt := layouts[cell[1]][variant%len(layouts[cell[1]])]
				b := array.NewBuilder(memory.DefaultAllocator, dt)
				if cell[1] == "null" {
					b.AppendNull()
				} else {
					testkit.Check(t, b.AppendValueFromString(cell[2]))
				}
				names = append(names, fmt.Sprint(i))
				fields, columns = append(fields, arrow.Field{Name: names[i], Type: dt}), append(columns, b.NewArray())
			}
			schema, n := arrow.NewSchema(fields, nil), testkit.Must(strconv.Atoi(v[2]))
			hash := testkit.Must(arrowblock.NewHasher(schema, names, uint64(n))).Hash(arrowblock.New(array.NewRecord(schema, columns, 1)))[0]
			if got := fmt.Sprintf("%016x %d", hash, arrowblock.Partition(hash, n)); got != v[3]+" "+v[4] {
				t.Errorf("%s as %s gives %s", v[1], fields[0].Type, got)
			}
		}
	}
}

func TestABlockHashesAsItsRowsDoOneByOne(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 1))
		schema := testkit.RandomSchema(rng)
		var key []string
		for _, f := range schema.Fields() {
			if _, err := arrowblock.NewHasher(schema, []string{f.Name}, 0); err == nil {
				key = append(key, f.Name)
			}
		}
		if key == nil {
			continue
		}
		block := arrowblock.New(testkit.Random(memory.DefaultAllocator, schema, 60, rng)).Slice(rng.IntN(10), 60)
		hasher := testkit.Must(arrowblock.NewHasher(schema, key, seed))
		for i, want := range slices.Clone(hasher.Hash(block)) {
			if row := gather.Copy(block.Record(), gather.Span(i, i+1), memory.DefaultAllocator); hasher.Hash(arrowblock.New(row))[0] != want {
				t.Fatalf("seed %d: row %d of %s hashes otherwise alone", seed, i, schema)
			}
		}
	}
}

func TestWhatLiesUnderANullDoesNotCount(t *testing.T) {
	b := array.NewInt64Builder(memory.DefaultAllocator)
	b.AppendValues([]int64{1, 2, 1}, []bool{false, false, true})
	if h := hashes(column(b.NewArray()), 0); h[0] != h[1] || h[0] == h[2] {
		t.Errorf("hashes are %x", h)
	}
}

func TestTheSmallestHalfFloatsHashByValue(t *testing.T) {
	half, double := array.NewFloat16Builder(memory.DefaultAllocator), array.NewFloat64Builder(memory.DefaultAllocator)
	half.AppendValues([]float16.Num{float16.FromBits(1), float16.FromBits(0x8003), float16.FromBits(0x8000), float16.New(1.5)}, nil)
	double.AppendValues([]float64{0x1p-24, -0x3p-24, 0, 1.5}, nil)
	if got, want := hashes(column(half.NewArray()), 0), hashes(column(double.NewArray()), 0); !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestColumnsLongerThanTheirRecordAreCut(t *testing.T) {
	b := array.NewRecordBuilder(testkit.Allocator(t), arrowblock.Series())
	b.Field(0).(*array.TimestampBuilder).AppendValues([]arrow.Timestamp{1, 2, 3}, nil)
	whole := b.NewRecord()
	rec := array.NewRecord(whole.Schema(), whole.Columns(), 2)
	block := arrowblock.New(rec)
	if !slices.Equal(block.Times(), []int64{1, 2}) {
		t.Errorf("its times are %v", block.Times())
	}
	for _, held := range []interface{ Release() }{block, rec, whole, b} {
		held.Release()
	}
}

// A dictionary that is far longer than its block is hashed by entry at first, and then whole.
func TestAFewRowsOfALongDictionaryHashByValue(t *testing.T) {
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int16, ValueType: arrow.BinaryTypes.String}
	encoded, plain := array.NewBuilder(memory.DefaultAllocator, dt), array.NewStringBuilder(memory.DefaultAllocator)
	for i := range 1000 {
		for _, b := range []array.Builder{encoded, plain} {
			if i == 501 {
				b.AppendNull()
			} else {
				testkit.Check(t, b.AppendValueFromString(fmt.Sprint("word ", i)))
			}
		}
	}
	block, want := column(encoded.NewArray()).Slice(500, 505), hashes(column(plain.NewArray()), 0)[500:505]
	hasher := testkit.Must(arrowblock.NewHasher(block.Schema(), []string{block.Schema().Field(0).Name}, 0))
	for range 2 {
		if got := hasher.Hash(block); !slices.Equal(got, want) {
			t.Errorf("got %x, want %x", got, want)
		}
	}
}
