package bench

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
)

// named has a text and a number to be sorted by, and each row's place in that order.
var named = arrow.NewSchema([]arrow.Field{
	{Name: "name", Type: arrowblock.Text}, {Name: "n", Type: arrowblock.Int64}, {Name: "value", Type: arrowblock.Int64}, {Name: "place", Type: arrowblock.Int64},
}, nil)

// interleavedNames deals sorted rows to the inputs at random. A name has 25 rows on average.
func interleavedNames() (inputs [mergeInputs][]arrowblock.Block, rows int64) {
	rng := rand.New(rand.NewPCG(2, 2))
	owners := rng.Perm(mergeInputs * mergeBlocks * large.Rows)
	names := make([]string, len(owners))
	for i := range names {
		names[i] = fmt.Sprint("device-", rng.IntN(len(owners)/25))
	}
	slices.Sort(names)
	var builders [mergeInputs]*array.RecordBuilder
	for i := range builders {
		builders[i] = array.NewRecordBuilder(memory.DefaultAllocator, named)
	}
	for place, owner := range owners {
		b := builders[owner%mergeInputs]
		b.Field(0).(*array.StringBuilder).Append(names[place])
		for _, column := range b.Fields()[1:] {
			column.(*array.Int64Builder).Append(int64(place))
		}
		if b.Field(0).Len() == large.Rows {
			inputs[owner%mergeInputs] = append(inputs[owner%mergeInputs], arrowblock.New(b.NewRecord()))
		}
	}
	return inputs, int64(len(owners))
}

func mergingByKeys(s *session) (Result, error) {
	inputs, rows := interleavedNames()
	return s.raceMerges(inputs[:], rows, func(ex *broker.Exchange) { ex.SortBy = []arrowblock.SortKey{{Column: "name"}, {Column: "n"}} }, heapMergeByKeys)
}

type namedCursor struct {
	blocks  []arrowblock.Block
	names   *array.String
	columns [3][]int64
	row     int
	name    string // of that row
}

func (c *namedCursor) load() {
	for i := range c.columns {
		c.columns[i] = c.blocks[0].Column(1 + i).(*array.Int64).Int64Values()
	}
	c.names, c.blocks, c.row = c.blocks[0].Column(0).(*array.String), c.blocks[1:], 0
	c.name = c.names.Value(0)
}

type namedCursors []*namedCursor

func (h namedCursors) Len() int      { return len(h) }
func (h namedCursors) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *namedCursors) Push(c any)   { *h = append(*h, c.(*namedCursor)) }

func (h namedCursors) Less(i, j int) bool {
	a, b := h[i], h[j]
	if order := strings.Compare(a.name, b.name); order != 0 {
		return order < 0
	}
	return a.columns[0][a.row] < b.columns[0][b.row]
}

func (h *namedCursors) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// heapMergeByKeys is as heapMerge, and keeps each input's current name at hand.
func heapMergeByKeys(inputs [][]arrowblock.Block, use func(arrow.Record)) {
	var h namedCursors
	for _, blocks := range inputs {
		h = append(h, &namedCursor{blocks: blocks})
		h[len(h)-1].load()
	}
	heap.Init(&h)
	out := array.NewRecordBuilder(memory.DefaultAllocator, named)
	names := out.Field(0).(*array.StringBuilder)
	var columns [3]*array.Int64Builder
	for i := range columns {
		columns[i] = out.Field(1 + i).(*array.Int64Builder)
	}
	for len(h) > 0 {
		out.Reserve(8192)
		names.ReserveData(8192 * 12)
		for n := 0; n < 8192 && len(h) > 0; n++ {
			c := h[0]
			names.Append(c.name)
			for i, column := range columns {
				column.UnsafeAppend(c.columns[i][c.row])
			}
			c.row++
			switch {
			case c.row < c.names.Len():
				c.name = c.names.Value(c.row)
			case len(c.blocks) > 0:
				c.load()
			default:
				heap.Pop(&h)
				continue
			}
			heap.Fix(&h, 0)
		}
		rec := out.NewRecord()
		use(rec)
		rec.Release()
	}
}
