package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

var timed = arrow.NewSchema([]arrow.Field{{Name: "time", Type: arrowblock.Timestamp}, {Name: "key", Type: arrowblock.Int64}}, nil)

func (r *rig) sorted(producers, partitions int, route sinks.Route) broker.Exchange {
	ex := r.exchange(producers, partitions, route)
	ex.Order = arrowblock.Ascending
	return ex
}

func (r *rig) timedSink(ex broker.Exchange, producer int) *sinks.Shuffle {
	return testkit.Must(r.from.Sink(ex, producer, timed))
}

// sendTimes sends rows that have one key.
func (r *rig) sendTimes(to sender, key int64, times ...int64) error {
	b := array.NewRecordBuilder(r.mem, timed)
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
	return to.Send(r.ctx, block)
}

func (r *rig) promise(to sender, time int64) {
	r.check(to.Send(r.ctx, arrowblock.NewWatermark(timed, time)))
}

// sendEvery sends the times from first up to end, a step apart.
func (r *rig) sendEvery(to sender, key, first, end, step int64) error {
	var times []int64
	for t := first; t < end; t += step {
		if times = append(times, t); len(times) == 2000 || t+step >= end {
			if err := r.sendTimes(to, key, times...); err != nil {
				return err
			}
			times = times[:0]
		}
	}
	return nil
}

