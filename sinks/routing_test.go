package sinks_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

func TestHashRoutingAgreesWithTheHasher(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		var ex broker.Exchange // as a task would get it
		r.Check(json.Unmarshal(testkit.Must(json.Marshal(r.Exchange(1, 5, sinks.Hash("id")))), &ex))
		sink := r.Sink(ex, 0)
		partitions := r.ReadAll(r.Sources(ex), func() error { return r.Produce(sink, 0, 20, 1000, 30) })
		r.WantSplit(partitions, 20000)

		all := r.Block(0, 20000, 0)
		defer all.Release()
		hashes := testkit.Must(arrowblock.NewHasher(rig.Schema, []string{"id"}, 5)).Hash(all)
		for p, stats := range sink.Stats().Channels {
			if stats.Rows != int64(len(partitions[p])) || stats.Type != r.Kind || stats.State != weir.Finished {
				r.Errorf("partition %d has %d rows, and the stats %+v", p, len(partitions[p]), stats)
			}
			if slices.ContainsFunc(partitions[p], func(id int64) bool { return arrowblock.Partition(hashes[id], 5) != p }) {
				r.Errorf("partition %d has another's rows", p)
			}
		}
	})
}

func TestACustomRouterAndItsMistakes(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := r.Exchange(1, 2, sinks.Custom())
		sink := r.Sink(ex, 0, sinks.WithRouter(func(block arrowblock.Block, partitions []int32) error {
			for i, id := range block.Column(0).(*array.Int64).Int64Values() {
				partitions[i] = int32(id / 5)
			}
			return nil
		}))
		if err := r.Send(sink, 0, 11, 1); err == nil {
			r.Fatal("partition 2 of 2 was accepted")
		}
		partitions := r.ReadAll(r.Sources(ex), func() error { return r.Produce(sink, 0, 1, 10, 1) })
		r.WantSplit(partitions, 10)
		r.WantRun(partitions[0], 5)
	})
}

func TestDirectChannelsEndOneByOne(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := r.Exchange(1, 2, sinks.Direct())
		sink, readers := r.Sink(ex, 0), r.Sources(ex)
		if r.Send(sink, 0, 1, 1) == nil {
			r.Fatal("a block with no channel was accepted")
		}
		r.Check(r.Send(sink.Channel(0), 0, 3, 1))
		sink.Channel(0).CloseSend()
		r.Check(r.Send(sink.Channel(0), 3, 3, 1))
		r.WantRun(testkit.Must(r.Read(readers[0])), 3)

		r.Check(r.Send(sink.Channel(1), 0, 2, 1))
		if sink.Channel(1).CloseSend(); sink.State() != weir.Flushing {
			r.Errorf("the sink is %s", sink.State())
		}
		r.WantRun(testkit.Must(r.Read(readers[1])), 2)
		r.Await("the end", sink.Done())
	})
}

func TestBroadcastIsChargedOnce(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := r.Exchange(1, 8, sinks.Broadcast())
		sink, readers := r.Sink(ex, 0), r.Sources(ex)
		r.Check(r.Send(sink, 0, 1000, 500))
		if sink.CloseSend(); sink.Stats().Memory.Used > 900*kiB {
			r.Errorf("500 KiB are charged as %d", sink.Stats().Memory.Used)
		}
		for _, ids := range r.ReadAll(readers) {
			r.WantRun(ids, 1000)
		}
	})
}

func TestRoundRobinPassesOverStalledAndClosedReaders(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		ex := r.Exchange(1, 4, sinks.RoundRobin())
		sink, readers := r.Sink(ex, 0), r.Sources(ex)
		readers[3].Close()
		r.Eventually("the sink knows", func() bool { return sink.Channel(3).State() == weir.Finished })
		partitions := r.ReadAll(readers[:2], func() error {
			defer sink.CloseSend()
			for i := range 400 {
				if err := r.Send(sink, 100*i, 100, 100); err != nil {
					return err
				}
			}
			return nil
		})
		r.WantSplit(append(partitions, testkit.Must(r.Read(readers[2]))), 40000)
		if len(partitions[0]) == 0 || len(partitions[1]) == 0 {
			r.Error("a running reader got nothing")
		}
	})
}

func TestRoundRobinGoesOnWhileOneOfManyReadersDoes(t *testing.T) {
	numbers := rig.Table(4040, func(row, _ int) string { return fmt.Sprint(row) }, arrowblock.Int64)[0]
	// Of the sink's 4 MiB, a channel's share has room for just one such block, or for two.
	for _, partitions := range []int{64, 32} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.OnWire(t, broker.Config{SendMemory: 16 * miB}, &testkit.Wire{Frame: miB})
			ex := r.Exchange(1, partitions, sinks.RoundRobin())
			sink, readers := testkit.Must(r.From.Sink(ex, 0, numbers.Schema())), r.Sources(ex)
			defer sink.Close()
			for range 200 {
				ctx, cancel := context.WithTimeout(r.Ctx, time.Second)
				r.Check(sink.Send(ctx, numbers))
				cancel()
				synctest.Wait()
				for block, err := readers[0].TryNext(); err == nil; block, err = readers[0].TryNext() {
					block.Release()
				}
			}
		})
	}
}

func TestACancelledSendNamesItsChannelAndMayBeRepeated(t *testing.T) {
	rig.InBubbles(t, rig.Small, func(r *rig.Rig) {
		ex := r.Exchange(1, 2, sinks.Direct())
		sink, readers := r.Sink(ex, 0), r.Sources(ex)
		rows := r.Fill(sink.Channel(1))
		time.Sleep(time.Second) // for the first window, which frees a little
		for r.TrySend(sink.Channel(1), rows, 100, 1000) == nil {
			rows += 100
		}
		ctx, cancel := context.WithTimeout(r.Ctx, time.Minute)
		defer cancel()
		block := r.Block(rows, 100, 1000)
		defer block.Release()
		r.WantErr(sink.Channel(1).Send(ctx, block), context.DeadlineExceeded, "partition 1")
		if c := sink.Stats().Channels; c[0].Blocked != 0 || c[1].Blocked < time.Minute {
			r.Errorf("the channels were blocked for %s and %s", c[0].Blocked, c[1].Blocked)
		}
		r.WantRun(r.ReadAll(readers, func() error { return errors.Join(sink.Channel(1).Send(r.Ctx, block), sink.Finish(r.Ctx)) })[1], rows+100)
	})
}

func TestASendWakesWhenItsChannelEnds(t *testing.T) {
	rig.InBubbles(t, rig.Small, func(r *rig.Rig) {
		ex := r.Exchange(1, 2, sinks.Direct())
		sink, readers := r.Sink(ex, 0), r.Sources(ex)
		r.Check(r.Send(sink.Channel(0), 0, 1, miB))
		time.AfterFunc(time.Second, readers[1].Close)
		if r.Check(r.Send(sink.Channel(1), 0, 1, 1)); sink.Stats().Channels[1].Dropped != 1 {
			r.Error("the block was not dropped")
		}
	})
}
