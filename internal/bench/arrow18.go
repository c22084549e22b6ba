package bench

import (
	"errors"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/arrowblock/arrow18"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// besideV15 routes the same rows from and to record batches of each version of Arrow. It runs
// on one core and never waits, so time is CPU. Local channels are the cheapest, and so the
// ones beside which converting weighs most.
func besideV15(of shape) func(*session) (Result, error) {
	const partitions = 16
	return func(s *session) (Result, error) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
		node, err := s.openNode(broker.Config{Name: "n"}, "")
		if err != nil {
			return Result{}, err
		}
		blocks := of.deck()
		batches, err := blocks.inV18()
		if err != nil {
			return Result{}, err
		}
		schema, err := arrow18.FromSchema(batches[0].Schema())
		if err != nil {
			return Result{}, err
		}
		return s.race("M rows/s", float64(of.Rows)/1e6, timed(func(n int) error {
			var got Tally
			err := s.byHash(node, schema, partitions, n, func(sink *sinks.Shuffle, i int) error {
				block, err := arrow18.FromRecordBatch(batches[i%len(batches)])
				if err != nil {
					return err
				}
				defer block.Release()
				return sink.Send(s.ctx, block)
			}, got.addInV18)
			return errors.Join(err, blocks.verify(got, n))
		}), timed(func(n int) error {
			var got Tally
			err := s.byHash(node, blocks[0].Schema(), partitions, n, func(sink *sinks.Shuffle, i int) error {
				block := arrowblock.New(blocks.at(i).Record())
				defer block.Release()
				return sink.Send(s.ctx, block)
			}, got.addBlock)
			return errors.Join(err, blocks.verify(got, n))
		}))
	}
}

// inV18 copies a deck of numbers into batches that v18's own builders make.
func (d deck) inV18() (batches []arrow.RecordBatch, err error) {
	schema, err := arrow18.ToSchema(d[0].Schema())
	if err != nil {
		return nil, err
	}
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for _, block := range d {
		for i, column := range b.Fields() {
			column.(*array.Int64Builder).AppendValues(block.Column(i).(interface{ Int64Values() []int64 }).Int64Values(), nil)
		}
		batches = append(batches, b.NewRecordBatch())
	}
	return batches, nil
}

func (t *Tally) addInV18(block arrowblock.Block) error {
	batch, err := arrow18.ToRecordBatch(block)
	if err != nil {
		return err
	}
	defer batch.Release()
	t.addValues(batch.Column(0).(*array.Int64).Int64Values())
	return nil
}