// readTimes reads to the end, and wants no row or watermark to go back.
func (r *rig) readTimes(source *sources.Source) (times []int64, err error) {
	last := int64(-1)
	for block, err := range source.All(r.ctx) {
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

// until reads up to a row or watermark of a time, and returns the times of the rows.
func (r *rig) until(source *sources.Source, time int64) (times []int64) {
	r.Helper()
	for block, err := range source.All(r.ctx) {
		r.check(err)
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
	hasher := testkit.Must(arrowblock.NewHasher(timed, []string{"key"}, 2))
	for ; ; key++ {
		b := testkit.Must(arrowblock.NewBuilder(timed, arrowblock.BuilderConfig{}))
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
	rows := int64(scale(200_000, 1_000_000))
	produce := func(r *rig, group *errgroup.Group, ex broker.Exchange) {
		n := int64(len(ex.Producers))
		for p := range ex.Producers {
			sink := r.timedSink(ex, p)
			group.Go(func() error {
				return errors.Join(r.sendEvery(sink, keyFor(p), int64(p), rows, n), r.sendTimes(sink, keyFor(1-p), rows+int64(p)), sink.Finish(r.ctx))
			})
		}
	}
	finish := func(r *rig, group *errgroup.Group, source *sources.Source, producers int) {
		times, err := r.readTimes(source)
		r.check(errors.Join(err, group.Wait()))
		r.wantRun(times, int(rows)+producers)
		r.wantWithinBudget(256 * kiB)
		r.wantIdle()
	}

	t.Run("two outputs merged", func(t *testing.T) {
		everywhere(t, config, func(r *rig) {
			var group errgroup.Group
			ex := r.sorted(1, 2, sinks.Hash("key"))
			produce(r, &group, ex)
			finish(r, &group, sources.Merge(arrowblock.Ascending, r.sources(ex)...), 1)
		})
	})
	t.Run("two merging readers", func(t *testing.T) {
		everywhere(t, config, func(r *rig) {
			var group errgroup.Group
			ex, times := r.sorted(2, 2, sinks.Hash("key")), make([][]int64, 2)
			produce(r, &group, ex)
			for i, source := range r.sources(ex) {
				group.Go(func() (err error) {
					times[i], err = r.readTimes(source)
					return err
				})
			}
			r.check(group.Wait())
			r.wantSplit(times, int(rows)+2)
			r.wantWithinBudget(256 * kiB)
		})
	})
	t.Run("a stage between", func(t *testing.T) {
		everywhere(t, config, func(r *rig) {
			var group errgroup.Group
			first, second := r.sorted(2, 2, sinks.Hash("key")), r.sorted(2, 1, sinks.Direct())
			second.Producers, second.Consumers = first.Consumers, first.Producers[:1]
			produce(r, &group, first)
			for i, source := range r.sources(first) {
				sink := testkit.Must(r.to.Sink(second, i, timed))
				group.Go(func() error {
					for block, err := range source.All(r.ctx) {
						if err = errors.Join(err, sink.Send(r.ctx, block)); err != nil {
							return err
						}
					}
					return sink.Finish(r.ctx)
				})
			}
			finish(r, &group, testkit.Must(r.from.Source(second, 0)), 2)
		})
	})
}

func TestThreeHundredProducersMergeWithinBudget(t *testing.T) {
	everywhere(t, broker.Config{SendMemory: 32 * miB, ReceiveMemory: 32 * miB}, func(r *rig) {
		var group errgroup.Group
		ex, rows := r.sorted(300, 1, sinks.Direct()), scale(300_000, 12_000_000)
		for p := range ex.Producers {
			sink := r.timedSink(ex, p)
			group.Go(func() error { return errors.Join(r.sendEvery(sink, 0, int64(p), int64(rows), 300), sink.Finish(r.ctx)) })
		}
		times, err := r.readTimes(r.source(ex, 0))
		r.check(errors.Join(err, group.Wait()))
		r.wantRun(times, rows)
		r.wantWithinBudget(0)
	})
}

func TestAProducerWithNoRowsAdvancesItsWatermark(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		ex := r.sorted(2, 1, sinks.Direct())
		busy, idle, source := r.timedSink(ex, 0), r.timedSink(ex, 1), r.source(ex, 0)
		r.check(r.sendTimes(busy, 0, 0, 1, 20, 30))
		r.promise(idle, 10)
		r.promise(idle, 5) // too late to count
		r.wantRun(r.until(source, 10), 2)
		_, err := source.TryNext()
		r.wantErr(err, weir.ErrEmpty)
		r.wantErr(r.sendTimes(idle, 0, 9), weir.ErrUnsorted)

		ctx, cancel := context.WithCancel(r.ctx)
		go cancel()
		if _, err := source.Next(ctx); !errors.Is(err, context.Canceled) {
			r.Errorf("got %v", err)
		}
		// The failure of a producer that is ahead does not wait for the one behind.
		busy.Abort(errBoom)
		_, err = r.readTimes(source)
		r.wantErr(err, weir.ErrAborted, "boom", "producer 0")
	})
}

func TestEveryPartitionHearsHowFarTheProducerHasCome(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		ex := r.sorted(1, 2, sinks.Hash("key"))
		sink, readers := r.timedSink(ex, 0), r.sources(ex)
		r.check(r.sendTimes(sink, keyFor(0), 0, 1, 2))
		r.wantRun(r.until(readers[0], 2), 3)
		r.wantRun(r.until(readers[1], 2), 0)

		// A gather has no order, and so no watermarks.
		r.promise(sink, 7)
		r.check(r.sendTimes(sink, keyFor(1), 8))
		block, err := sources.Gather(readers...).Next(r.ctx)
		if r.check(err); !slices.Equal(block.Times(), []int64{8}) {
			r.Errorf("got %v", block.Times())
		}
		block.Release()
	})
}

