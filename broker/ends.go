package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/protocol"
	"github.com/weir/weir/internal/channel/queue"
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

const localType = "local"

// Sink returns the sink of one producer, which a live exchange must place on this
// node. Its blocks have the given columns. The caller closes it.
//
// In a stored exchange the sink is one attempt, and has finished once the store
// has all its rows and its commit.
func (n *Node) Sink(ex Exchange, producer int, schema *arrow.Schema, options ...sinks.Option) (*sinks.Shuffle, error) {
	if schema == nil {
		return nil, ex.wrap(errors.New("a sink needs a schema"))
	}
	id := endID{ex.Query, ex.ID, weir.RoleSink, producer, ex.Stored}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.checkEnd(ex, id); err != nil {
		return nil, err
	}
	q := n.query(ex.Query)
	e := &end{id: id, account: q.send.Child(n.config.EndShare)}
	w := wiring.Sink{
		Schema: schema, Order: ex.Order, Compression: arrowipc.Codec(ex.Compression), Abilities: ex.abilities(),
		First: ex.channel(producer, 0), Peers: ex.nodes(ex.Consumers),
		Account: e.account, Allocator: n.config.Allocator, FlushInterval: cmp.Or(ex.FlushInterval, n.config.FlushInterval),
		Logger: n.config.Logger, Ended: func(last weir.Stats) { n.retire(q, e, last) },
	}
	if ex.Stored {
		n.wireStoredSink(&w, ex)
	} else {
		n.wireLiveSink(&w, ex)
	}
	sink, err := sinks.NewShuffle(w, ex.Route, options...)
	if err != nil {
		return nil, ex.wrap(err)
	}
	n.enlist(q, e, ex, sink)
	return sink, nil
}

func (n *Node) wireLiveSink(w *wiring.Sink, ex Exchange) {
	via, _ := n.via(ex.Via) // nil only if all channels are local
	if via != nil {
		w.MaxPayload = via.port.MaxPayload()
	}
	fingerprint := ex.fingerprint()
	w.Connect = func(id weir.ChannelID) (channel.Writer, string) {
		if peer := ex.Consumers[id.Partition]; !ex.isLocal(n.config.Name, peer) {
			return via.port.OpenSender(protocol.Spec{ID: id, Peer: peer, Fingerprint: fingerprint}), via.scheme
		}
		return n.locals.meet(id, fingerprint, weir.RoleSink).Writer(w.Schema), localType
	}
}

// Source returns the source of one partition, which a live exchange must place on
// this node. It gathers all producers or, in a sorted exchange, merges them. The
// caller closes it.
//
// In a stored exchange it waits for each producer to commit, and checks what it
// reads against the commit.
func (n *Node) Source(ex Exchange, partition int, options ...SourceOption) (*sources.Source, error) {
	width, share := len(ex.Producers), n.config.EndShare
	if ex.Order != arrowblock.Unsorted {
		// A merge waits for one channel at a time, so each needs memory of its own. The
		// rest is for the block of each that the merge holds.
		width, share = 1, share*2/3
	}
	all, err := n.openSources(ex, partition, width, share, options)
	if err != nil {
		return nil, err
	} else if len(all) > 1 {
		return sources.Merge(ex.Order, all...), nil
	}
	return all[0], nil
}

// Sources is Source, but with a source for each producer, for a reader that
// keeps them apart. They divide one source's memory, and each yields its own producer's
// markers and watermarks. The caller closes each.
func (n *Node) Sources(ex Exchange, partition int, options ...SourceOption) ([]*sources.Source, error) {
	return n.openSources(ex, partition, 1, n.config.EndShare, options)
}

// openSources makes the sources of a partition, each over width producers.
func (n *Node) openSources(ex Exchange, partition, width int, share float64, options []SourceOption) ([]*sources.Source, error) {
	id := endID{ex.Query, ex.ID, weir.RoleSource, partition, ex.Stored}
	reading, err := readingOf(ex, partition, options)
	if err != nil {
		return nil, ex.wrap(err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.checkEnd(ex, id); err != nil {
		return nil, err
	}
	q, all := n.query(ex.Query), make([]*sources.Source, len(ex.Producers)/width)
	fingerprint := sync.OnceValue(ex.fingerprint) // which takes long for many partitions, and only a live exchange needs
	peers := ex.nodes(ex.Producers)
	for i := range all {
		e := &end{id: id, account: q.receive.Child(share / float64(len(all)))}
		w := wiring.Source{
			Peers: peers, Account: e.account, Abilities: ex.abilities(), Sorted: ex.Order != arrowblock.Unsorted, Timed: ex.timed(),
			Ended: func(last weir.Stats) { n.retire(q, e, last) },
		}
		for producer := range width {
			w.Channels = append(w.Channels, ex.channel(i*width+producer, partition))
		}
		if ex.Stored {
			n.wireStoredSource(&w, ex, reading)
		} else {
			n.wireLiveSource(&w, ex, fingerprint())
		}
		all[i] = sources.New(w)
		n.enlist(q, e, ex, all[i])
	}
	return all, nil
}

func (n *Node) wireLiveSource(w *wiring.Source, ex Exchange, fingerprint uint64) {
	via, _ := n.via(ex.Via)
	var lender *protocol.Lender // made for the first remote channel
	w.Connect = func(id weir.ChannelID) (channel.Reader, string) {
		peer := ex.Producers[id.Producer]
		if ex.isLocal(n.config.Name, peer) {
			return queue.Reader{Queue: n.locals.meet(id, fingerprint, weir.RoleSource)}, localType
		}
		if lender == nil {
			lender = via.port.NewLender(w.Account, len(w.Channels))
		}
		return lender.Open(protocol.Spec{ID: id, Peer: peer, Fingerprint: fingerprint}), via.scheme
	}
}

// checkEnd returns an error unless this node may create an end.
func (n *Node) checkEnd(ex Exchange, id endID) error {
	if err := ex.Validate(); err != nil {
		return err
	}
	own, others := ex.Producers, ex.Consumers
	if id.role == weir.RoleSource {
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
	case ex.Stored:
		_, err := n.store(ex.Via)
		return ex.wrap(err)
	case own[id.index] != n.config.Name:
		return ex.wrap(fmt.Errorf("%s belongs on node %q, and this is %q", id, own[id.index], n.config.Name))
	case used || n.queries[ex.Query].has(id):
		return ex.wrap(fmt.Errorf("%s is %w; give each run of a query an ID of its own", id, weir.ErrDuplicate))
	}
	if slices.ContainsFunc(others, func(peer string) bool { return !ex.isLocal(n.config.Name, peer) }) {
		_, err := n.via(ex.Via)
		return ex.wrap(err)
	}
	return nil
}
