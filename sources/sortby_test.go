package sources_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func blockOf(rec arrow.Record) arrowblock.Block {
	defer rec.Release()
	return arrowblock.New(rec)
}

func idsOf(block arrowblock.Block) []int64 { return block.Column(0).(*array.Int64).Int64Values() }

// Sorted producers go by hash into merges, which drop some blocks, and from there by ranges into
// merges again. The partitions, one after another, must be what a naive sort gives.
func TestAnyOrderSurvivesHashAndRangesInAnyBudget(t *testing.T) {
	for seed := range uint64(rig.Scale(rig.Light(40, 15), 1000)) {
		rng := rand.New(rand.NewPCG(seed, 1))
		config := broker.Config{SendMemory: 1 << rng.IntN(18), ReceiveMemory: 1 << rng.IntN(18)}
		rows, longText, everywhere := 400, 100, rig.InBubbles
		if seed < 2 {
			everywhere = rig.Everywhere
		} else if seed%10 == 2 {
			rows, longText = 12, rig.Light(1<<20, 1<<14)
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			everywhere(t, config, func(r *rig.Rig) {
				rng := rand.New(rand.NewPCG(seed, 2))
				table := testkit.NewOrderedTable(rng, rows, longText)
				for longText > 100 && !arrow.IsBaseBinary(table.Schema.Field(1).Type.ID()) {
					table = testkit.NewOrderedTable(rng, rows, longText)
				}
				sortThroughStages(r, rng, table, rows)
			})
		})
	}
}

func sortThroughStages(r *rig.Rig, rng *rand.Rand, table *testkit.OrderedTable, rows int) {
	var by []arrowblock.SortKey
	for _, key := range table.Keys {
		by = append(by, arrowblock.SortKey{Column: key.Name, Descending: key.Descending, NullsFirst: key.NullsFirst})
	}
	inputs, sample := make([][]int64, 1+rng.IntN(3)), []int64{}
	for id := range int64(rows) {
		producer := rng.IntN(len(inputs))
		inputs[producer] = append(inputs[producer], id)
		if id%4 == 0 {
			sample = append(sample, id)
		}
	}
	samples := blockOf(table.Record(r.Mem, sample))
	defer samples.Release()
	hashed := r.Exchange(len(inputs), 1+rng.IntN(3), sinks.Hash([]string{"id", "k0"}[rng.IntN(2)]))
	ranged := r.Exchange(len(hashed.Consumers), 1+rng.IntN(4), sinks.Direct())
	ranged.Route, ranged.Producers = testkit.Must(sinks.BalancedRanges(by, len(ranged.Consumers), samples)), hashed.Consumers
	ranged.Consumers = slices.Repeat(hashed.Producers[:1], len(ranged.Consumers))
	hashed.SortBy, ranged.SortBy = by, by

	var group errgroup.Group
	for producer, ids := range inputs {
		slices.SortFunc(ids, table.Compare)
		sink := testkit.Must(r.From.Sink(hashed, producer, table.Schema))
		var blocks []arrowblock.Block
		for chunk := range slices.Chunk(ids, 1+rng.IntN(60)) {
			blocks = append(blocks, blockOf(table.Record(r.Mem, chunk)))
		}
		group.Go(func() (err error) {
			for _, block := range blocks {
				err = errors.Join(err, sink.Send(r.Ctx, block))
				block.Release()
			}
			return errors.Join(err, sink.Finish(r.Ctx))
		})
	}
	dropped := make([][]int64, len(hashed.Consumers))
	for i := range dropped {
		source, sink := r.Source(hashed, i), testkit.Must(r.To.Sink(ranged, i, table.Schema))
		group.Go(func() error {
			for block, err := range source.All(r.Ctx) {
				if block.Len() > 0 && idsOf(block)[0]%5 == 0 {
					dropped[i], block = append(dropped[i], idsOf(block)...), arrowblock.NewKeyWatermark(table.Schema, block)
				}
				if err = errors.Join(err, sink.Send(r.Ctx, block)); err != nil {
					sink.Abort(err)
					return err
				}
			}
			return sink.Finish(r.Ctx)
		})
	}
	got := make([][]int64, len(ranged.Consumers))
	for i := range got {
		source := testkit.Must(r.From.Source(ranged, i))
		group.Go(func() error {
			for block, err := range source.All(r.Ctx) {
				if err != nil {
					return err
				} else if block.Len() > 0 {
					got[i] = append(got[i], idsOf(block)...)
				}
			}
			return nil
		})
	}
	r.Check(group.Wait())
	all := slices.Concat(got...)
	if !slices.IsSortedFunc(all, table.Compare) {
		r.Errorf("by %v of %s, the partitions are %v", by, table.Schema, got)
	}
	r.WantRun(slices.Sorted(slices.Values(slices.Concat(slices.Concat(dropped...), all))), rows)
}

