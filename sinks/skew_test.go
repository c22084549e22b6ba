package sinks_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

func column(name string, dt arrow.DataType, values string) arrowblock.Block {
	schema := arrow.NewSchema([]arrow.Field{{Name: name, Type: dt, Nullable: true}}, nil)
	values = "[{\"" + name + "\":" + strings.ReplaceAll(values, " ", "},{\""+name+"\":") + "}]"
	return arrowblock.New(testkit.FromJSON(memory.DefaultAllocator, schema, values))
}

// shuffled sends the ids up to n by a route, which has been through JSON as in a plan.
func shuffled(r *rig.Rig, route sinks.Route, partitions, n int, options ...sinks.Option) [][]int64 {
	r.Helper()
	var copied sinks.Route
	r.Check(json.Unmarshal(testkit.Must(json.Marshal(route)), &copied))
	ex := r.Exchange(1, partitions, copied)
	sink := r.Sink(ex, 0, options...)
	return r.ReadAll(r.Sources(ex), func() error { return r.Produce(sink, 0, 1, n, 1) })
}

func holding(partitions [][]int64, id int64) (count int) {
	for _, ids := range partitions {
		if slices.Contains(ids, id) {
			count++
		}
	}
	return count
}

func TestSpreadAndReplicatedKeysStillMeetOnce(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		// Of the letters that are the rows' texts, two are named: under another name, and in a dictionary.
		words := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrowblock.Text}
		keys := []arrowblock.Block{column("other", words, `"a"`), {}, column("other", words, `"c" null`)}
		spread := shuffled(r, testkit.Must(sinks.Hash("text").Spread(keys...)), 4, 26*40)
		replicated := shuffled(r, testkit.Must(sinks.Hash("text").Replicate(keys...)), 4, 26*40)
		r.WantSplit(spread, 26*40)
		for p, ids := range spread {
			named := 0
			for _, id := range ids {
				if id%26 == 0 || id%26 == 2 {
					named++
				}
				if !slices.Contains(replicated[p], id%26) {
					r.Fatalf("row %d is in partition %d, and its partner is not", id, p)
				}
			}
			if named != 20 || !slices.IsSorted(replicated[p]) {
				r.Errorf("partition %d has %d of the 80 rows that are spread, and the replicated ones %v", p, named, replicated[p])
			}
		}
		if a, b := holding(replicated, 0), holding(replicated, 1); a != 4 || b != 1 {
			r.Errorf("a named key is in %d partitions, and another in %d", a, b)
		}
	})
}

func TestACustomRouterCanSendARowEverywhere(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		got := shuffled(r, sinks.Custom(), 3, 4, sinks.WithRouter(func(_ arrowblock.Block, partitions []int32) error {
			copy(partitions, []int32{1, sinks.Everywhere, 1, 0})
			return nil
		}))
		if fmt.Sprint(got) != "[[1 3] [0 1 2] [1]]" {
			r.Errorf("got %v", got)
		}
	})
}

func TestRangesByKeyTakeEqualAndMissingBounds(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		down := []arrowblock.SortKey{{Column: "id", Descending: true}}
		if got := shuffled(r, testkit.Must(sinks.RangeBy(down, column("id", arrowblock.Int64, "1 4 4"))), 5, 6); fmt.Sprint(got) != "[[5] [] [2 3 4] [0 1] []]" {
			r.Errorf("got %v", got)
		}
		if got := shuffled(r, testkit.Must(sinks.BalancedRanges(down, 2)), 2, 2); fmt.Sprint(got) != "[[0 1] []]" {
			r.Errorf("with no samples: %v", got)
		}
		samples := []arrowblock.Block{column("id", arrowblock.Int64, "90 10 50 30 70"), column("id", arrowblock.Int64, "0 20 40 60 80 99 5")}
		for p, ids := range shuffled(r, testkit.Must(sinks.BalancedRanges(down, 4, samples...)), 4, 100) {
			if len(ids) < 10 || len(ids) > 35 {
				r.Errorf("partition %d has %d of 100 rows", p, len(ids))
			}
		}
		_, err := r.From.Sink(r.Exchange(1, 2, testkit.Must(sinks.RangeBy(down, column("id", arrowblock.Double, "1")))), 0, rig.Schema)
		r.WantErr(err, weir.ErrSchema, "bounds")
	})
}

