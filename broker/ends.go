package broker

import (
	"errors"
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/protocol"
	"github.com/weir/weir/internal/queue"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

const localType = "local"

// Sink returns the sink of one producer, which ex must place on this node. Its
// blocks have the given columns. The caller closes it.
func (n *Node) Sink(ex Exchange, producer int, schema *arrow.Schema, options ...sinks.Option) (*sinks.Shuffle, error) {
	if schema == nil {
		return nil, ex.wrap(errors.New("a sink needs a schema"))
	}
	id, fingerprint := endID{ex.Query, ex.ID, roleSink, producer}, ex.fingerprint()
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.admit(ex, id); err != nil {
		return nil, err
	}
	q := n.query(ex.Query)
	e := &end{id: id, account: q.send.Child(n.config.EndShare)}
	w := sinks.Wiring{
		Schema: schema, Route: ex.Route, First: ex.channel(producer, 0), Partitions: len(ex.Consumers),
		Account: e.account, Allocator: n.config.Allocator, FlushInterval: n.config.FlushInterval,
		Ended: func() { n.retire(q, e) },
		Connect: func(id weir.ChannelID) (channel.End, string) {
			if peer := ex.Consumers[id.Partition]; peer != n.config.Name {
				return n.port.OpenSender(protocol.Spec{ID: id, Peer: peer, Fingerprint: fingerprint}), n.scheme
			}
			return n.locals.meet(id, fingerprint, roleSink).Writer(schema), localType
		},
	}
	if n.port != nil {
		w.MaxPayload = n.port.MaxPayload()
	}
	sink, err := sinks.NewShuffle(w, options...)
	if err != nil {
		return nil, ex.wrap(err)
	}
	n.enlist(q, e, sink)
	return sink, nil
}

// Source returns the source of one partition, which ex must place on this node.
// It gathers all producers. The caller closes it.
func (n *Node) Source(ex Exchange, partition int) (*sources.Source, error) {
	all, err := n.openSources(ex, partition, len(ex.Producers))
	if err != nil {
		return nil, err
	}
	return all[0], nil
}

// Sources is Source, but with a source for each producer, for a reader that
// keeps them apart. They divide one source's memory. The caller closes each.
func (n *Node) Sources(ex Exchange, partition int) ([]*sources.Source, error) {
	return n.openSources(ex, partition, 1)
}

// openSources makes the sources of a partition, each over width producers.
func (n *Node) openSources(ex Exchange, partition, width int) ([]*sources.Source, error) {
	id, fingerprint := endID{ex.Query, ex.ID, roleSource, partition}, ex.fingerprint()
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.admit(ex, id); err != nil {
		return nil, err
	}
	q, all := n.query(ex.Query), make([]*sources.Source, len(ex.Producers)/width)
	for i := range all {
		e := &end{id: id, account: q.receive.Child(n.config.EndShare / float64(len(all)))}
		var reader *protocol.Reader // made for the first remote channel
		w := sources.Wiring{
			Account: e.account, Ended: func() { n.retire(q, e) },
			Connect: func(id weir.ChannelID) (channel.End, string) {
				peer := ex.Producers[id.Producer]
				if peer == n.config.Name {
					return queue.Reader{Queue: n.locals.meet(id, fingerprint, roleSource)}, localType
				}
				if reader == nil {
					reader = n.port.NewReader(e.account, width)
				}
				return reader.Open(protocol.Spec{ID: id, Peer: peer, Fingerprint: fingerprint}), n.scheme
			},
		}
		for producer := range width {
			w.Channels = append(w.Channels, ex.channel(i*width+producer, partition))
		}
		all[i] = sources.New(w)
		n.enlist(q, e, all[i])
	}
	return all, nil
}

// admit checks that this node may create an end.
func (n *Node) admit(ex Exchange, id endID) error {
	if err := ex.Validate(); err != nil {
		return err
	}
	own, others := ex.Producers, ex.Consumers
	if id.role == roleSource {
		own, others = others, own
	}
	if cause, ok := n.aborted.Get(ex.Query); ok {
		return ex.wrap(cause)
	}
	_, used := n.used.Get(id)
	switch {
	case n.closed:
		return n.errClosed()
	case id.index < 0 || id.index >= len(own):
		return ex.wrap(fmt.Errorf("there is no %s; they run from 0 to %d", id, len(own)-1))
	case own[id.index] != n.config.Name:
		return ex.wrap(fmt.Errorf("%s belongs on node %q, and this is %q", id, own[id.index], n.config.Name))
	case used || n.queries[ex.Query].has(id):
		return ex.wrap(fmt.Errorf("%s is %w; give each run of a query an ID of its own", id, weir.ErrDuplicate))
	}
	for _, peer := range others {
		if n.port == nil && peer != n.config.Name {
			return ex.wrap(fmt.Errorf("node %q has no URL, and so cannot reach node %q", n.config.Name, peer))
		}
	}
	return nil
}
