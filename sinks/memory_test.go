package sinks_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func TestBlocksBiggerThanTheBudgetArrive(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		for _, n := range []int{1, 100} { // as single rows, and as many
			sink, source := r.Pipe()
			r.WantRun(r.ReadAll([]*sources.Source{source}, func() error {
				for i, size := range []int{100 * kiB, 1000 * kiB, 3 * miB, 100 * kiB} {
					if err := r.Send(sink, i*n, n, size/n); err != nil {
						return err
					}
				}
				return sink.Finish(r.Ctx)
			})[0], 4*n)
		}
		r.WantWithinBudget(3 * miB)
	})
}

func TestFullSinksDoNotStarveSourcesOrStats(t *testing.T) {
	config := rig.Small
	config.QueryShare, config.EndShare = 1, 1
	rig.Everywhere(t, config, func(r *rig.Rig) {
		// The reader's node has all its send memory stuck in sinks of its own.
		var stuck []*sinks.Shuffle
		var rows []int
		back := r.Exchange(4, 1, sinks.Direct())
		back.Producers, back.Consumers = slices.Repeat([]string{r.To.Name()}, 4), []string{r.From.Name()}
		for p := range 4 {
			stuck = append(stuck, testkit.Must(r.To.Sink(back, p, rig.Schema)))
			rows = append(rows, r.Fill(stuck[p]))
		}
		sink, source := r.Pipe()
		r.WantRun(r.ReadAll([]*sources.Source{source}, func() error { return r.Produce(sink, 0, 30, 100, 1000) }, func() error {
			if stats := r.To.Stats().Send; stats.Used < stats.Limit*3/4 || len(sink.Stats().Channels)+len(source.Stats().Channels) != 2 {
				return fmt.Errorf("the budget was not used up: %+v", stats)
			}
			return nil
		})[0], 3000)

		for p, source := range testkit.Must(r.From.Sources(back, 0)) {
			stuck[p].CloseSend()
			r.WantRun(testkit.Must(r.Read(source)), rows[p])
		}
		r.WantIdle()
	})
}

func TestAStalledChannelDoesNotHoldUpAnother(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		stalled, stalledSource := r.Pipe()
		r.Fill(stalled)
		r.Next(stalledSource) // so that it also takes all the credit it can
		r.Fill(stalled)
		sink, source := r.Pipe()
		r.WantRun(r.ReadAll([]*sources.Source{source}, func() error { return r.Produce(sink, 0, 40, 100, 1000) })[0], 4000)
	})
}

func TestASlowReaderKeepsHeapAndBrokerLevel(t *testing.T) {
	rig.Everywhere(t, broker.Config{SendMemory: 16 * miB, ReceiveMemory: 16 * miB}, func(r *rig.Rig) {
		blocks, pause := rig.Scale(1024, 8192), time.Duration(rig.Scale(2, 20))*time.Millisecond
		if r.Kind == "wire" {
			blocks /= 4
		}
		ex := r.Exchange(1, 4, sinks.Hash("id"))
		sink := r.Sink(ex, 0)
		var group errgroup.Group
		rows := make([]int, 4)
		for i, source := range r.Sources(ex) {
			group.Go(func() error {
				for block, err := range source.All(r.Ctx) {
					if rows[i] += block.Len(); err != nil {
						return err
					}
					if i == 0 {
						time.Sleep(pause)
					}
				}
				return nil
			})
		}
		stored, before := r.StoredBytes(), rig.LiveHeap()
		for i := range blocks {
			if r.Check(r.Send(sink, 128*i, 128, 1012)); i%(blocks/8) == 0 {
				if grown := rig.LiveHeap() - before; grown > 32*miB || stored() > 16*miB {
					r.Fatalf("after %d MiB the heap has grown by %d bytes, and the broker has %d", i/8, grown, stored())
				}
			}
		}
		r.Check(errors.Join(sink.Finish(r.Ctx), group.Wait()))
		if total := rows[0] + rows[1] + rows[2] + rows[3]; total != 128*blocks {
			r.Errorf("%d rows came", total)
		}
		r.WantWithinBudget(0)
	})
}

