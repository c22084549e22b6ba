package arrowblock_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/testkit"
)

func TestSortAgreesWithANaiveStableSort(t *testing.T) {
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 0))
		ids := make([]int64, 1+rng.IntN(300))
		for i := range ids {
			ids[i] = int64(i)
		}
		table := testkit.NewOrderedTable(rng, len(ids), 40)
		var by []arrowblock.SortKey
		for _, key := range table.Keys {
			by = append(by, arrowblock.SortKey{Column: key.Name, Descending: key.Descending, NullsFirst: key.NullsFirst})
		}
		cut := rng.IntN(len(ids))
		sorted, err := arrowblock.Sort(by, arrowblock.New(table.Record(memory.DefaultAllocator, ids[:cut])), arrowblock.New(table.Record(memory.DefaultAllocator, ids[cut:])))
		testkit.Check(t, err)
		slices.SortStableFunc(ids, table.Compare)
		if got := sorted.Column(0).(*array.Int64).Int64Values(); !slices.Equal(got, ids) {
			t.Fatalf("seed %d, by %v of %s:\ngot  %v\nwant %v", seed, by, table.Schema, got, ids)
		}
	}
}

func TestSortSaysWhatItCannotDo(t *testing.T) {
	every := arrowblock.New(testkit.Random(memory.DefaultAllocator, testkit.EveryLayout, 3, rand.New(rand.NewPCG(1, 1))))
	for column, want := range map[string]string{"c11": "cannot be sorted by", "none": "no column is named"} {
		if _, err := arrowblock.Sort([]arrowblock.SortKey{{Column: column}}, every); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("by %s: %v", column, err)
		}
	}
	other := testkit.NewOrderedTable(rand.New(rand.NewPCG(1, 1)), 1, 2).Record(memory.DefaultAllocator, []int64{0})
	if _, err := arrowblock.Sort([]arrowblock.SortKey{{Column: "c0"}}, every, arrowblock.New(other)); !errors.Is(err, weir.ErrSchema) {
		t.Errorf("blocks with other columns give %v", err)
	}
}
