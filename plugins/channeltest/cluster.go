package channeltest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// A cluster is two nodes on the channel type.
type cluster struct {
	*trial
	nodes [2]*broker.Node
}

// cluster opens nodes that must have returned all their memory when they close.
func (t *trial) cluster(driver plugins.Driver, budget int64) (*cluster, error) {
	c, mem := &cluster{trial: t}, memory.NewCheckedAllocator(memory.NewGoAllocator())
	t.closing(func() error {
		if leaked := mem.CurrentAlloc(); leaked != 0 {
			return fmt.Errorf("%d bytes of frames outlast their nodes", leaked)
		}
		return nil
	})
	scheme, _, _ := strings.Cut(t.URL, "://")
	for i := range c.nodes {
		node, err := broker.Open(t.ctx, broker.Config{
			Name: fmt.Sprint(t.prefix, i), URL: t.URL, Drivers: map[string]plugins.Driver{strings.ToLower(scheme): driver},
			SendMemory: budget, ReceiveMemory: budget, Allocator: mem, Logger: t.logger(),
		})
		if err != nil {
			return nil, err
		}
		t.closing(node.Close)
		c.nodes[i] = node
	}
	return c, nil
}

// exchange has its producers on the first node, and its partitions on the second.
func (c *cluster) exchange(producers, partitions int) broker.Exchange {
	return broker.Exchange{
		ID: c.prefix + "rows", Route: sinks.Hash("id"),
		Producers: slices.Repeat([]string{c.nodes[0].Name()}, producers),
		Consumers: slices.Repeat([]string{c.nodes[1].Name()}, partitions),
	}
}

func (c *cluster) node(name string) *broker.Node {
	if name == c.nodes[0].Name() {
		return c.nodes[0]
	}
	return c.nodes[1]
}

// ends returns those of the channel from producer 0 to partition 0.
func (c *cluster) ends(ex broker.Exchange, tb table) (*sinks.Shuffle, *sources.Source, error) {
	sink, sinkErr := c.node(ex.Producers[0]).Sink(ex, 0, tb.schema)
	source, sourceErr := c.node(ex.Consumers[0]).Source(ex, 0)
	return sink, source, errors.Join(sinkErr, sourceErr)
}

// shuffle runs a whole exchange, and checks every row.
func (c *cluster) shuffle(ex broker.Exchange, tb table, blocks, rows int) error {
	tasks, ctx := errgroup.WithContext(c.ctx)
	for p, name := range ex.Producers {
		tasks.Go(func() error {
			sink, err := c.node(name).Sink(ex, p, tb.schema)
			if err == nil {
				err = tb.send(ctx, sink, p*blocks*rows, blocks, rows)
			}
			if err == nil {
				err = sink.Finish(ctx)
			}
			return err
		})
	}
	partitions := make([][]int64, len(ex.Consumers))
	for p, name := range ex.Consumers {
		tasks.Go(func() error {
			source, err := c.node(name).Source(ex, p)
			if err == nil {
				partitions[p], err = tb.read(ctx, source)
			}
			return err
		})
	}
	if err := tasks.Wait(); err != nil {
		return err
	}
	return wantAll(partitions, len(ex.Producers), blocks*rows)
}