var byID = []arrowblock.SortKey{{Column: "id"}}

// One producer has rows for only one partition, and the other fills its budget with rows for both.
func TestAMergeByKeyPassesAChannelThatHasNoRows(t *testing.T) {
	rig.InBubbles(t, rig.Small, func(r *rig.Rig) {
		ex := r.Exchange(2, 2, sinks.Direct())
		ex.SortBy = byID
		to, both := allSinks(r, ex), sources.MergeBy(byID, r.Sources(ex)...)
		const blocks = 60
		got := r.ReadAll([]*sources.Source{withRowsOnly(both)}, func() error {
			return errors.Join(sendAlternate(r, to[0], 0, blocks, 0, 0), to[0].Finish(r.Ctx))
		}, func() error {
			return errors.Join(sendAlternate(r, to[1], 1, blocks, 0, 1), to[1].Finish(r.Ctx))
		})
		r.WantRun(got[0], 2*blocks*50)
	})
}

func withRowsOnly(source *sources.Source) *sources.Source { return sources.Gather(source) }

// sendAlternate sends every other block of 50 ids, to the partitions in turn.
func sendAlternate(r *rig.Rig, sink *sinks.Shuffle, first, blocks int, partitions ...int) (err error) {
	for i := 0; i < blocks && err == nil; i++ {
		err = r.Send(sink.Channel(partitions[i%2]), (2*i+first)*50, 50, 1000)
	}
	return err
}

func TestRowsOutOfAnOrderByKeyAreNamed(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		ex := r.Exchange(1, 1, sinks.Direct())
		ex.SortBy = []arrowblock.SortKey{{Column: "text"}, {Column: "id", Descending: true}}
		sink := r.Sink(ex, 0)
		r.WantErr(r.Send(sink, 24, 3, 1), weir.ErrUnsorted, `by [text id:desc], row 3 has "a", "26" after "z", "25"`)
		r.Check(r.Send(sink, 2, 1, 1))
		later := r.Block(5, 1, 1)
		defer later.Release()
		r.Check(sink.Send(r.Ctx, arrowblock.NewKeyWatermark(rig.Schema, later)))
		r.WantErr(r.Send(sink, 4, 1, 1), weir.ErrUnsorted, `row 2 has "e", "4" after "f", "5"`)

		source := r.Source(ex, 0)
		r.WantRun([]int64{r.Next(source)[0] - 2}, 1)
		if row, ok := testkit.Must(source.Next(r.Ctx)).KeyWatermark(); !ok || fmt.Sprint(testkit.Rows(row.Record())) != "[f|5]" {
			r.Errorf("the watermark is %v, %t", row.Record(), ok)
		}

		plain, unsorted := r.Pipe()
		r.Check(errors.Join(r.Send(plain, 5, 1, 1), r.Send(plain, 4, 1, 1)))
		_, err := r.Read(withRowsOnly(sources.MergeBy(byID, unsorted)))
		r.WantErr(err, weir.ErrUnsorted)
	})
}

// A sink would refuse that block, but a program that speaks the protocol by itself may send it.
func TestAMergeByKeysRefusesABlockThatIsUnsortedWithin(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		ex := r.Exchange(2, 1, sinks.Direct())
		ex.SortBy = []arrowblock.SortKey{{Column: "id", Descending: true}}
		for producer := range ex.Producers {
			sink := r.Sink(ex, producer, wiring.Prerouted)
			defer sink.Close()
			r.Check(r.Send(sink, 10*producer, 3, 1)) // these ascend
			sink.CloseSend()
		}
		if _, err := r.Source(ex, 0).Next(r.Ctx); !errors.Is(err, weir.ErrUnsorted) {
			r.Errorf("got %v", err)
		}
	})
}
