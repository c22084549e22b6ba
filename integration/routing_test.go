package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func TestHashRoutingAgreesWithTheHasher(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		var ex broker.Exchange // as a task would get it
		r.check(json.Unmarshal(testkit.Must(json.Marshal(r.exchange(1, 5, sinks.Hash("id")))), &ex))
		sink := r.sink(ex, 0)
		partitions := r.readAll(r.sources(ex), func() error { return r.produce(sink, 0, 20, 1000, 30) })
		r.wantSplit(partitions, 20000)

		all := r.block(0, 20000, 0)
		defer all.Release()
		hashes := testkit.Must(arrowblock.NewHasher(schema, []string{"id"}, 5)).Hash(all)
		for p, stats := range sink.Stats().Channels {
			if stats.Rows != int64(len(partitions[p])) || stats.Type != r.kind || stats.State != weir.Finished {
				r.Errorf("partition %d has %d rows, and the stats %+v", p, len(partitions[p]), stats)
			}
			if slices.ContainsFunc(partitions[p], func(id int64) bool { return arrowblock.Partition(hashes[id], 5) != p }) {
				r.Errorf("partition %d has another's rows", p)
			}
		}
	})
}

func TestACustomRouterAndItsMistakes(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		ex := r.exchange(1, 2, sinks.Custom())
		sink := r.sink(ex, 0, sinks.WithRouter(func(block arrowblock.Block, partitions []int32) error {
			for i, id := range block.Column(0).(*array.Int64).Int64Values() {
				partitions[i] = int32(id / 5)
			}
			return nil
		}))
		if err := r.send(sink, 0, 11, 1); err == nil {
			r.Fatal("partition 2 of 2 was accepted")
		}
		partitions := r.readAll(r.sources(ex), func() error { return r.produce(sink, 0, 1, 10, 1) })
		r.wantSplit(partitions, 10)
		r.wantRun(partitions[0], 5)
	})
}

func TestDirectChannelsEndOneByOne(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		ex := r.exchange(1, 2, sinks.Direct())
		sink, readers := r.sink(ex, 0), r.sources(ex)
		if r.send(sink, 0, 1, 1) == nil {
			r.Fatal("a block with no channel was accepted")
		}
		r.check(r.send(sink.Channel(0), 0, 3, 1))
		sink.Channel(0).CloseSend()
		r.check(r.send(sink.Channel(0), 3, 3, 1))
		r.wantRun(testkit.Must(r.read(readers[0])), 3)

		r.check(r.send(sink.Channel(1), 0, 2, 1))
		if sink.Channel(1).CloseSend(); sink.State() != weir.Flushing {
			r.Errorf("the sink is %s", sink.State())
		}
		r.wantRun(testkit.Must(r.read(readers[1])), 2)
		r.await("the end", sink.Done())
	})
}

func TestBroadcastIsChargedOnce(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		ex := r.exchange(1, 8, sinks.Broadcast())
		sink, readers := r.sink(ex, 0), r.sources(ex)
		r.check(r.send(sink, 0, 1000, 500))
		if sink.CloseSend(); sink.Stats().Memory.Used > 900*kiB {
			r.Errorf("500 KiB are charged as %d", sink.Stats().Memory.Used)
		}
		for _, ids := range r.readAll(readers) {
			r.wantRun(ids, 1000)
		}
	})
}

func TestRoundRobinPassesOverStalledAndClosedReaders(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		ex := r.exchange(1, 4, sinks.RoundRobin())
		sink, readers := r.sink(ex, 0), r.sources(ex)
		readers[3].Close()
		r.eventually("the sink knows", func() bool { return sink.Channel(3).State() == weir.Finished })
		partitions := r.readAll(readers[:2], func() error {
			defer sink.CloseSend()
			for i := range 400 {
				if err := r.send(sink, 100*i, 100, 100); err != nil {
					return err
				}
			}
			return nil
		})
		r.wantSplit(append(partitions, testkit.Must(r.read(readers[2]))), 40000)
		if len(partitions[0]) == 0 || len(partitions[1]) == 0 {
			r.Error("a running reader got nothing")
		}
	})
}

func TestRoundRobinGoesOnWhileOneOfManyReadersDoes(t *testing.T) {
	numbers := table(4040, func(row, _ int) string { return fmt.Sprint(row) }, arrowblock.Int64)[0]
	// Of the sink's 4 MiB, a channel's share has room for just one such block, or for two.
	for _, partitions := range []int{64, 32} {
		synctest.Test(t, func(t *testing.T) {
			r := wireRig(t, broker.Config{SendMemory: 16 * miB}, &testkit.Wire{Frame: miB})
			ex := r.exchange(1, partitions, sinks.RoundRobin())
			sink, readers := testkit.Must(r.from.Sink(ex, 0, numbers.Schema())), r.sources(ex)
			defer sink.Close()
			for range 200 {
				ctx, cancel := context.WithTimeout(r.ctx, time.Second)
				r.check(sink.Send(ctx, numbers))
				cancel()
				synctest.Wait()
				for block, err := readers[0].TryNext(); err == nil; block, err = readers[0].TryNext() {
					block.Release()
				}
			}
		})
	}
}