func TestASliceIsChargedForItselfAndKeepsNoMoreAlive(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		const rows = 20000 // of 1,000 bytes
		sink, source := r.Pipe()
		whole := r.Block(0, rows, 988)
		for i := range 100 {
			slice := whole.Slice(i*rows/100, (i+1)*rows/100)
			r.Check(sink.TrySend(slice))
			slice.Release()
		}
		whole.Release()
		if used := sink.Stats().Memory.Used; used < 19e6 || used > 26e6 {
			r.Errorf("20 MB are charged as %d", used)
		}
		sink.CloseSend()
		r.WantRun(testkit.Must(r.Read(source)), rows)

		sink, source = r.Pipe()
		before, n := rig.LiveHeap(), rig.Scale(10, 100)
		for i := range n {
			whole := r.Block(0, rows, 988)
			row := whole.Slice(i, i+1)
			r.Check(sink.TrySend(row))
			row.Release()
			whole.Release()
		}
		if grown := rig.LiveHeap() - before; grown > 5e6 {
			r.Errorf("%d rows keep %d bytes alive", n, grown)
		}
		sink.CloseSend()
		r.WantRun(testkit.Must(r.Read(source)), n)
	})
}

func TestManyPartitionsStillGetBigBlocks(t *testing.T) {
	// With time out of the way, only their size sends rows on.
	rig.Everywhere(t, broker.Config{FlushInterval: time.Hour}, func(r *rig.Rig) {
		ex := r.Exchange(1, 256, sinks.Hash("id"))
		sink := r.Sink(ex, 0)
		var group errgroup.Group
		group.Go(func() error { return r.Produce(sink, 0, 64, 8192, 0) })
		rows, blocks := 0, 0
		for block, err := range sources.Gather(r.Sources(ex)...).All(r.Ctx) {
			r.Check(err)
			rows, blocks = rows+block.Len(), blocks+1
		}
		want := 1000 // where one block's share is 32
		if r.Kind == "wire" {
			want = 200 // all that fits its frames
		}
		if r.Check(group.Wait()); rows != 64*8192 || rows/blocks < want {
			r.Errorf("%d rows came in %d blocks", rows, blocks)
		}
	})
}

func TestALoneRowIsFlushed(t *testing.T) {
	lone := func(r *rig.Rig) (slowest time.Duration) {
		ex := r.Exchange(1, 256, sinks.Hash("id"))
		sink, source := r.Sink(ex, 0), sources.Gather(r.Sources(ex)...)
		for id := range 5 {
			start := time.Now()
			r.Check(r.Send(sink, id, 1, 1))
			if got := r.Next(source); !slices.Equal(got, []int64{int64(id)}) {
				r.Fatalf("got %v", got)
			}
			slowest = max(slowest, time.Since(start))
		}
		return slowest
	}
	t.Run("nats", func(t *testing.T) { lone(rig.OnNATS(t, broker.Config{})) })
	rig.WithFaults(t, 0, broker.Config{FlushInterval: 70 * time.Millisecond}, func(r *rig.Rig) {
		if took := lone(r); took != 70*time.Millisecond {
			r.Errorf("a row took %s", took)
		}
	})
}

func TestAHugeRowAndAHugeBlockArrive(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		value, rows := 20_000_000, 640_000 // of 100 bytes
		if r.Kind == "wire" && !rig.Long() {
			value, rows = value/10, rows/10
		}
		sink, source := r.Pipe()
		r.Check(r.Send(sink, 0, 1, value))
		block := testkit.Must(source.Next(r.Ctx))
		got := len(block.Column(1).(*array.String).Value(0))
		if block.Release(); got != value {
			r.Errorf("the value has %d bytes", got)
		}
		r.WantRun(r.ReadAll([]*sources.Source{source}, func() error { return r.Produce(sink, 0, 1, rows, 88) })[0], rows)
	})
}
