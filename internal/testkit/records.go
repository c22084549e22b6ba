package testkit

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/decimal128"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/layout"
)

// EveryLayout has a column for each way that Arrow lays values out.
var EveryLayout = func() *arrow.Schema {
	text, number := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64
	pair := []arrow.Field{{Name: "n", Type: number, Nullable: true}, {Name: "s", Type: text, Nullable: true}}
	words := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}
	var fields []arrow.Field
	for i, dt := range []arrow.DataType{
		arrow.Null, arrow.FixedWidthTypes.Boolean, arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int16,
		arrow.PrimitiveTypes.Int32, number, &arrow.Decimal128Type{Precision: 20}, &arrow.FixedSizeBinaryType{ByteWidth: 3},
		text, arrow.BinaryTypes.LargeString, arrow.BinaryTypes.StringView,
		arrow.ListOf(text), arrow.LargeListOf(number), arrow.ListViewOf(number), arrow.FixedSizeListOf(2, number),
		arrow.StructOf(pair...), arrow.SparseUnionOf(pair, []int8{3, 7}), arrow.DenseUnionOf(pair, []int8{3, 7}),
		arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int16, text), words, arrow.ListOf(words),
	} {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: dt, Nullable: true})
	}
	return arrow.NewSchema(fields, nil)
}()

// RandomSchema returns some of [EveryLayout]'s columns after the given ones, a few
// of them nested one level deeper.
func RandomSchema(rng *rand.Rand, fields ...arrow.Field) *arrow.Schema {
	for _, i := range rng.Perm(EveryLayout.NumFields())[:1+rng.IntN(5)] {
		f := EveryLayout.Field(i)
		// The builders cannot put a null above a union or a run.
		if kind, _ := layout.Of(f.Type); kind.HasValidity() {
			f.Type = []arrow.DataType{f.Type, f.Type, arrow.ListOf(f.Type), arrow.StructOf(f)}[rng.IntN(4)]
		}
		fields = append(fields, f)
	}
	return arrow.NewSchema(fields, nil)
}

// WithColumn returns rec with its first column replaced by numbers of 64 bits.
func WithColumn(rec arrow.Record, numbers []int64) arrow.Record {
	data := array.NewData(rec.Schema().Field(0).Type, len(numbers), []*memory.Buffer{nil, memory.NewBufferBytes(arrow.Int64Traits.CastToBytes(numbers))}, nil, 0, 0)
	return array.NewRecord(rec.Schema(), append([]arrow.Array{array.MakeFromData(data)}, rec.Columns()[1:]...), rec.NumRows())
}

// Random returns rows of random values, for a schema of [EveryLayout]'s types.
func Random(mem memory.Allocator, schema *arrow.Schema, rows int, rng *rand.Rand) arrow.Record {
	b := array.NewRecordBuilder(mem, schema)
	defer b.Release()
	for _, column := range b.Fields() {
		nulls := rng.IntN(2) == 0
		for range rows {
			appendRandom(column, nulls, rng)
		}
	}
	return b.NewRecord()
}

func appendRandom(b array.Builder, nulls bool, rng *rand.Rand) {
	n := rng.IntN(100)
	word := strings.Repeat(string(rune('a'+n%26)), n%20)
	switch b := b.(type) {
	case *array.SparseUnionBuilder:
		b.Append([]int8{3, 7}[n%2])
		appendRandom(b.Child(0), nulls, rng)
		appendRandom(b.Child(1), nulls, rng)
		return
	case *array.DenseUnionBuilder:
		b.Append([]int8{3, 7}[n%2])
		appendRandom(b.Child(n%2), nulls, rng)
		return
	case *array.RunEndEncodedBuilder:
		if b.Len() > 0 && n%3 > 0 {
			b.ContinueRun(1)
		} else {
			b.Append(1)
			appendRandom(b.ValueBuilder(), nulls, rng)
		}
		return
	}
	if b.Type().ID() == arrow.NULL || nulls && rng.IntN(4) == 0 {
		b.AppendNull()
		return
	}
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(n%2 == 0)
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(n))
	case *array.Decimal128Builder:
		b.Append(decimal128.FromI64(int64(n)))
	case *array.FixedSizeBinaryBuilder:
		b.Append([]byte{byte(n), 1, 2})
	case *array.FixedSizeListBuilder:
		b.Append(true)
		appendRandom(b.ValueBuilder(), nulls, rng)
		appendRandom(b.ValueBuilder(), nulls, rng)
	case array.VarLenListLikeBuilder:
		b.AppendWithSize(true, n%4)
		for range n % 4 {
			appendRandom(b.ValueBuilder(), nulls, rng)
		}
	case *array.StructBuilder:
		b.Append(true)
		for i := range b.NumField() {
			appendRandom(b.FieldBuilder(i), nulls, rng)
		}
	case *array.BinaryDictionaryBuilder:
		Must(0, b.AppendString(word))
	case array.StringLikeBuilder:
		b.Append(word)
	default:
		Must(0, b.AppendValueFromString(fmt.Sprint(n)))
	}
}

// Rows spells out each row of rec by value, whatever its layout.
func Rows(rec arrow.Record) []string {
	rows := make([]string, rec.NumRows())
	for i := range rows {
		var cells []string
		for _, col := range rec.Columns() {
			cells = append(cells, spell(col, i))
		}
		rows[i] = strings.Join(cells, "|")
	}
	return rows
}

func spell(a arrow.Array, i int) string {
	var parts []string
	switch a := a.(type) {
	case *array.Null:
		return "null"
	case *array.SparseUnion:
		return spell(a.Field(a.ChildID(i)), i)
	case *array.DenseUnion:
		return spell(a.Field(a.ChildID(i)), int(a.ValueOffset(i)))
	case *array.RunEndEncoded:
		return spell(a.Values(), a.GetPhysicalIndex(i))
	}
	if a.IsNull(i) {
		return "null"
	}
	switch a := a.(type) {
	case *array.Dictionary:
		return spell(a.Dictionary(), a.GetValueIndex(i))
	case array.ListLike:
		for from, to := a.ValueOffsets(i); from < to; from++ {
			parts = append(parts, spell(a.ListValues(), int(from)))
		}
	case *array.Struct:
		for f := range a.NumField() {
			parts = append(parts, spell(a.Field(f), i))
		}
	default:
		return strings.Clone(a.ValueStr(i))
	}
	return "[" + strings.Join(parts, ",") + "]"
}

// FromJSON returns a record of rows written as a JSON list of objects.
func FromJSON(mem memory.Allocator, schema *arrow.Schema, rows string) arrow.Record {
	rec, _, err := array.RecordFromJSON(mem, schema, strings.NewReader(rows), array.WithUseNumber())
	return Must(rec, err)
}
