package sources_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func promise(r *rig.Rig, to rig.Sender, time int64) {
	r.Check(to.Send(r.Ctx, arrowblock.NewWatermark(rig.Timed, time)))
}

// readUntil reads up to a row or watermark of a time, and returns the times of the rows.
func readUntil(r *rig.Rig, source *sources.Source, time int64) (times []int64) {
	r.Helper()
	for block, err := range source.All(r.Ctx) {
		r.Check(err)
		times = append(times, block.Times()...)
		if watermark, ok := block.Watermark(); ok && watermark == time || slices.Contains(times, time) {
			return times
		}
	}
	r.Fatalf("it ended before the time %d", time)
	return nil
}

// keyFor returns a key that hashes to one of two partitions.
func keyFor(partition int) (key int64) {
	hasher := testkit.Must(arrowblock.NewHasher(rig.Timed, []string{"key"}, 2))
	for ; ; key++ {
		b := testkit.Must(arrowblock.NewBuilder(rig.Timed, arrowblock.BuilderConfig{}))
		testkit.Must(0, b.Append(0, key))
		if arrowblock.Partition(hasher.Hash(b.Build())[0], 2) == partition {
			return key
		}
	}
}

// Each producer has a long run of one key and then one row of the other, so a merge
// waits on a channel that stays empty while the other one is full.
func TestSkewedSortedInputPassesMergesWithinBudget(t *testing.T) {
	config := broker.Config{SendMemory: miB, ReceiveMemory: miB}
	rows := int64(rig.Scale(200_000, 1_000_000))
	produce := func(r *rig.Rig, group *errgroup.Group, ex broker.Exchange) {
		n := int64(len(ex.Producers))
		for p := range ex.Producers {
			sink := r.TimedSink(ex, p)
			group.Go(func() error {
				return errors.Join(r.SendEvery(sink, keyFor(p), int64(p), rows, n), r.SendTimes(sink, keyFor(1-p), rows+int64(p)), sink.Finish(r.Ctx))
			})
		}
	}
	finish := func(r *rig.Rig, group *errgroup.Group, source *sources.Source, producers int) {
		times, err := r.ReadTimes(source)
		r.Check(errors.Join(err, group.Wait()))
		r.WantRun(times, int(rows)+producers)
		r.WantWithinBudget(256 * kiB)
		r.WantIdle()
	}

	t.Run("two outputs merged", func(t *testing.T) {
		rig.Everywhere(t, config, func(r *rig.Rig) {
			var group errgroup.Group
			ex := r.Sorted(1, 2, sinks.Hash("key"))
			produce(r, &group, ex)
			finish(r, &group, sources.Merge(arrowblock.Ascending, r.Sources(ex)...), 1)
		})
	})
	t.Run("two merging readers", func(t *testing.T) {
		rig.Everywhere(t, config, func(r *rig.Rig) {
			var group errgroup.Group
			ex, times := r.Sorted(2, 2, sinks.Hash("key")), make([][]int64, 2)
			produce(r, &group, ex)
			for i, source := range r.Sources(ex) {
				group.Go(func() (err error) {
					times[i], err = r.ReadTimes(source)
					return err
				})
			}
			r.Check(group.Wait())
			r.WantSplit(times, int(rows)+2)
			r.WantWithinBudget(256 * kiB)
		})
	})
	t.Run("a stage between", func(t *testing.T) {
		rig.Everywhere(t, config, func(r *rig.Rig) {
			var group errgroup.Group
			first, second := r.Sorted(2, 2, sinks.Hash("key")), r.Sorted(2, 1, sinks.Direct())
			second.Producers, second.Consumers = first.Consumers, first.Producers[:1]
			produce(r, &group, first)
			for i, source := range r.Sources(first) {
				sink := testkit.Must(r.To.Sink(second, i, rig.Timed))
				group.Go(func() error {
					for block, err := range source.All(r.Ctx) {
						if err = errors.Join(err, sink.Send(r.Ctx, block)); err != nil {
							return err
						}
					}
					return sink.Finish(r.Ctx)
				})
			}
			finish(r, &group, testkit.Must(r.From.Source(second, 0)), 2)
		})
	})
}

