package sinks_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func TestEveryLayoutPassesThroughEveryRoute(t *testing.T) {
	notes := arrow.NewMetadata([]string{"unit", arrowblock.TimeKey}, []string{"°C", "c5"})
	fields := testkit.EveryLayout.Fields()
	fields[3].Metadata = notes
	annotated := arrow.NewSchema(fields, &notes)
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		var blocks []arrowblock.Block
		for seed := range uint64(4) {
			rec := testkit.Random(r.Mem, annotated, 200, rand.New(rand.NewPCG(seed, 0)))
			whole := arrowblock.New(rec)
			blocks = append(blocks, whole.Slice(int(seed), 200>>seed))
			whole.Release()
			rec.Release()
			defer blocks[seed].Release()
		}
		for _, route := range []sinks.Route{sinks.Hash("c5", "c8", "c18"), sinks.RoundRobin(), sinks.Range("c19", "f", "p"), sinks.TimeBucket(5e6)} {
			r.WantPassed(r.Exchange(1, 3, route), 1, blocks)
		}
		r.WantPassed(r.Exchange(1, 3, sinks.Broadcast()), 3, blocks)
	})
}

func wideTable(rows int) []arrowblock.Block {
	return rig.Table(rows, func(row, column int) string { return fmt.Sprint(row + column) }, slices.Repeat([]arrow.DataType{arrowblock.Int64}, 50)...)
}

func TestAWideTableSpreadsOverManyPartitionsWithinBudget(t *testing.T) {
	blocks := wideTable(10_000)
	config := broker.Config{SendMemory: 32 * miB, ReceiveMemory: 32 * miB, URL: "tcp://"}
	for _, kind := range []string{"local", "tcp"} {
		t.Run(kind, func(t *testing.T) {
			r, rows := rig.New(t, kind, config, nil), 0
			r.Pass(r.Exchange(1, rig.Scale(512, 4096), sinks.Hash("c0")), func(block arrowblock.Block) { rows += block.Len() }, blocks)
			if r.WantWithinBudget(0); rows != 10_000 {
				t.Errorf("%d rows came", rows)
			}
		})
	}
}

// Nothing is read until all has been sent, so the peak does not depend on the reader's pace.
func TestAFewWideRowsInEachOfManyLocalChannelsStayWithinBudget(t *testing.T) {
	const rows = 2000
	block := wideTable(rows)[0]
	r := rig.New(t, "local", broker.Config{SendMemory: 8 * miB}, nil)
	ex := r.Exchange(1, 1024, sinks.Hash("c0"))
	sink := testkit.Must(r.From.Sink(ex, 0, block.Schema()))
	r.Check(sink.TrySend(block))
	sink.CloseSend()
	r.WantWithinBudget(0)

	var got []string
	all := sources.Gather(r.Sources(ex)...)
	for part, err := range all.All(r.Ctx) {
		r.Check(err)
		got = append(got, testkit.Rows(part.Record())...)
	}
	r.Check(sink.Finish(r.Ctx))
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(testkit.Rows(block.Record())))) {
		t.Errorf("the %d rows that came differ from the %d sent", len(got), rows)
	}
	if sent, read := rig.WireBytes(sink.Stats()), rig.WireBytes(all.Stats()); sent != read {
		t.Errorf("the sink counted %d bytes, and the source %d", sent, read)
	}
}

func TestNarrowDictionariesOfSeveralProducersKeepEveryValue(t *testing.T) {
	narrow := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrowblock.Text}
	var inputs [][]arrowblock.Block
	for p := range 3 {
		inputs = append(inputs, rig.Table(3000, func(row, column int) string {
			return []string{fmt.Sprintf("1970-01-01T00:00:%02d.%03dZ", row/100, row%100*3+p), fmt.Sprint(p, " word ", row%100)}[column]
		}, arrowblock.Timestamp, narrow))
	}
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		r.WantPassed(r.Sorted(3, 2, sinks.Hash("c1")), 1, inputs...)
		r.WantPassed(r.Exchange(1, 2, sinks.Hash("c1")), 1, slices.Concat(inputs...))
	})
}

func TestTheStatsNameAHotPartition(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		for _, tenths := range []int{0, 9} {
			blocks := rig.Table(5000, func(row, _ int) string { return fmt.Sprint(map[bool]int{false: row}[row%10 < tenths]) }, arrowblock.Int64)
			want := arrowblock.Partition(testkit.Must(arrowblock.NewHasher(blocks[0].Schema(), []string{"c0"}, 8)).Hash(blocks[0])[0], 8)
			partition, share, hot := r.WantPassed(r.Exchange(1, 8, sinks.Hash("c0")), 1, blocks).HotPartition()
			if hot != (tenths > 0) || hot && (partition != want || share < 0.9) {
				r.Errorf("with %d tenths on one key, partition %d has %.2f, and hot is %v", tenths, partition, share, hot)
			}
		}
	})
}
