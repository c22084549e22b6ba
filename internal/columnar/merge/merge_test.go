package merge_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/merge"
	"github.com/weir/weir/internal/columnar/sorting"
	"github.com/weir/weir/internal/testkit"
)

// A row has a key to be merged by, and a text that no other row has.
type row struct {
	key  int64
	text string
}

func at(time int64) sorting.Key { return sorting.Keys{Times: []int64{time}}.At(0) }

func byKey(a, b row) int { return cmp.Compare(a.key, b.key) }

func schemaWith(text arrow.DataType) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{{Name: "key", Type: arrowblock.Int64}, {Name: "text", Type: text}}, nil)
}

func headOf(schema *arrow.Schema, rows []row) *merge.Head {
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	head := new(merge.Head)
	for _, r := range rows {
		b.Field(0).(*array.Int64Builder).Append(r.key)
		testkit.Must(0, b.Field(1).AppendValueFromString(r.text))
		head.Keys.Times = append(head.Keys.Times, r.key)
	}
	head.Block = arrowblock.New(b.NewRecord())
	return head
}

// randomInput returns sorted rows with ties, short steps and gaps. Rare gaps make
// inputs interleave row by row, and frequent ones make them take turns in long runs.
func randomInput(rng *rand.Rand, input, n, width int) []row {
	rows, key, gapEvery := make([]row, n), rng.Int64N(100)-50, 1+rng.IntN(300)
	for i := range rows {
		key += rng.Int64N(3)
		if rng.IntN(gapEvery) == 0 {
			key += rng.Int64N(500)
		}
		rows[i] = row{key, fmt.Sprintf("%d:%0*d", input, width, i)}
	}
	return rows
}

// mergeAll feeds a Merger as a source does, with a new block for each input that has
// run out, and under limits chosen at random.
func mergeAll(t *testing.T, rng *rand.Rand, schema *arrow.Schema, inputs [][]row, blockRows int) (merged []row) {
	t.Helper()
	var merger merge.Merger
	inputs, heads := slices.Clone(inputs), make([]*merge.Head, len(inputs))
	for {
		first := int64(math.MaxInt64)
		for i, rest := range inputs {
			if heads[i] == nil || heads[i].Left() == 0 {
				n := min(len(rest), 1+blockRows/2+rng.IntN(blockRows/2))
				heads[i], inputs[i] = headOf(schema, rest[:n]), rest[n:]
			}
			if keys := heads[i].Keys.Times[heads[i].Used:]; len(keys) > 0 {
				first = min(first, keys[0])
			}
		}
		if first == math.MaxInt64 {
			return merged
		}
		limit := int64(math.MaxInt64)
		if rng.IntN(3) == 0 {
			limit = first + rng.Int64N(200)
		}
		block, last := merger.Next(schema, heads, at(limit))
		for i, key := range block.Column(0).(*array.Int64).Int64Values() {
			merged = append(merged, row{key, block.Column(1).ValueStr(i)})
		}
		if block.Len() == 0 || last != at(merged[len(merged)-1].key) || last.Compare(at(limit)) > 0 {
			t.Fatalf("under the limit %d came %d rows, said to end at %v", limit, block.Len(), last)
		}
		block.Release()
	}
}

func TestMergingAgreesWithSortingAllRows(t *testing.T) {
	narrow := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrowblock.Text}
	for name, c := range map[string]struct {
		text                    arrow.DataType
		seeds, blockRows, width int
	}{
		"short rows":                       {arrowblock.Text, 60, 300, 1},
		"tiny blocks":                      {arrowblock.Text, 20, 4, 1},
		"more bytes than go in one block":  {arrowblock.Text, 5, 300, 2000},
		"more values than an index counts": {narrow, 20, 100, 1},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(c.seeds) {
				rng := rand.New(rand.NewPCG(seed, 0))
				inputs := make([][]row, 1+rng.IntN(7))
				for i := range inputs {
					inputs[i] = randomInput(rng, i, rng.IntN(600), c.width)
				}
				got := mergeAll(t, rng, schemaWith(c.text), inputs, c.blockRows)
				if !slices.IsSortedFunc(got, byKey) {
					t.Fatalf("seed %d: the keys are out of order", seed)
				}
				// Ties between inputs may fall either way, but each input keeps its order.
				want := slices.Concat(inputs...)
				slices.SortStableFunc(want, byKey)
				slices.SortStableFunc(got, func(a, b row) int { return cmp.Or(byKey(a, b), cmp.Compare(a.text[0], b.text[0])) })
				if !slices.Equal(got, want) {
					t.Fatalf("seed %d: the %d rows that came differ from the %d that went in", seed, len(got), len(want))
				}
			}
		})
	}
}

func TestRowsOfOneInputAloneAreNotCopied(t *testing.T) {
	schema := schemaWith(arrowblock.Text)
	early, late := headOf(schema, []row{{1, "a"}, {2, "b"}, {9, "c"}}), headOf(schema, []row{{5, "d"}})
	block, last := new(merge.Merger).Next(schema, []*merge.Head{late, early}, at(4))
	defer block.Release()
	if last != at(2) || early.Used != 2 || late.Used != 0 {
		t.Errorf("it went up to %v, and used %d and %d rows", last, early.Used, late.Used)
	}
	if block.Column(0).Data().Buffers()[1] != early.Block.Column(0).Data().Buffers()[1] {
		t.Error("the block does not share its input's memory")
	}
}
