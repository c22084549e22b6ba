package integration

import (
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// A meter is nodes in this process, with a server in another.
type meter struct {
	*testing.B
	url string
}

func newMeter(b *testing.B) meter {
	b.Helper()
	program := testkit.Must(exec.Command("go", "list", "-m", "-f", "{{.Version}}", "github.com/nats-io/nats-server/v2").Output())
	return meter{b, testkit.StartNATS(b, testkit.BuildNATS(b, strings.TrimSpace(string(program))))}
}

func (b meter) node(name string) *broker.Node {
	node := testkit.Must(broker.Open(b.Context(), broker.Config{Name: name, URL: b.url}))
	b.Cleanup(func() { testkit.Check(b, node.Close()) })
	return node
}

var series = arrowblock.Series(arrowblock.Column{Name: "id", Type: arrowblock.Int64})

// produce sends rows whose times and ids count up.
func (b meter) produce(node *broker.Node, ex broker.Exchange, producer, rows int) error {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, series)
	for i := range rows {
		builder.Field(0).(*array.TimestampBuilder).Append(arrow.Timestamp(i))
		builder.Field(1).(*array.Int64Builder).Append(int64(i))
	}
	sink := testkit.Must(node.Sink(ex, producer, series))
	if err := sink.Send(b.Context(), arrowblock.New(builder.NewRecord())); err != nil {
		return err
	}
	return sink.Finish(b.Context())
}

// readAll reads every partition at once, as weir recv does if they are sorted.
func (b meter) readAll(node *broker.Node, ex broker.Exchange, want int) {
	all := make([]*sources.Source, len(ex.Consumers))
	for partition := range all {
		all[partition] = testkit.Must(node.Source(ex, partition))
	}
	for block, err := range sources.Gather(all...).All(b.Context()) {
		testkit.Check(b, err)
		want -= block.Len()
	}
	if want != 0 {
		b.Fatalf("%d rows are missing", want)
	}
}

// cost returns the seconds that something takes, and the mebibytes that it allocates.
func cost(do func()) (seconds, allocated float64) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	do()
	runtime.ReadMemStats(&after)
	return time.Since(start).Seconds(), float64(after.TotalAlloc-before.TotalAlloc) / miB
}

// BenchmarkSmallExchanges compares what 50 exchanges of 6 x 3 channels allocate, stored and live.
func BenchmarkSmallExchanges(tb *testing.B) {
	b, serial := newMeter(tb), 0
	from, to := b.node("from"), b.node("to")
	run := func(stored bool) (allocated float64) {
		_, allocated = cost(func() {
			for range 50 {
				serial++
				ex := broker.Exchange{
					ID: fmt.Sprint("x", serial), Stored: stored, Route: sinks.Hash("id"),
					Producers: slices.Repeat([]string{"from"}, 6), Consumers: slices.Repeat([]string{"to"}, 3),
				}
				var producing errgroup.Group
				for producer := range ex.Producers {
					producing.Go(func() error { return b.produce(from, ex, producer, 200) })
				}
				b.readAll(to, ex, 6*200)
				if testkit.Check(b, producing.Wait()); stored {
					testkit.Check(b, to.Delete(b.Context(), ex.ID))
				}
			}
		})
		return allocated
	}
	for b.Loop() {
		live, stored := run(false), run(true)
		b.ReportMetric(live, "live-MiB")
		b.ReportMetric(stored, "stored-MiB")
		b.ReportMetric(stored/live, "ratio")
	}
}

// BenchmarkStoredWidth compares reading an exchange with reading one that has four times
// its partitions, or its producers. Work that is linear gives ratios of four.
func BenchmarkStoredWidth(tb *testing.B) {
	b := newMeter(tb)
	writer := b.node("")
	store := func(producers, partitions int) broker.Exchange {
		ex := broker.Exchange{
			ID: fmt.Sprint(producers, "x", partitions), Stored: true, Route: sinks.Hash("id"), Order: arrowblock.Ascending,
			Producers: make([]string, producers), Consumers: make([]string, partitions),
		}
		var producing errgroup.Group
		producing.SetLimit(16)
		for producer := range producers {
			producing.Go(func() error { return b.produce(writer, ex, producer, 16*partitions) })
		}
		testkit.Check(b, producing.Wait())
		return ex
	}
	pairs := map[string][2]broker.Exchange{"partitions": {store(1, 4096), store(1, 16384)}, "producers": {store(1024, 1), store(4096, 1)}}
	for b.Loop() {
		for what, pair := range pairs {
			var seconds, allocated [2]float64
			for i, ex := range pair {
				reader := b.node("")
				seconds[i], allocated[i] = cost(func() { b.readAll(reader, ex, 16*len(ex.Producers)*len(ex.Consumers)) })
			}
			b.Logf("%s: %.2f s, %.0f MiB allocated", what, seconds, allocated)
			b.ReportMetric(seconds[1]/seconds[0], what+"-time-ratio")
			b.ReportMetric(allocated[1]/allocated[0], what+"-memory-ratio")
		}
	}
}
