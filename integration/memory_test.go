package integration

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
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// wantWithinBudget allows an overdraft of so many bytes. Framing and spare
// capacity make a block weigh up to half as much again.
func (r *rig) wantWithinBudget(overdraft int64) {
	r.Helper()
	send, receive := r.from.Stats().Send, r.to.Stats().Receive
	if send.Peak > send.Limit+overdraft*3/2 || receive.Peak > receive.Limit+overdraft*3/2 {
		r.Errorf("sending peaked at %+v, and receiving at %+v", send, receive)
	}
}

func TestBlocksBiggerThanTheBudgetArrive(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		for _, n := range []int{1, 100} { // as single rows, and as many
			sink, source := r.pipe()
			r.wantRun(r.readAll([]*sources.Source{source}, func() error {
				for i, size := range []int{100 * kiB, 1000 * kiB, 3 * miB, 100 * kiB} {
					if err := r.send(sink, i*n, n, size/n); err != nil {
						return err
					}
				}
				return sink.Finish(r.ctx)
			})[0], 4*n)
		}
		r.wantWithinBudget(3 * miB)
	})
}

func TestFullSinksDoNotStarveSourcesOrStats(t *testing.T) {
	config := small
	config.QueryShare, config.EndShare = 1, 1
	everywhere(t, config, func(r *rig) {
		// The reader's node has all its send memory stuck in sinks of its own.
		var stuck []*sinks.Shuffle
		var rows []int
		back := r.exchange(4, 1, sinks.Direct())
		back.Producers, back.Consumers = slices.Repeat([]string{r.to.Name()}, 4), []string{r.from.Name()}
		for p := range 4 {
			stuck = append(stuck, testkit.Must(r.to.Sink(back, p, schema)))
			rows = append(rows, r.fill(stuck[p]))
		}
		sink, source := r.pipe()
		r.wantRun(r.readAll([]*sources.Source{source}, func() error { return r.produce(sink, 0, 30, 100, 1000) }, func() error {
			if stats := r.to.Stats().Send; stats.Used < stats.Limit*3/4 || len(sink.Stats().Channels)+len(source.Stats().Channels) != 2 {
				return fmt.Errorf("the budget was not used up: %+v", stats)
			}
			return nil
		})[0], 3000)

		for p, source := range testkit.Must(r.from.Sources(back, 0)) {
			stuck[p].CloseSend()
			r.wantRun(testkit.Must(r.read(source)), rows[p])
		}
		r.wantIdle()
	})
}

func TestAStalledChannelDoesNotHoldUpAnother(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		stalled, stalledSource := r.pipe()
		r.fill(stalled)
		r.next(stalledSource) // so that it also takes all the credit it can
		r.fill(stalled)
		sink, source := r.pipe()
		r.wantRun(r.readAll([]*sources.Source{source}, func() error { return r.produce(sink, 0, 40, 100, 1000) })[0], 4000)
	})
}

