package tcp_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/tcp"
	"github.com/weir/weir/sinks"
)

var schema = arrowblock.Series(arrowblock.Column{Name: "text", Type: arrowblock.Text})

func openBroker(t *testing.T, d plugins.Driver, name, url string) *broker.Node {
	t.Helper()
	n, err := broker.Open(t.Context(), broker.Config{Name: name, URL: url, Drivers: map[string]plugins.Driver{"tcp": d}})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, n.Close()) })
	return n
}

func produce(ctx context.Context, n *broker.Node, ex broker.Exchange, producer int, rows []string) error {
	sink := testkit.Must(n.Sink(ex, producer, schema))
	defer sink.Close()
	builder := testkit.Must(arrowblock.NewBuilder(schema, arrowblock.BuilderConfig{}))
	defer builder.Release()
	for some := range slices.Chunk(rows, 200) {
		for i, row := range some {
			if err := builder.Append(i, row); err != nil {
				return err
			}
		}
		block := builder.Build()
		err := sink.Send(ctx, block)
		block.Release()
		if err != nil {
			return err
		}
	}
	return sink.Finish(ctx)
}

func consume(ctx context.Context, n *broker.Node, ex broker.Exchange, partition int) (rows []string, err error) {
	source := testkit.Must(n.Source(ex, partition))
	defer source.Close()
	for block, err := range source.All(ctx) {
		if err != nil {
			return nil, err
		}
		for i := range block.Len() {
			rows = append(rows, strings.Clone(block.Column(1).(*array.String).Value(i)))
		}
	}
	return rows, nil
}

// exchange has each producer send the rows, and returns what each partition got.
func exchange(t *testing.T, nodes map[string]*broker.Node, ex broker.Exchange, rows []string) ([][]string, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	got := make([][]string, len(ex.Consumers))
	for i, name := range ex.Producers {
		group.Go(func() error { return produce(ctx, nodes[name], ex, i, rows) })
	}
	for i, name := range ex.Consumers {
		group.Go(func() (err error) {
			got[i], err = consume(ctx, nodes[name], ex, i)
			return err
		})
	}
	return got, group.Wait()
}

func makeRows(n int) (rows []string) {
	for i := range n {
		rows = append(rows, fmt.Sprintf("%0500d", i))
	}
	return rows
}

var fromAToB = broker.Exchange{ID: "x", Producers: []string{"a"}, Consumers: []string{"b"}}

func TestAShuffleAmongThreeNodes(t *testing.T) {
	for name, url := range tcp.PlainAndTLS(t) {
		t.Run(name, func(t *testing.T) {
			names, nodes, rows := []string{"a", "b", "any name/at all"}, map[string]*broker.Node{}, makeRows(5000)
			for _, name := range names {
				nodes[name] = openBroker(t, tcp.Driver{}, name, url)
			}
			got, err := exchange(t, nodes, broker.Exchange{ID: "x", Producers: names, Consumers: names, Route: sinks.Hash("text")}, rows)
			testkit.Check(t, err)
			all, want := slices.Concat(got...), slices.Repeat(rows, 3)
			slices.Sort(all)
			slices.Sort(want)
			if !slices.Equal(all, want) {
				t.Errorf("got %d rows, which are not the %d sent", len(all), len(want))
			}
		})
	}
}

func TestARowOf20MB(t *testing.T) {
	nodes := map[string]*broker.Node{"a": openBroker(t, tcp.Driver{}, "a", "tcp://"), "b": openBroker(t, tcp.Driver{}, "b", "tcp://")}
	rows := []string{"before", strings.Join(makeRows(40_000), ""), "after"}
	got, err := exchange(t, nodes, fromAToB, rows)
	testkit.Check(t, err)
	if !slices.Equal(got[0], rows) {
		t.Error("the rows changed")
	}
}

func TestRowsAreExactThoughConnectionsAreCut(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	d := &tcp.Proxied{T: t}
	nodes := map[string]*broker.Node{"a": openBroker(t, d, "a", "tcp://"), "b": openBroker(t, d, "b", "tcp://")}
	cuts := d.Cuts(1)
	cuts.Store(3)
	rows := makeRows(20_000)
	got, err := exchange(t, nodes, fromAToB, rows)
	testkit.Check(t, err)
	if !slices.Equal(got[0], rows) {
		t.Errorf("got %d rows, which are not the %d sent", len(got[0]), len(rows))
	}
	if left := cuts.Load(); left > 0 {
		t.Errorf("%d cuts did not happen", left)
	}
}

func TestAWrongTokenFailsTheExchange(t *testing.T) {
	nodes := map[string]*broker.Node{
		"a": openBroker(t, tcp.Driver{}, "a", "tcp://?token=one"), "b": openBroker(t, tcp.Driver{}, "b", "tcp://?token=two"),
	}
	if _, err := exchange(t, nodes, fromAToB, makeRows(1)); err == nil || !strings.Contains(err.Error(), "token differs") {
		t.Errorf("got %v", err)
	}
}