func TestGatherKeepsEachProducersOrder(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		for _, open := range []func(broker.Exchange) *sources.Source{
			func(ex broker.Exchange) *sources.Source { return r.source(ex, 0) },
			func(ex broker.Exchange) *sources.Source { return sources.Gather(testkit.Must(r.to.Sources(ex, 0))...) },
		} {
			ex := r.exchange(3, 1, sinks.Direct())
			var producers []func() error
			for p := range 3 {
				sink := r.sink(ex, p)
				producers = append(producers, func() error { return r.produce(sink, p*5000, 50, 100, 100) })
			}
			source, byProducer := open(ex), make([][]int64, 3)
			for _, id := range r.readAll([]*sources.Source{source}, producers...)[0] {
				byProducer[id/5000] = append(byProducer[id/5000], id)
			}
			r.wantSplit(byProducer, 15000)
			if stats := source.Stats(); len(stats.Channels) != 3 || stats.Channels[2].Rows != 5000 {
				r.Errorf("the stats are %+v", stats)
			}
		}
	})
}

func TestAnEmptyPartitionHasTheSchema(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		sink, source := r.pipe()
		r.check(sink.Finish(r.ctx))
		reader, err := source.RecordReader(r.ctx)
		r.check(err)
		defer reader.Release()
		if reader.Next() || reader.Err() != nil || !reader.Schema().Equal(schema) {
			r.Errorf("got %v and %v", reader.Schema(), reader.Err())
		}
	})
}

func TestABlockOutlivesItsSource(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		sink, source := r.pipe()
		r.check(r.send(sink, 0, 10, 10))
		block := testkit.Must(source.Next(r.ctx))
		defer block.Release()
		source.Close()
		r.wantIdle()
		r.wantRun(testkit.Must(idsOf(block)), 10)
	})
}

func TestASchedulerNeverHasToBlock(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		sink, source := r.pipe()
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
				ready, err := fired(sink.Ready()), r.trySend(sink, sent, 100, 500)
				if !ready && errors.Is(err, weir.ErrFull) {
					break
				}
				r.check(err)
			}
			block, err := source.TryNext()
			if errors.Is(err, weir.ErrEmpty) {
				r.await("a wake-up", wake)
				continue
			}
			r.check(err)
			ids = append(ids, testkit.Must(idsOf(block))...)
			block.Release()
		}
		r.wantRun(ids, 5000)
	})
}

func TestACancelledSendNamesItsChannelAndMayBeRepeated(t *testing.T) {
	inBubbles(t, small, func(r *rig) {
		ex := r.exchange(1, 2, sinks.Direct())
		sink, readers := r.sink(ex, 0), r.sources(ex)
		rows := r.fill(sink.Channel(1))
		time.Sleep(time.Second) // for the first window, which frees a little
		for r.trySend(sink.Channel(1), rows, 100, 1000) == nil {
			rows += 100
		}
		ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
		defer cancel()
		block := r.block(rows, 100, 1000)
		defer block.Release()
		r.wantErr(sink.Channel(1).Send(ctx, block), context.DeadlineExceeded, "partition 1")
		if c := sink.Stats().Channels; c[0].Blocked != 0 || c[1].Blocked < time.Minute {
			r.Errorf("the channels were blocked for %s and %s", c[0].Blocked, c[1].Blocked)
		}
		r.wantRun(r.readAll(readers, func() error { return errors.Join(sink.Channel(1).Send(r.ctx, block), sink.Finish(r.ctx)) })[1], rows+100)
	})
}

func TestEndsThatDisagreeSaySo(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		for _, sinkFirst := range []bool{true, false} {
			ex := r.exchange(1, 1, sinks.Hash("id"))
			other := ex
			other.Route = sinks.Hash("text")
			var sink sinks.Sink
			if sinkFirst {
				sink = r.sink(ex, 0)
			}
			source := r.source(other, 0)
			if !sinkFirst {
				sink = r.sink(ex, 0)
			}
			_, err := r.read(source)
			r.wantErr(err, weir.ErrMismatch)
			r.wantErr(sink.Finish(r.ctx), weir.ErrMismatch)
		}
	})
}