func TestASlowReaderKeepsHeapAndBrokerLevel(t *testing.T) {
	everywhere(t, broker.Config{SendMemory: 16 * miB, ReceiveMemory: 16 * miB}, func(r *rig) {
		blocks, pause := scale(1024, 8192), time.Duration(scale(2, 20))*time.Millisecond
		if r.kind == "wire" {
			blocks /= 4
		}
		ex := r.exchange(1, 4, sinks.Hash("id"))
		sink := r.sink(ex, 0)
		var group errgroup.Group
		rows := make([]int, 4)
		for i, source := range r.sources(ex) {
			group.Go(func() error {
				for block, err := range source.All(r.ctx) {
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
		stored, before := r.storedBytes(), liveHeap()
		for i := range blocks {
			if r.check(r.send(sink, 128*i, 128, 1012)); i%(blocks/8) == 0 {
				if grown := liveHeap() - before; grown > 32*miB || stored() > 16*miB {
					r.Fatalf("after %d MiB the heap has grown by %d bytes, and the broker has %d", i/8, grown, stored())
				}
			}
		}
		r.check(errors.Join(sink.Finish(r.ctx), group.Wait()))
		if total := rows[0] + rows[1] + rows[2] + rows[3]; total != 128*blocks {
			r.Errorf("%d rows came", total)
		}
		r.wantWithinBudget(0)
	})
}

func TestASliceIsChargedForItselfAndKeepsNoMoreAlive(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		const rows = 20000 // of 1,000 bytes
		sink, source := r.pipe()
		whole := r.block(0, rows, 988)
		for i := range 100 {
			slice := whole.Slice(i*rows/100, (i+1)*rows/100)
			r.check(sink.TrySend(slice))
			slice.Release()
		}
		whole.Release()
		if used := sink.Stats().Memory.Used; used < 19e6 || used > 26e6 {
			r.Errorf("20 MB are charged as %d", used)
		}
		sink.CloseSend()
		r.wantRun(testkit.Must(r.read(source)), rows)

		sink, source = r.pipe()
		before, n := liveHeap(), scale(10, 100)
		for i := range n {
			whole := r.block(0, rows, 988)
			row := whole.Slice(i, i+1)
			r.check(sink.TrySend(row))
			row.Release()
			whole.Release()
		}
		if grown := liveHeap() - before; grown > 5e6 {
			r.Errorf("%d rows keep %d bytes alive", n, grown)
		}
		sink.CloseSend()
		r.wantRun(testkit.Must(r.read(source)), n)
	})
}

func TestManyPartitionsStillGetBigBlocks(t *testing.T) {
	// With time out of the way, only their size sends rows on.
	everywhere(t, broker.Config{FlushInterval: time.Hour}, func(r *rig) {
		ex := r.exchange(1, 256, sinks.Hash("id"))
		sink := r.sink(ex, 0)
		var group errgroup.Group
		group.Go(func() error { return r.produce(sink, 0, 64, 8192, 0) })
		rows, blocks := 0, 0
		for block, err := range sources.Gather(r.sources(ex)...).All(r.ctx) {
			r.check(err)
			rows, blocks = rows+block.Len(), blocks+1
		}
		want := 1000 // where one block's share is 32
		if r.kind == "wire" {
			want = 200 // all that fits its frames
		}
		if r.check(group.Wait()); rows != 64*8192 || rows/blocks < want {
			r.Errorf("%d rows came in %d blocks", rows, blocks)
		}
	})
}

func TestALoneRowIsFlushed(t *testing.T) {
	lone := func(r *rig) (slowest time.Duration) {
		ex := r.exchange(1, 256, sinks.Hash("id"))
		sink, source := r.sink(ex, 0), sources.Gather(r.sources(ex)...)
		for id := range 5 {
			start := time.Now()
			r.check(r.send(sink, id, 1, 1))
			if got := r.next(source); !slices.Equal(got, []int64{int64(id)}) {
				r.Fatalf("got %v", got)
			}
			slowest = max(slowest, time.Since(start))
		}
		return slowest
	}
	t.Run("nats", func(t *testing.T) { lone(natsRig(t, broker.Config{})) })
	withFaults(t, 0, broker.Config{FlushInterval: 70 * time.Millisecond}, func(r *rig) {
		if took := lone(r); took != 70*time.Millisecond {
			r.Errorf("a row took %s", took)
		}
	})
}

func TestSmallBlocksGoAtOnceWhenIdleAndMergeWhenBusy(t *testing.T) {
	r := natsRig(t, broker.Config{FlushInterval: time.Hour})
	sink, source := r.pipe()
	for id := range 3 {
		r.check(r.send(sink, id, 1, 1))
		r.next(source)
	}

	sink, source = r.pipe()
	r.check(r.send(sink, 0, 100, 1000)) // waits for credit, and so keeps the channel busy
	for id := 100; id < 600; id++ {
		r.check(r.send(sink, id, 1, 1))
	}
	if first, second := r.next(source), r.next(source); len(first) != 100 || len(second) != 500 {
		t.Errorf("blocks of %d and %d rows came", len(first), len(second))
	}
}

func TestAHugeRowAndAHugeBlockArrive(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		value, rows := 20_000_000, 640_000 // of 100 bytes
		if r.kind == "wire" && !*long {
			value, rows = value/10, rows/10
		}
		sink, source := r.pipe()
		r.check(r.send(sink, 0, 1, value))
		block := testkit.Must(source.Next(r.ctx))
		got := len(block.Column(1).(*array.String).Value(0))
		if block.Release(); got != value {
			r.Errorf("the value has %d bytes", got)
		}
		r.wantRun(r.readAll([]*sources.Source{source}, func() error { return r.produce(sink, 0, 1, rows, 88) })[0], rows)
	})
}
