package sinks

import (
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/timeline"
)

// An order checks that the rows of a sorted exchange are in order, and knows which outlets
// have yet to hear how far they have come.
//
// A merge cannot pass a channel that has nothing. So a sink sends those outlets a watermark
// whenever it flushes. The producer that is furthest behind can then always move, whatever
// the others hold.
type order struct {
	line *timeline.Line
	keys []int64 // of the block between check and pass
	told []int64 // by outlet: the key of its last row or watermark
}

// newOrder returns nil for an exchange that is not sorted.
func newOrder(schema *arrow.Schema, direction arrowblock.Order, outlets int) (*order, error) {
	if direction == arrowblock.Unsorted {
		return nil, nil
	}
	line, err := timeline.New(schema, direction)
	return &order{line: line, told: slices.Repeat([]int64{timeline.Start}, outlets)}, err
}

// check returns an error unless a block's rows may come next.
func (o *order) check(block arrowblock.Block) (err error) {
	o.keys, err = o.line.Keys(block)
	return err
}

// routed notes the last row of that block that has gone to an outlet.
func (o *order) routed(outlet, row int) { o.told[outlet] = o.keys[row] }

// pass moves past that block.
func (o *order) pass() {
	o.line.Pass(o.keys)
	o.keys = nil
}

// isAhead reports whether a producer's own watermark is further than it has come so far.
func (o *order) isAhead(time int64) bool { return o.line.Flip(time) > o.line.Last }

// isBehind reports whether an outlet has yet to hear how far the producer has come.
func (o *order) isBehind(outlet int) bool { return o.told[outlet] < o.line.Last }

// tell returns the time of the watermark that the caller then sends to an outlet.
func (o *order) tell(outlet int) (time int64) {
	o.told[outlet] = o.line.Last
	return o.line.Flip(o.line.Last)
}