func TestProducersMayDifferInMetadataOnly(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		metadata := arrow.NewMetadata([]string{"from"}, []string{"elsewhere"})
		ex := r.exchange(2, 1, sinks.Direct())
		first, second, source := r.sink(ex, 0), testkit.Must(r.from.Sink(ex, 1, arrow.NewSchema(schema.Fields(), &metadata))), r.source(ex, 0)
		var group errgroup.Group
		group.Go(func() error { return r.produce(first, 0, 1, 1, 1) })
		group.Go(func() error { return r.produce(second, 1, 1, 1, 1) })
		for block, err := range source.All(r.ctx) {
			if r.check(err); !block.Schema().Metadata().Equal(testkit.Must(source.Schema(r.ctx)).Metadata()) {
				r.Error("a block has other metadata than its source")
			}
		}
		r.check(group.Wait())

		ex = r.exchange(2, 1, sinks.Direct())
		first, second = r.sink(ex, 0), testkit.Must(r.from.Sink(ex, 1, arrowblock.Series()))
		r.wantErr(r.send(second, 0, 1, 1), weir.ErrSchema, `"id"`)
		r.check(r.send(first, 0, 1, 1))
		second.CloseSend()
		_, err := r.read(r.source(ex, 0))
		r.wantErr(err, weir.ErrSchema, `"time"`)
		r.await("the end", first.Done())
		r.wantErr(first.Err(), weir.ErrSchema)
	})
}

func TestAnIDCannotBeUsedTwice(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		ex := r.exchange(1, 1, sinks.Direct())
		sink, source := r.sink(ex, 0), r.source(ex, 0)
		for range 2 {
			_, err := r.from.Sink(ex, 0, schema)
			r.wantErr(err, weir.ErrDuplicate, "producer 0")
			_, err = r.to.Sources(ex, 0)
			r.wantErr(err, weir.ErrDuplicate, "partition 0")
			r.check(sink.Finish(r.ctx))
			r.wantEnd(source)
		}
	})
}

func TestNamesAreJustText(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		if r.kind != "local" {
			r.to = r.node("a.b *> ü/\r\n")
		}
		var all []*sources.Source
		for i, name := range []string{"a.b", "a_b", "*", ">", "a b", "温度", "a\r\nb"} {
			ex := r.exchange(1, 1, sinks.Direct())
			ex.Query, ex.ID = name, name
			sink := r.sink(ex, 0)
			r.check(r.send(sink, 0, i+1, 1))
			sink.CloseSend()
			all = append(all, r.source(ex, 0))
		}
		for i, ids := range r.readAll(all) {
			r.wantRun(ids, i+1)
		}
	})
}

func TestASendWakesWhenItsChannelEnds(t *testing.T) {
	inBubbles(t, small, func(r *rig) {
		ex := r.exchange(1, 2, sinks.Direct())
		sink, readers := r.sink(ex, 0), r.sources(ex)
		r.check(r.send(sink.Channel(0), 0, 1, miB))
		time.AfterFunc(time.Second, readers[1].Close)
		if r.check(r.send(sink.Channel(1), 0, 1, 1)); sink.Stats().Channels[1].Dropped != 1 {
			r.Error("the block was not dropped")
		}
	})
}

func TestAnExchangePicksAmongANodesChannelTypes(t *testing.T) {
	r := natsRig(t, broker.Config{MoreURLs: []string{"tcp://"}})
	for _, c := range []struct {
		via      string
		sameNode bool
		noLocal  bool
		want     string
	}{
		{"", false, false, "nats"}, {"tcp", false, false, "tcp"},
		{"tcp", true, false, "local"}, {"tcp", true, true, "tcp"}, {"", true, true, "nats"},
	} {
		ex := r.exchange(1, 1, sinks.Direct())
		if ex.Via, ex.NoLocal = c.via, c.noLocal; c.sameNode {
			ex.Producers = ex.Consumers
		}
		sink := testkit.Must(map[bool]*broker.Node{false: r.from, true: r.to}[c.sameNode].Sink(ex, 0, schema))
		r.wantRun(r.readAll(r.sources(ex), func() error { return r.produce(sink, 0, 5, 100, 1000) })[0], 500)
		if got := sink.Stats().Channels[0].Type; got != c.want {
			t.Errorf("%+v went over %s", c, got)
		}
	}

	ex := r.exchange(1, 1, sinks.Direct())
	ex.Via = "redis"
	_, err := r.from.Sink(ex, 0, schema)
	r.wantErr(err, err, `no channel type "redis"; it has nats, tcp`)
	ex.Via, ex.Stored = "tcp", true
	_, err = r.from.Sink(ex, 0, schema)
	r.wantErr(err, errors.ErrUnsupported, "tcp has no store")
}
