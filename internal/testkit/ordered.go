package testkit

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/layout"
)

// An ordered type has some of its values as text, in ascending order. Spellings that are equal stand
// together, with | between them.
type ordered struct {
	dataType arrow.DataType
	values   []string
}

func orderedTypes(longText int) []ordered {
	long, text := strings.Repeat("ab", longText/2), arrow.BinaryTypes.String
	texts := []string{"", "\x00", "\x00\x00", "A", "a", "a\x00", "aaaaaaa", "aaaaaaa\x00", "aaaaaaaa", "aaaaaaaaaaaaaab", long, long + "a", long + "b", "é"}
	floats := []string{"-Inf", "-2.5", "-0.5", "0|-0", "0.25", "1", "Inf", "NaN"}
	decimals := []string{"-99999999999999999999.99", "-2.56", "-0.01", "0", "0.01", "2.55", "2.56", "99999999999999999999.99"}
	bytes := []string{"AAAA", "AAAB", "AP8A", "fwAA", "gAAA", "////"} // in base64
	return []ordered{
		{arrow.FixedWidthTypes.Boolean, []string{"false", "true"}},
		{arrow.PrimitiveTypes.Int8, []string{"-128", "-1", "0", "1", "127"}},
		{arrow.PrimitiveTypes.Int32, []string{"-2147483648", "-256", "0", "255", "256", "2147483647"}},
		{arrow.PrimitiveTypes.Int64, []string{"-9223372036854775808", "-1", "0", "4294967296", "9223372036854775807"}},
		{arrow.PrimitiveTypes.Uint16, []string{"0", "32767", "32768", "65535"}},
		{arrow.PrimitiveTypes.Uint64, []string{"0", "9223372036854775807", "9223372036854775808", "18446744073709551615"}},
		{arrow.FixedWidthTypes.Float16, floats}, {arrow.PrimitiveTypes.Float32, floats}, {arrow.PrimitiveTypes.Float64, floats},
		{&arrow.Decimal128Type{Precision: 22, Scale: 2}, decimals}, {&arrow.Decimal256Type{Precision: 40, Scale: 2}, decimals},
		{layout.NewSmallDecimal(32, 9, 2), []string{"-256", "-1", "0", "255"}}, {layout.NewSmallDecimal(64, 18, 2), []string{"-4294967296", "0", "1"}}, // unscaled
		{arrow.FixedWidthTypes.Date32, []string{"1900-01-01", "1970-01-01", "2026-01-31"}},
		{arrow.FixedWidthTypes.Timestamp_us, []string{"1969-12-31T23:59:59Z", "2026-01-31T12:00:00Z", "2026-01-31T12:00:00.000001Z"}},
		{arrow.FixedWidthTypes.Time32ms, []string{"00:00:00", "09:30:00", "23:59:59.999"}},
		{arrow.FixedWidthTypes.Duration_s, []string{"-5s", "0s", "90s"}},
		{text, texts}, {text, texts}, {arrow.BinaryTypes.LargeString, texts}, {arrow.BinaryTypes.StringView, texts},
		{arrow.BinaryTypes.Binary, append([]string{""}, bytes...)}, {&arrow.FixedSizeBinaryType{ByteWidth: 3}, bytes},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}, texts},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint16, ValueType: arrow.PrimitiveTypes.Int64}, []string{"-7", "0", "3", "900"}},
		{arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int32, text), texts[:6]},
	}
}

// An OrderedKey is a column of an [OrderedTable], and which way it runs.
type OrderedKey struct {
	Name                   string
	Descending, NullsFirst bool
	ordered
}

// An OrderedTable is random rows whose order is known without looking at their values. Its first column,
// "id", has each row's number, and the others are its keys.
type OrderedTable struct {
	Schema *arrow.Schema
	Keys   []OrderedKey
	ranks  [][]int // of each row's values in their types' lists; -1 for null
	rng    *rand.Rand
}

// NewOrderedTable picks up to three keys, whose texts have up to about longText bytes.
func NewOrderedTable(rng *rand.Rand, rows, longText int) *OrderedTable {
	t, types := &OrderedTable{rng: rng}, orderedTypes(longText)
	fields := []arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}
	for i := range 1 + rng.IntN(3) {
		key := OrderedKey{fmt.Sprint("k", i), rng.IntN(2) == 0, rng.IntN(2) == 0, types[rng.IntN(len(types))]}
		t.Keys, fields = append(t.Keys, key), append(fields, arrow.Field{Name: key.Name, Type: key.dataType, Nullable: true})
	}
	t.Schema = arrow.NewSchema(fields, nil)
	nulls := rng.IntN(2)
	for range rows {
		var ranks []int
		for _, key := range t.Keys {
			ranks = append(ranks, rng.IntN(len(key.values)+nulls)-nulls)
		}
		t.ranks = append(t.ranks, ranks)
	}
	return t
}

// Compare compares two rows by their ids.
func (t *OrderedTable) Compare(a, b int64) int {
	for i, key := range t.Keys {
		x, y := t.ranks[a][i], t.ranks[b][i]
		order := cmp.Compare(x, y) // which has nulls first
		if hasNull := min(x, y) < 0; hasNull && !key.NullsFirst || !hasNull && key.Descending {
			order = -order
		}
		if order != 0 {
			return order
		}
	}
	return 0
}

// Record returns the rows with these ids, as a slice of longer arrays.
func (t *OrderedTable) Record(mem memory.Allocator, ids []int64) arrow.Record {
	b := array.NewRecordBuilder(mem, t.Schema)
	defer b.Release()
	for _, id := range append([]int64{0}, ids...) {
		b.Field(0).(*array.Int64Builder).Append(id)
		for i, key := range t.Keys {
			if rank := t.ranks[id][i]; rank < 0 {
				b.Field(1 + i).AppendNull()
			} else {
				spellings := strings.Split(key.values[rank], "|")
				Must(0, b.Field(1+i).AppendValueFromString(spellings[t.rng.IntN(len(spellings))]))
			}
		}
	}
	rec := b.NewRecord()
	defer rec.Release()
	return rec.NewSlice(1, rec.NumRows())
}