func TestRowsOutOfOrderAreNamed(t *testing.T) {
	inBubbles(t, broker.Config{}, func(r *rig) {
		ex := r.sorted(1, 1, sinks.Direct())
		sink := r.timedSink(ex, 0)
		r.check(r.sendTimes(sink, 0, 0, 1))
		r.wantErr(r.sendTimes(sink, 0, 2, 5000, 4000), weir.ErrUnsorted, `"time"`, "row 5 has 1970-01-01T00:00:04Z after 1970-01-01T00:00:05Z")
		r.check(r.sendTimes(sink, 0, 2)) // none of that block was taken
		sink.CloseSend()
		r.wantRun(testkit.Must(r.readTimes(r.source(ex, 0))), 3)

		undeclared := r.exchange(1, 1, sinks.Direct())
		sink = r.timedSink(undeclared, 0)
		r.check(r.sendTimes(sink, 0, 3, 1))
		_, err := r.readTimes(sources.Merge(arrowblock.Ascending, r.source(undeclared, 0)))
		r.wantErr(err, weir.ErrUnsorted, "row 2", "producer 0")

		_, err = r.from.Sink(r.sorted(1, 1, sinks.Direct()), 0, schema)
		r.wantErr(err, err, "no time column")
	})
}

func TestAMergeResumesFromItsCursorWithinBlocks(t *testing.T) {
	r := natsRig(t, small)
	ex := r.sorted(3, 2, sinks.RoundRobin())
	ex.Stored = true
	for p := range int64(3) {
		sink := r.timedSink(ex, int(p))
		r.check(errors.Join(r.sendEvery(sink, 0, p*p*5000, p*p*5000+30_000, 1+p), sink.Finish(r.ctx)))
	}
	open := func(cursor sources.Cursor) *sources.Source {
		return sources.Merge(ex.Order, testkit.Must(r.to.Source(ex, 0, broker.From(cursor))), testkit.Must(r.to.Source(ex, 1, broker.From(cursor))))
	}
	var got []int64
	for cursor, stops := sources.Cursor(""), 0; ; stops++ {
		source := open(cursor)
		block, err := source.Next(r.ctx)
		for err == nil && block.Len() == 0 {
			block, err = source.Next(r.ctx)
		}
		source.Ready() // which looks ahead
		source.Close()
		if cursor = source.Cursor(); errors.Is(err, io.EOF) && stops > 10 {
			break
		}
		r.check(err)
		got = append(got, block.Times()...)
		block.Release()
	}
	if want := testkit.Must(r.readTimes(open(""))); len(want) != 55_000 || !slices.Equal(got, want) {
		t.Errorf("in one go there are %d rows, and with stops %d", len(want), len(got))
	}
}

