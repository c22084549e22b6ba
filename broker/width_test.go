package broker_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

// perItem runs work for few items and for many, in turn, and reports the ratio of their times for each.
func perItem(b *testing.B, few, many int, work func(id string, n int) time.Duration) {
	b.Helper()
	var took [2]time.Duration
	for run := 0; b.Loop(); run++ {
		for i := range many / few {
			took[0] += work(fmt.Sprint("few-", run, "-", i), few)
		}
		took[1] += work(fmt.Sprint("many-", run), many)
	}
	b.ReportMetric(float64(took[1].Microseconds())/float64(b.N*many), "µs-each")
	b.ReportMetric(float64(took[1])/float64(took[0]), "many/few")
}

func openNode(b *testing.B, name, url string) *broker.Node {
	b.Helper()
	node := testkit.Must(broker.Open(b.Context(), broker.Config{Name: name, URL: url}))
	b.Cleanup(func() { testkit.Check(b, node.Close()) })
	return node
}

func BenchmarkCreatingSources(b *testing.B) {
	node := openNode(b, "n", "")
	perItem(b, 1000, 10_000, func(id string, n int) time.Duration {
		ex := broker.Exchange{Query: id, ID: "x", Producers: []string{"n"}, Consumers: slices.Repeat([]string{"n"}, n), Route: sinks.Hash("k")}
		defer node.Abort(id, nil)
		start := time.Now()
		for partition := range n {
			testkit.Must(node.Source(ex, partition))
		}
		return time.Since(start)
	})
}

func BenchmarkLateProducers(b *testing.B) {
	from, to := openNode(b, "from", "tcp://"), openNode(b, "to", "tcp://")
	block := arrowblock.New(testkit.FromJSON(memory.DefaultAllocator, rig.Schema, `[{"id": 1, "text": "a"}]`))
	perItem(b, 100, 10_000, func(id string, n int) time.Duration {
		ex, start := broker.Exchange{ID: id, Open: true, Consumers: []string{"to"}}, time.Now()
		var running errgroup.Group
		running.SetLimit(9)
		running.Go(func() error {
			rows := 0
			for block, err := range testkit.Must(to.Source(ex, 0)).All(b.Context()) {
				rows += testkit.Must(block, err).Len()
			}
			if rows != n {
				return fmt.Errorf("%d rows came, of %d", rows, n)
			}
			return nil
		})
		for producer := range n {
			running.Go(func() error {
				sink := testkit.Must(from.Sink(ex, producer, rig.Schema))
				return errors.Join(sink.Send(b.Context(), block), sink.Finish(b.Context()))
			})
		}
		testkit.Check(b, errors.Join(from.Seal(b.Context(), ex, n), running.Wait()))
		return time.Since(start)
	})
}