func TestRoutesThatCannotWorkAreRefusedWithoutASchema(t *testing.T) {
	by := []arrowblock.SortKey{{Column: "id"}}
	for want, route := range map[string]sinks.Route{
		"must ascend":    sinks.Range("k", 90, 42, 1),
		"up to 3 bounds": testkit.Must(sinks.RangeBy(by, column("id", arrowblock.Int64, "1 2 3 4"))),
		"corrupt":        {Kind: sinks.KindKeyRange, SortBy: by, Keys: []byte("junk")},
		"takes SortBy":   {Kind: sinks.KindKeyRange},
		"only a hash":    {Kind: sinks.KindBroadcast, Skew: sinks.SkewSpread, Keys: []byte{1}},
	} {
		if err := route.Validate(4); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, bounds := range [][]string{{"9", "10", "1e3"}, {"10", "9", "a"}, {"2026-01-31T12:00:00+09:00", "2026-01-31T05:00:00Z", "2026-02-01"}} {
		testkit.Check(t, sinks.Range("k", bounds...).Validate(4))
	}
	if _, err := sinks.Hash("a", "b").Spread(column("a", arrowblock.Int64, "1")); !strings.Contains(fmt.Sprint(err), "has 2 columns") {
		t.Errorf("got %v", err)
	}
}

// skewedBlock has 40% of its rows on the key 7, 5% on 8, and the rest on many.
func skewedBlock(rng *rand.Rand, rows int) arrowblock.Block {
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "k", Type: arrowblock.Int64}}, nil))
	for range rows {
		key := 1000 + rng.Int64N(1000)
		if chance := rng.IntN(100); chance < 45 {
			key = int64(7 + chance/40)
		}
		b.Field(0).(*array.Int64Builder).Append(key)
	}
	return arrowblock.New(b.NewRecord())
}

func TestASinkTellsItsHeaviestKeys(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		rng := rand.New(rand.NewPCG(1, 1))
		for partitions := 2; partitions <= 6; partitions += 2 {
			sink := testkit.Must(r.From.Sink(r.Exchange(1, partitions, sinks.Hash("k")), 0, skewedBlock(rng, 1).Schema(), sinks.WithHeavyKeys()))
			for range 5 * partitions {
				r.Check(sink.Send(r.Ctx, skewedBlock(rng, 1000)))
			}
			sink.Close()
			heavy := sink.HeavyKeys()
			if len(heavy) != 2 {
				r.Fatalf("there are %d heavy keys", len(heavy))
			}
			for i, share := range []float64{0.4, 0.05} {
				if got := testkit.Rows(heavy[i].Key.Record())[0]; got != fmt.Sprint(7+i) || math.Abs(heavy[i].Share-share) > 0.03 {
					r.Errorf("key %d is %s, with %.3f", i, got, heavy[i].Share)
				}
			}
		}
	})
}

func TestHalfOfAllRowsOnOneKeyMakeAHotPartition(t *testing.T) {
	for partitions := 2; partitions <= 64; partitions++ {
		var stats weir.Stats
		for p := range partitions {
			stats.Channels = append(stats.Channels, weir.ChannelStats{ChannelID: weir.ChannelID{Partition: p}, Rows: int64(1000 + 100*(p%3))})
		}
		if _, _, hot := stats.HotPartition(); hot {
			t.Errorf("one of %d even partitions is hot", partitions)
		}
		stats.Channels[1].Rows += int64(1100 * partitions)
		if p, _, hot := stats.HotPartition(); !hot || p != 1 {
			t.Errorf("of %d partitions, %d is hot: %t", partitions, p, hot)
		}
	}
}

// BenchmarkHeavyKeys routes blocks of one column into local channels, with and without the sample in
// turn. Its "slowdown" is the ratio of the times.
func BenchmarkHeavyKeys(b *testing.B) {
	node := testkit.Must(broker.Open(b.Context(), broker.Config{Name: "n", SendMemory: 1 << 30}))
	defer func() { testkit.Check(b, node.Close()) }()
	block := skewedBlock(rand.New(rand.NewPCG(1, 1)), 8192)
	var took [2]time.Duration
	for run := 0; b.Loop(); run++ {
		for arm, options := range [][]sinks.Option{nil, {sinks.WithHeavyKeys()}} {
			ex := broker.Exchange{ID: fmt.Sprint(run, "-", arm), Producers: []string{"n"}, Consumers: slices.Repeat([]string{"n"}, 16), Route: sinks.Hash("k")}
			sink, start := testkit.Must(node.Sink(ex, 0, block.Schema(), options...)), time.Now()
			for range 500 { // four million rows
				testkit.Check(b, sink.Send(b.Context(), block))
			}
			took[arm] += time.Since(start)
			sink.Close()
		}
	}
	b.ReportMetric(float64(took[1])/float64(took[0]), "slowdown")
}

func TestARouterThatGivesMinusOneIsAnError(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		sink := r.Sink(r.Exchange(1, 2, sinks.Custom()), 0, sinks.WithRouter(func(_ arrowblock.Block, partitions []int32) error {
			partitions[0] = -1
			return nil
		}))
		defer sink.Close()
		if err := r.Send(sink, 0, 1, 1); !strings.Contains(fmt.Sprint(err), "partition -1") {
			r.Errorf("got %v", err)
		}
	})
}

func TestARouteNamesOnlySoManyKeys(t *testing.T) {
	keys := column("id", arrowblock.Int64, strings.Repeat("1 ", 1<<16)+"2")
	if _, err := sinks.Hash("id").Spread(keys); !strings.Contains(fmt.Sprint(err), "up to 65536 keys") {
		t.Errorf("got %v", err)
	}
}
