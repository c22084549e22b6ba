// Package live runs the live exchanges of the commands and the gateway, whose ends know only a name.
//
// Such an exchange has a node for each producer and partition, named after it. A reader learns the
// rest from producer 0, through a small exchange of its own, which works over any channel type and
// whichever of the two starts first.
package live

import (
	"context"
	"errors"
	"sync"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/channel/naming"
	"github.com/weir/weir/internal/transfer/receiving"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// ProducerNode returns the name of the node on which a producer runs.
func ProducerNode(name string, i int) string { return naming.ProducerNode(name, i) }

// Sink returns a producer's sink, in the live exchange with the name and shape of plan. node is its [ProducerNode].
func Sink(node *broker.Node, plan broker.Exchange, producer int, schema *arrow.Schema) (*sinks.Shuffle, error) {
	d := definition{
		Producers: len(plan.Producers), Partitions: len(plan.Consumers),
		Route: plan.Route, Order: plan.Order, SortBy: plan.SortBy, Compression: plan.Compression,
	}
	if producer == 0 {
		if err := announce(node, plan.ID, d); err != nil {
			return nil, err
		}
	}
	return node.Sink(d.exchange(plan.ID), producer, schema)
}

// An Opener opens a node with a name, as one of so many that divide a budget.
type Opener func(ctx context.Context, name string, nodes int) (*broker.Node, error)

// A Reader is the nodes that read one partition of an exchange, or all.
type Reader struct {
	open      Opener
	name      string
	partition int
	nodes     []*broker.Node
}

// NewReader connects. partition may be [receiving.All]. The caller closes the Reader.
func NewReader(ctx context.Context, open Opener, name string, partition int) (*Reader, error) {
	first, err := open(ctx, naming.PartitionNode(name, max(partition, 0)), 1)
	if err != nil {
		return nil, err
	}
	return &Reader{open, name, partition, []*broker.Node{first}}, nil
}

// Source waits for producer 0 to start, and returns the rows as one stream.
func (r *Reader) Source(ctx context.Context) (*sources.Source, error) {
	ex, err := adopt(ctx, r.nodes[0], r.name, max(r.partition, 0))
	if err != nil {
		return nil, err
	}
	from, to, err := receiving.Partitions(ex, r.partition)
	if err != nil {
		return nil, err
	}
	var all []*sources.Source
	for partition := from; partition < to; partition++ {
		if partition > from {
			node, err := r.open(ctx, ex.Consumers[partition], to-from)
			if err != nil {
				return nil, err
			}
			r.nodes = append(r.nodes, node)
		}
		source, err := r.nodes[partition-from].Source(ex, partition)
		if err != nil {
			return nil, err
		}
		all = append(all, source)
	}
	return receiving.Join(ex, all), nil
}

// Close closes the nodes side by side, as each may linger. That fails any channel still open.
func (r *Reader) Close() error {
	failures := make([]error, len(r.nodes))
	var closing sync.WaitGroup
	for i, node := range r.nodes {
		closing.Go(func() { failures[i] = node.Close() })
	}
	closing.Wait()
	return errors.Join(failures...)
}
