package redis_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/redis"
)

const rows = 300

var schema = arrowblock.Series(arrowblock.Column{Name: "text", Type: arrowblock.Text})

// text is 100 kB for each row, but 20 MB for one.
func text(row int) string {
	word := fmt.Sprintf("row %5d;", row)
	if row == rows/2 {
		return strings.Repeat(word, 2_000_000)
	}
	return strings.Repeat(word, 10_000)
}

func node(t *testing.T, url, name string) *broker.Node {
	t.Helper()
	n, err := broker.Open(t.Context(), broker.Config{
		Name: name, URL: url, Drivers: map[string]plugins.Driver{"redis": redis.Driver{}}, SendMemory: 8 << 20, ReceiveMemory: 8 << 20,
	})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, n.Close()) })
	return n
}

func produce(ctx context.Context, n *broker.Node, ex broker.Exchange) error {
	sink, err := n.Sink(ex, 0, schema)
	if err != nil {
		return err
	}
	defer sink.Close()
	builder := testkit.Must(arrowblock.NewBuilder(schema, arrowblock.BuilderConfig{}))
	defer builder.Release()
	for row := range rows {
		testkit.Must(0, builder.Append(row, text(row)))
		block := builder.Build()
		err := sink.Send(ctx, block)
		if block.Release(); err != nil {
			return err
		}
	}
	return sink.Finish(ctx)
}

// consume checks every row, and calls after with the number of each.
func consume(t *testing.T, n *broker.Node, ex broker.Exchange, after func(row int)) {
	t.Helper()
	source := testkit.Must(n.Source(ex, 0))
	defer source.Close()
	row := 0
	for block, err := range source.All(t.Context()) {
		testkit.Check(t, err)
		for i := range block.Len() {
			if block.Column(1).(*array.String).Value(i) != text(row) {
				t.Fatalf("row %d is wrong", row)
			}
			after(row)
			row++
		}
	}
	if row != rows {
		t.Errorf("got %d rows", row)
	}
}

// live runs an exchange from a to b, and closes both.
func live(t *testing.T, url string, after func(row int)) {
	t.Helper()
	a, b := node(t, url, "a"), node(t, url, "b")
	ex := broker.Exchange{Query: "q", ID: "x", Producers: []string{"a"}, Consumers: []string{"b"}}
	produced := make(chan error, 1)
	go func() { produced <- produce(t.Context(), a, ex) }()
	consume(t, b, ex, after)
	testkit.Check(t, next(t, produced))
	testkit.Check(t, a.Close())
	testkit.Check(t, b.Close())
}

func TestALiveExchangeLeavesNoRowsOnTheServer(t *testing.T) {
	url := testkit.Redis(t, "--maxmemory-policy", "allkeys-lru") // which only the store refuses
	server := admin(t, url)
	live(t, url, func(row int) {
		if row == rows-1 {
			eventually(t, "the inbox has given back its memory", func() bool {
				return testkit.Must(server.MemoryUsage(t.Context(), dataOfB, 0).Result()) < 64<<10
			})
		}
	})
	for _, key := range keys(t, server) { // a last word to a node that has closed
		if !strings.HasSuffix(key, ":control") || server.TTL(t.Context(), key).Val() <= 0 {
			t.Errorf("%s is left", key)
		}
	}
}

func TestALiveExchangeOutlivesAnEmptyRestart(t *testing.T) {
	url := testkit.Redis(t)
	live(t, url, func(row int) {
		if row == 10 {
			testkit.Redis(t, "--port", shutDown(t, url))
		}
	})
}

func TestAStoredExchangeOutlivesItsProducerAndARestart(t *testing.T) {
	durable := []string{"--dir", t.TempDir(), "--appendonly", "yes"}
	url := testkit.Redis(t, durable...)
	ex := broker.Exchange{ID: "kept", Stored: true, Producers: make([]string, 1), Consumers: make([]string, 1)}
	producer, reader := node(t, url, ""), node(t, url, "")
	testkit.Check(t, produce(t.Context(), producer, ex))
	testkit.Check(t, producer.Close())
	testkit.Redis(t, append(durable, "--port", shutDown(t, url))...)

	info, err := reader.Lookup(t.Context(), "kept")
	if err != nil || info.TotalRows() != rows || info.Bytes < 49e6 {
		t.Fatalf("got %+v, %v", info, err)
	}
	consume(t, reader, info.Exchange, func(int) {})
	testkit.Check(t, reader.Delete(t.Context(), "kept"))
	if left := keys(t, admin(t, url)); len(left) > 0 {
		t.Errorf("left %q", left)
	}
}
