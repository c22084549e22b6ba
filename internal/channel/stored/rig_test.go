package stored_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// onServers runs a test in a bubble, on a store with the optional methods and on one without.
func onServers(t *testing.T, test func(*testing.T, *server)) {
	t.Helper()
	for _, capable := range []bool{false, true} {
		t.Run(fmt.Sprint("optional methods=", capable), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newServer(t, 1, capable)) })
		})
	}
}

// A node stands for one process.
type node struct {
	*broker.Node
	link *link
}

func (s *server) node() node { return s.nodeWith(128 << 10) }

// roomyNode writes in batches of megabytes.
func (s *server) roomyNode() node { return s.nodeWith(16 << 20) }

func (s *server) nodeWith(sendMemory int64) node {
	l := &link{server: s}
	config := broker.Config{URL: "memory://", Drivers: map[string]plugins.Driver{"memory": l}, SendMemory: sendMemory, ReceiveMemory: sendMemory}
	n := node{testkit.Must(broker.Open(s.t.Context(), config)), l}
	s.t.Cleanup(func() { testkit.Check(s.t, n.Close()) })
	return n
}

func exchange(id string, producers, partitions int) broker.Exchange {
	return broker.Exchange{ID: id, Stored: true, Producers: make([]string, producers), Consumers: make([]string, partitions), Route: sinks.RoundRobin()}
}

var schema = arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrowblock.Int64}}, nil)

// blockRows makes a block a little more than a frame.
const blockRows, blockBytes = 512, 8 * 512

// send sends blocks of numbers that count up from first.
func send(ctx context.Context, sink sinks.Sink, first int64, blocks int) error {
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for range blocks {
		for range blockRows {
			b.Field(0).(*array.Int64Builder).Append(first)
			first++
		}
		block := arrowblock.New(b.NewRecord())
		err := sink.Send(ctx, block)
		if block.Release(); err != nil {
			return err
		}
	}
	return nil
}

func (n node) sink(ex broker.Exchange, producer int) *sinks.Shuffle {
	return testkit.Must(n.Sink(ex, producer, schema))
}

// produce runs one attempt to its end.
func (n node) produce(ex broker.Exchange, producer int, first int64, blocks int) error {
	ctx, sink := n.link.t.Context(), n.sink(ex, producer)
	if err := send(ctx, sink, first, blocks); err != nil {
		return err
	}
	return sink.Finish(ctx)
}

// gather returns all partitions as one source.
func (n node) gather(ex broker.Exchange, options ...broker.SourceOption) *sources.Source {
	var all []*sources.Source
	for partition := range ex.Consumers {
		all = append(all, testkit.Must(n.Source(ex, partition, options...)))
	}
	return sources.Gather(all...)
}

// read returns the numbers up to the end, or up to the error.
func read(ctx context.Context, source *sources.Source) (ids []int64, err error) {
	defer source.Close()
	for block, err := range source.All(ctx) {
		if err != nil {
			return ids, err
		}
		ids = append(ids, block.Column(0).(*array.Int64).Int64Values()...)
	}
	return ids, nil
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %q", got, want)
	}
}
