package sources_test

import (
	"errors"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func TestGatherKeepsEachProducersOrder(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		for _, open := range []func(broker.Exchange) *sources.Source{
			func(ex broker.Exchange) *sources.Source { return r.Source(ex, 0) },
			func(ex broker.Exchange) *sources.Source { return sources.Gather(testkit.Must(r.To.Sources(ex, 0))...) },
		} {
			ex := r.Exchange(3, 1, sinks.Direct())
			var producers []func() error
			for p := range 3 {
				sink := r.Sink(ex, p)
				producers = append(producers, func() error { return r.Produce(sink, p*5000, 50, 100, 100) })
			}
			source, byProducer := open(ex), make([][]int64, 3)
			for _, id := range r.ReadAll([]*sources.Source{source}, producers...)[0] {
				byProducer[id/5000] = append(byProducer[id/5000], id)
			}
			r.WantSplit(byProducer, 15000)
			if stats := source.Stats(); len(stats.Channels) != 3 || stats.Channels[2].Rows != 5000 {
				r.Errorf("the stats are %+v", stats)
			}
		}
	})
}

func TestAnEmptyPartitionHasTheSchema(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		sink, source := r.Pipe()
		r.Check(sink.Finish(r.Ctx))
		reader, err := source.RecordReader(r.Ctx)
		r.Check(err)
		defer reader.Release()
		if reader.Next() || reader.Err() != nil || !reader.Schema().Equal(rig.Schema) {
			r.Errorf("got %v and %v", reader.Schema(), reader.Err())
		}
	})
}

func TestABlockOutlivesItsSource(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		sink, source := r.Pipe()
		r.Check(r.Send(sink, 0, 10, 10))
		block := testkit.Must(source.Next(r.Ctx))
		defer block.Release()
		source.Close()
		r.WantIdle()
		r.WantRun(testkit.Must(rig.IDs(block)), 10)
	})
}

func TestASchedulerNeverHasToBlock(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		sink, source := r.Pipe()
		wake := make(chan struct{}, 1)
		signal := func() {
			select {
			case wake <- struct{}{}:
			default:
			}
		}
		sink.OnReady(signal)
		source.OnReady(signal)
		var ids []int64
		for sent := 0; len(ids) < 5000; {
			for ; sent < 5000; sent += 100 {
				ready, err := rig.Fired(sink.Ready()), r.TrySend(sink, sent, 100, 500)
				if !ready && errors.Is(err, weir.ErrFull) {
					break
				}
				r.Check(err)
			}
			block, err := source.TryNext()
			if errors.Is(err, weir.ErrEmpty) {
				r.Await("a wake-up", wake)
				continue
			}
			r.Check(err)
			ids = append(ids, testkit.Must(rig.IDs(block))...)
			block.Release()
		}
		r.WantRun(ids, 5000)
	})
}

func TestProducersMayDifferInMetadataOnly(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		metadata := arrow.NewMetadata([]string{"from"}, []string{"elsewhere"})
		ex := r.Exchange(2, 1, sinks.Direct())
		first, second, source := r.Sink(ex, 0), testkit.Must(r.From.Sink(ex, 1, arrow.NewSchema(rig.Schema.Fields(), &metadata))), r.Source(ex, 0)
		var group errgroup.Group
		group.Go(func() error { return r.Produce(first, 0, 1, 1, 1) })
		group.Go(func() error { return r.Produce(second, 1, 1, 1, 1) })
		for block, err := range source.All(r.Ctx) {
			if r.Check(err); !block.Schema().Metadata().Equal(testkit.Must(source.Schema(r.Ctx)).Metadata()) {
				r.Error("a block has other metadata than its source")
			}
		}
		r.Check(group.Wait())

		ex = r.Exchange(2, 1, sinks.Direct())
		first, second = r.Sink(ex, 0), testkit.Must(r.From.Sink(ex, 1, arrowblock.Series()))
		r.WantErr(r.Send(second, 0, 1, 1), weir.ErrSchema, `"id"`)
		r.Check(r.Send(first, 0, 1, 1))
		second.CloseSend()
		_, err := r.Read(r.Source(ex, 0))
		r.WantErr(err, weir.ErrSchema, `"time"`)
		r.Await("the end", first.Done())
		r.WantErr(first.Err(), weir.ErrSchema)
	})
}