func TestThreeHundredProducersMergeWithinBudget(t *testing.T) {
	rig.Everywhere(t, broker.Config{SendMemory: 32 * miB, ReceiveMemory: 32 * miB}, func(r *rig.Rig) {
		var group errgroup.Group
		ex, rows := r.Sorted(300, 1, sinks.Direct()), rig.Scale(300_000, 12_000_000)
		for p := range ex.Producers {
			sink := r.TimedSink(ex, p)
			group.Go(func() error { return errors.Join(r.SendEvery(sink, 0, int64(p), int64(rows), 300), sink.Finish(r.Ctx)) })
		}
		times, err := r.ReadTimes(r.Source(ex, 0))
		r.Check(errors.Join(err, group.Wait()))
		r.WantRun(times, rows)
		r.WantWithinBudget(0)
	})
}

func TestAProducerWithNoRowsAdvancesItsWatermark(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := r.Sorted(2, 1, sinks.Direct())
		busy, idle, source := r.TimedSink(ex, 0), r.TimedSink(ex, 1), r.Source(ex, 0)
		r.Check(r.SendTimes(busy, 0, 0, 1, 20, 30))
		promise(r, idle, 10)
		promise(r, idle, 5) // too late to count
		r.WantRun(readUntil(r, source, 10), 2)
		_, err := source.TryNext()
		r.WantErr(err, weir.ErrEmpty)
		r.WantErr(r.SendTimes(idle, 0, 9), weir.ErrUnsorted)

		ctx, cancel := context.WithCancel(r.Ctx)
		go cancel()
		if _, err := source.Next(ctx); !errors.Is(err, context.Canceled) {
			r.Errorf("got %v", err)
		}
		// The failure of a producer that is ahead does not wait for the one behind.
		busy.Abort(rig.ErrBoom)
		_, err = r.ReadTimes(source)
		r.WantErr(err, weir.ErrAborted, "boom", "producer 0")
	})
}

func TestEveryPartitionHearsHowFarTheProducerHasCome(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := r.Sorted(1, 2, sinks.Hash("key"))
		sink, readers := r.TimedSink(ex, 0), r.Sources(ex)
		r.Check(r.SendTimes(sink, keyFor(0), 0, 1, 2))
		r.WantRun(readUntil(r, readers[0], 2), 3)
		r.WantRun(readUntil(r, readers[1], 2), 0)

		// A gather has no order, and so no watermarks.
		promise(r, sink, 7)
		r.Check(r.SendTimes(sink, keyFor(1), 8))
		block, err := sources.Gather(readers...).Next(r.Ctx)
		if r.Check(err); !slices.Equal(block.Times(), []int64{8}) {
			r.Errorf("got %v", block.Times())
		}
		block.Release()
	})
}

func TestRowsOutOfOrderAreNamed(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		ex := r.Sorted(1, 1, sinks.Direct())
		sink := r.TimedSink(ex, 0)
		r.Check(r.SendTimes(sink, 0, 0, 1))
		r.WantErr(r.SendTimes(sink, 0, 2, 5000, 4000), weir.ErrUnsorted, `"time"`, "row 5 has 1970-01-01T00:00:04Z after 1970-01-01T00:00:05Z")
		r.Check(r.SendTimes(sink, 0, 2)) // none of that block was taken
		sink.CloseSend()
		r.WantRun(testkit.Must(r.ReadTimes(r.Source(ex, 0))), 3)

		undeclared := r.Exchange(1, 1, sinks.Direct())
		sink = r.TimedSink(undeclared, 0)
		r.Check(r.SendTimes(sink, 0, 3, 1))
		_, err := r.ReadTimes(sources.Merge(arrowblock.Ascending, r.Source(undeclared, 0)))
		r.WantErr(err, weir.ErrUnsorted, "row 2", "producer 0")

		_, err = r.From.Sink(r.Sorted(1, 1, sinks.Direct()), 0, rig.Schema)
		r.WantErr(err, err, "no time column")
	})
}

