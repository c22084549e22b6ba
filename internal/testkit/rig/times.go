package rig

import (
	"errors"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// Timed is the schema of test rows that have a time.
var Timed = arrow.NewSchema([]arrow.Field{{Name: "time", Type: arrowblock.Timestamp}, {Name: "key", Type: arrowblock.Int64}}, nil)

// Sorted is Exchange in ascending order of time.
func (r *Rig) Sorted(producers, partitions int, route sinks.Route) broker.Exchange {
	ex := r.Exchange(producers, partitions, route)
	ex.Order = arrowblock.Ascending
	return ex
}

// TimedSink opens a producer of rows with [Timed].
func (r *Rig) TimedSink(ex broker.Exchange, producer int) *sinks.Shuffle {
	return testkit.Must(r.From.Sink(ex, producer, Timed))
}

// SendTimes sends rows that have one key.
func (r *Rig) SendTimes(to Sender, key int64, times ...int64) error {
	b := array.NewRecordBuilder(r.Mem, Timed)
	defer b.Release()
	b.Reserve(len(times))
	for _, t := range times {
		b.Field(0).(*array.TimestampBuilder).UnsafeAppend(arrow.Timestamp(t))
		b.Field(1).(*array.Int64Builder).UnsafeAppend(key)
	}
	rec := b.NewRecord()
	defer rec.Release()
	block := arrowblock.New(rec)
	defer block.Release()
	return to.Send(r.Ctx, block)
}

// SendEvery sends the times from first up to end, a step apart.
func (r *Rig) SendEvery(to Sender, key, first, end, step int64) error {
	var times []int64
	for t := first; t < end; t += step {
		if times = append(times, t); len(times) == 2000 || t+step >= end {
			if err := r.SendTimes(to, key, times...); err != nil {
				return err
			}
			times = times[:0]
		}
	}
	return nil
}

// ReadTimes reads to the end, and wants no row or watermark to go back.
func (r *Rig) ReadTimes(source *sources.Source) (times []int64, err error) {
	last := int64(-1)
	for block, err := range source.All(r.Ctx) {
		if err != nil {
			return times, err
		}
		seen := block.Times()
		if watermark, ok := block.Watermark(); ok {
			seen = []int64{watermark}
		}
		if len(seen) == 0 || seen[0] < last || !slices.IsSorted(seen) {
			return times, errors.New("time went back")
		}
		times, last = append(times, block.Times()...), seen[len(seen)-1]
	}
	return times, nil
}
