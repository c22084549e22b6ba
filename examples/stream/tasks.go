package main

import (
	"context"
	"strconv"
	"time"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
)

// A task is one of the readers, summers or totallers of an attempt. Each runs until it fails, and
// passes the cause on to its neighbours by aborting its ends.
type task struct {
	plan
	node  *broker.Node
	index int
	save  func(state) // its part of the checkpoint under way
}

// read sends events, and starts each checkpoint that it is told to.
func (t task) read(ctx context.Context, checkpoints <-chan int) (err error) {
	sink, err := t.node.Sink(t.Events, t.index, schema)
	if err != nil {
		return err
	}
	defer func() { sink.Abort(err) }()

	// Saved sums go through the exchange again, and so find their task however many there are now.
	if t.index == 0 {
		err = send(ctx, sink, t.From.Summing)
	}
	for offset, ticks := t.From.Offsets[t.index], time.Tick(10*time.Millisecond); err == nil; {
		select {
		case <-sink.Done():
			return sink.Err()
		case id := <-checkpoints:
			t.save(state{Offsets: map[int]int64{t.index: offset}})
			err = sink.Mark(ctx, []byte(strconv.Itoa(id)))
		case <-ticks:
			var events []row
			for event, ok := eventAt(t.index, offset); ok && len(events) < 100; event, ok = eventAt(t.index, offset) {
				events, offset = append(events, event), offset+1
			}
			if len(events) == 0 {
				sink.Idle() // or no second would ever close
			} else if err = send(ctx, sink, events); err == nil {
				err = sink.Send(ctx, arrowblock.NewWatermark(schema, offset))
			}
		}
	}
	return err
}

// sum passes on each device's sum once its second has closed.
func (t task) sum(ctx context.Context) (err error) {
	source, err := t.node.Source(t.Events, t.index)
	if err != nil {
		return err
	}
	defer func() { source.Abort(err) }()
	sink, err := t.node.Sink(t.Sums, t.index, schema)
	if err != nil {
		return err
	}
	defer func() { sink.Abort(err) }()

	if t.index == 0 {
		if err := send(ctx, sink, t.From.Totalling); err != nil {
			return err
		}
	}
	sums := windows{}
	for block, err := range source.All(ctx) {
		if err != nil {
			return err
		} else if block.Len() > 0 {
			sums.add(rowsOf(block))
			continue
		}
		if watermark, ok := block.Watermark(); ok {
			if err := send(ctx, sink, sums.closeBefore(watermark)); err != nil {
				return err
			}
		} else if _, ok := block.Marker(); ok {
			t.save(state{Summing: sums.open()})
		}
		if err := sink.Send(ctx, block); err != nil { // whichever it was, the next stage needs it too
			return err
		}
	}
	return sink.Finish(ctx)
}

// total makes the output. That goes into the checkpoint, and is written only once that is safe.
func (t task) total(ctx context.Context) (err error) {
	source, err := t.node.Source(t.Sums, t.index)
	if err != nil {
		return err
	}
	defer func() { source.Abort(err) }()

	sums, output := windows{}, ""
	for block, err := range source.All(ctx) {
		if err != nil {
			return err
		}
		if watermark, ok := block.Watermark(); ok {
			output += totals(sums.closeBefore(watermark))
		} else if _, ok := block.Marker(); ok {
			t.save(state{Totalling: sums.open(), Output: output})
			output = ""
		} else {
			sums.add(rowsOf(block))
		}
	}
	return nil
}