// Blocks are merged, split, routed and merged by time again, under random budgets.
func TestASortedExchangeAgreesWithSortingItsRows(t *testing.T) {
	for seed := range uint64(rig.Scale(40, 2000)) {
		rng := rand.New(rand.NewPCG(seed, 5))
		budget := int64(1) << (12 + rng.IntN(12))
		rig.InBubbles(t, broker.Config{SendMemory: budget, ReceiveMemory: budget}, func(r *rig.Rig) {
			random := testkit.RandomSchema(rng, rig.Timed.Field(0))
			routes := []sinks.Route{sinks.RoundRobin(), sinks.Hash("time"), sinks.Range("", -200, 200), sinks.TimeBucket(7e6)}
			ex := r.Sorted(1+rng.IntN(5), 3, routes[rng.IntN(len(routes))])
			sign := int64(1 - 2*rng.IntN(2))
			if ex.Compression = []broker.Compression{broker.Uncompressed, broker.LZ4, broker.Zstd}[rng.IntN(3)]; sign < 0 {
				ex.Order = arrowblock.Descending
			}
			var want, got []string
			var group errgroup.Group
			for p := range ex.Producers {
				blocks := randomTimeline(rng, random, sign)
				for _, block := range blocks {
					want = append(want, testkit.Rows(block.Record())...)
				}
				sink := testkit.Must(r.From.Sink(ex, p, random))
				group.Go(func() (err error) {
					for _, block := range blocks {
						err = errors.Join(err, sink.Send(r.Ctx, block))
					}
					return errors.Join(err, sink.Finish(r.Ctx))
				})
			}
			var times []int64
			for block, err := range sources.Merge(ex.Order, r.Sources(ex)...).All(r.Ctx) {
				r.Check(err)
				got, times = append(got, testkit.Rows(block.Record())...), append(times, block.Times()...)
			}
			r.Check(group.Wait())
			slices.Sort(got)
			if slices.Sort(want); !slices.Equal(got, want) || !slices.IsSortedFunc(times, func(a, b int64) int { return int(sign * (a - b)) }) {
				r.Fatalf("seed %d, %s: %d rows went in, and %d came out, or they differ or are out of order", seed, random, len(want), len(got))
			}
		})
	}
}

// randomTimeline returns slices whose times have ties, short steps and long gaps.
func randomTimeline(rng *rand.Rand, schema *arrow.Schema, sign int64) (blocks []arrowblock.Block) {
	time, gap := -rng.Int64N(500), 1+rng.IntN(200)
	for range rng.IntN(6) {
		times := make([]int64, 10+rng.IntN(400))
		for i := range times {
			if time += rng.Int64N(2); rng.IntN(gap) == 0 {
				time += rng.Int64N(int64(2 * gap))
			}
			times[i] = sign * time
		}
		rec := testkit.WithColumn(testkit.Random(memory.DefaultAllocator, schema, len(times), rng), times)
		blocks = append(blocks, arrowblock.New(rec).Slice(rng.IntN(10), len(times)))
	}
	return blocks
}

func TestAGatherWhoseLastBlockIsAWatermarkEndsOnlyItself(t *testing.T) {
	r := rig.New(t, "local", broker.Config{}, nil)
	for _, join := range []func(...*sources.Source) *sources.Source{
		sources.Gather, func(all ...*sources.Source) *sources.Source { return sources.Merge(arrowblock.Ascending, all...) },
	} {
		a, b := r.Sorted(1, 2, sinks.Broadcast()), r.Sorted(1, 1, sinks.Direct())
		idle, busy, inner := r.TimedSink(a, 0), r.TimedSink(b, 0), sources.Gather(r.Sources(a)...)
		promise(r, idle, 5)
		r.Check(r.SendTimes(busy, 0, 0, 1, 2))
		busy.CloseSend()
		inner.Ready()
		idle.CloseSend()
		r.WantRun(testkit.Must(r.ReadTimes(join(inner, r.Source(b, 0)))), 3)
	}
}