// Blocks are merged, split, routed and merged by time again, under random budgets.
func TestASortedExchangeAgreesWithSortingItsRows(t *testing.T) {
	for seed := range uint64(scale(40, 2000)) {
		rng := rand.New(rand.NewPCG(seed, 5))
		budget := int64(1) << (12 + rng.IntN(12))
		inBubbles(t, broker.Config{SendMemory: budget, ReceiveMemory: budget}, func(r *rig) {
			random := testkit.RandomSchema(rng, timed.Field(0))
			routes := []sinks.Route{sinks.RoundRobin(), sinks.Hash("time"), sinks.Range("", -200, 200), sinks.TimeBucket(7e6)}
			ex := r.sorted(1+rng.IntN(5), 3, routes[rng.IntN(len(routes))])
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
				sink := testkit.Must(r.from.Sink(ex, p, random))
				group.Go(func() (err error) {
					for _, block := range blocks {
						err = errors.Join(err, sink.Send(r.ctx, block))
					}
					return errors.Join(err, sink.Finish(r.ctx))
				})
			}
			var times []int64
			for block, err := range sources.Merge(ex.Order, r.sources(ex)...).All(r.ctx) {
				r.check(err)
				got, times = append(got, testkit.Rows(block.Record())...), append(times, block.Times()...)
			}
			r.check(group.Wait())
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

func TestTheCommandsKeepOrderAndRouteByTime(t *testing.T) {
	sh := newShell(t)
	sh.write("a.csv", "at,k\n1,x\n4,y\n5,x\n")
	sh.write("b.csv", "at,k\n2,y\n3,x\n6,y\n")
	sh.write("late.csv", "day,k\n2026-03-01,x\n2026-02-01,y\n2026-01-01,x\n")
	for flags, want := range map[string]string{
		"a.csv b.csv --sorted --time AT --bounds 4":                         "[[1|x 2|y 3|x] [4|y 5|x 6|y]]",
		"a.csv b.csv --sorted --time at --bounds y --by k":                  "[[1|x 3|x 5|x] [2|y 4|y 6|y]]",
		"a.csv b.csv --sorted --time at --bucket 2ms --partitions 2":        "[[1|x 4|y 5|x] [2|y 3|x 6|y]]",
		"late.csv --sorted --descending --bounds 2026-02-01 --compress lz4": "[[2026-01-01|x] [2026-03-01|x 2026-02-01|y]]",
	} {
		if sh.ok(words("shuffle --force --out out " + flags)...); fmt.Sprint(sh.partitions("out")) != want {
			t.Errorf("%s gave %v", flags, sh.partitions("out"))
		}
	}
	sh.fails(1, words("shuffle late.csv --sorted --out no"), "late.csv", "row 2 has 2026-02-01 after 2026-03-01", "--sorted")
	sh.fails(1, words("shuffle a.csv --sorted --out no"), "no time column", "--time")
	sh.fails(1, words("shuffle a.csv --by at --bounds soon --out no"), `"at"`, `"soon" is not a whole number`)
	sh.fails(2, words("shuffle a.csv --by k --bucket 1h --out no"), "--by goes with")

	sh.serveData()
	const flags, all = " --sorted --time at --by k --producers 2 --producer ", "[1|x 2|y 3|x 4|y 5|x 6|y]"
	sh.ok(words("send x a.csv" + flags + "0")...)
	sh.ok(words("send x b.csv" + flags + "1")...)
	first, second := sh.start(words("send y a.csv --live"+flags+"0")...), sh.start(words("send y b.csv --live"+flags+"1")...)
	if stored, live := sh.received("x"), sh.received("y", "--live"); fmt.Sprint(stored) != all || fmt.Sprint(live) != all {
		t.Errorf("stored it is %v, and live %v", stored, live)
	}
	first.exits(0)
	second.exits(0)
}

func TestAGatherWhoseLastBlockIsAWatermarkEndsOnlyItself(t *testing.T) {
	r := newRig(t, "local", broker.Config{}, nil)
	for _, join := range []func(...*sources.Source) *sources.Source{
		sources.Gather, func(all ...*sources.Source) *sources.Source { return sources.Merge(arrowblock.Ascending, all...) },
	} {
		a, b := r.sorted(1, 2, sinks.Broadcast()), r.sorted(1, 1, sinks.Direct())
		idle, busy, inner := r.timedSink(a, 0), r.timedSink(b, 0), sources.Gather(r.sources(a)...)
		r.promise(idle, 5)
		r.check(r.sendTimes(busy, 0, 0, 1, 2))
		busy.CloseSend()
		inner.Ready()
		idle.CloseSend()
		r.wantRun(testkit.Must(r.readTimes(join(inner, r.source(b, 0)))), 3)
	}
}

func TestProducersThatRouteByTimeAgreeOnItsColumn(t *testing.T) {
	r := natsRig(t, broker.Config{})
	other := arrow.NewSchema(timed.Fields(), new(arrow.NewMetadata([]string{arrowblock.TimeKey}, []string{"key"})))
	stored, live := r.stored(2, 2, sinks.Range("", 10)), r.exchange(2, 2, sinks.TimeBucket(time.Hour))
	r.check(r.timedSink(stored, 0).Finish(r.ctx))
	r.wantErr(testkit.Must(r.from.Sink(stored, 1, other)).Finish(r.ctx), weir.ErrSchema, "time column")

	r.timedSink(live, 0).CloseSend()
	testkit.Must(r.from.Sink(live, 1, other)).CloseSend()
	_, err := r.readTimes(r.source(live, 0))
	r.wantErr(err, weir.ErrSchema, "time column")
}
