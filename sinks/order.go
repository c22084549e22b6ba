package sinks

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/sorting"
)

// An order checks that the rows of a sorted exchange are in order, and knows which outlets
// have yet to hear how far they have come.
//
// A merge cannot pass a channel that has nothing. So a sink sends those outlets a watermark
// whenever it flushes. The producer that is furthest behind can then always move, whatever
// the others hold.
type order struct {
	line *sorting.Line
	// step counts the times that the line's last key has risen. told has, by outlet, the step of
	// its last row or watermark, if that was the last key then.
	step int64
	told []int64

	// Of the block between check and pass.
	keys     sorting.Keys
	rows     int
	nextStep int64
}

// newOrder returns nil for an exchange that is not sorted.
func newOrder(schema *arrow.Schema, of sorting.Order, outlets int) (*order, error) {
	if !of.IsSorted() {
		return nil, nil
	}
	line, err := sorting.New(schema, of)
	return &order{line: line, told: make([]int64, outlets)}, err
}

// check returns an error unless a block's rows may come next.
func (o *order) check(block arrowblock.Block) (err error) {
	o.keys, err = o.line.Keys(block)
	o.rows, o.nextStep = block.Len(), o.step
	if err == nil && o.keys.At(o.rows-1).Compare(o.line.Last) > 0 {
		o.nextStep++
	}
	return err
}

// routed notes the last row of that block that has gone to an outlet.
func (o *order) routed(outlet, row int) {
	if o.keys.At(row).Compare(o.keys.At(o.rows-1)) == 0 {
		o.told[outlet] = o.nextStep
	}
}

// pass moves past that block.
func (o *order) pass() {
	o.line.Pass(o.keys, o.rows)
	o.keys, o.step = sorting.Keys{}, o.nextStep
}

// promise moves up to a producer's own watermark, and reports whether that was further.
func (o *order) promise(watermark arrowblock.Block) (further bool, err error) {
	key, err := o.line.Promised(watermark)
	further = key.Compare(o.line.Last) > 0
	if further {
		o.line.Last, o.step = key, o.step+1
	}
	return further, err
}

// takeBehind returns the outlets that have yet to hear how far the producer has come. The caller tells them.
func (o *order) takeBehind() (outlets []int) {
	for outlet, step := range o.told {
		if step < o.step {
			outlets, o.told[outlet] = append(outlets, outlet), o.step
		}
	}
	return outlets
}
