package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/protocol"
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

const localType = "local"

// Sink returns the sink of one producer, which a live exchange must place on this node, unless it
// is open. Its blocks have the given columns. The caller closes it.
//
// In a stored exchange the sink is one attempt, and has finished once the store
// has all its rows and its commit. In a continuous one it is the producer's latest run.
func (n *Node) Sink(ex Exchange, producer int, schema *arrow.Schema, options ...sinks.Option) (*sinks.Shuffle, error) {
	if schema == nil {
		return nil, ex.wrap(errors.New("a sink needs a schema"))
	}
	p, err := n.plans.check(ex)
	if err != nil {
		return nil, err
	} else if producer < 0 || producer >= ex.producerLimit() {
		return nil, ex.wrap(fmt.Errorf("there is no producer %d; they run from 0 to %d", producer, ex.producerLimit()-1))
	}
	return n.openSink(p, producer, schema, options)
}

func (n *Node) openSink(p plan, producer int, schema *arrow.Schema, options []sinks.Option) (*sinks.Shuffle, error) {
	ex, id := p.Exchange, endID{p.Query, p.ID, weir.RoleSink, producer, p.Stored}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.checkEnd(ex, id); err != nil {
		return nil, err
	}
	q := n.query(ex.Query)
	e := &end{id: id, account: q.send.Child(n.config.EndShare)}
	w := wiring.Sink{
		Schema: schema, Order: ex.order(), Compression: arrowipc.Codec(ex.Compression), Abilities: ex.abilities(),
		First: ex.channel(producer, 0), Peers: ex.nodes(ex.Consumers),
		Account: e.account, Allocator: n.config.Allocator, FlushInterval: cmp.Or(ex.FlushInterval, n.config.FlushInterval),
		Logger: n.config.Logger, Ended: func(last weir.Stats, err error) { n.retire(q, e, last, err) },
	}
	if ex.Stored {
		n.wireStoredSink(&w, ex)
	} else {
		n.wireLiveSink(&w, p)
	}
	sink, err := sinks.NewShuffle(w, ex.Route, options...)
	if err != nil {
		return nil, ex.wrap(err)
	}
	n.enlist(q, e, ex, sink)
	return sink, nil
}

// Source returns the source of one partition, which a live exchange must place on
// this node. It gathers all producers or, in a sorted exchange, merges them. The
// caller closes it.
//
// In a stored exchange it waits for each producer to commit, and checks what it
// reads against the commit. In a continuous one it ends at what was committed when it
// was first read, unless it is to [Follow].
func (n *Node) Source(ex Exchange, partition int, options ...SourceOption) (*sources.Source, error) {
	width, share := len(ex.Producers), n.config.EndShare
	if ex.order().IsSorted() {
		// A merge waits for one channel at a time, so each needs memory of its own. The
		// rest is for the block of each that the merge holds.
		width, share = 1, share*2/3
	}
	all, err := n.openSources(ex, partition, width, share, options)
	switch {
	case err != nil:
		return nil, err
	case len(all) == 1:
		return all[0], nil
	case len(ex.SortBy) > 0:
		return sources.MergeBy(ex.SortBy, all...), nil
	default:
		return sources.Merge(ex.Order, all...), nil
	}
}

// Sources is Source, but with a source for each producer, for a reader that
// keeps them apart. They divide one source's memory, and each yields its own producer's
// markers and watermarks. The caller closes each.
func (n *Node) Sources(ex Exchange, partition int, options ...SourceOption) ([]*sources.Source, error) {
	if ex.Open {
		return nil, ex.wrap(errors.New("the producers of an open exchange are not known in advance; read it with Source"))
	}
	return n.openSources(ex, partition, 1, n.config.EndShare, options)
}

// openSources makes the sources of a partition, each over width producers.
func (n *Node) openSources(ex Exchange, partition, width int, share float64, options []SourceOption) ([]*sources.Source, error) {
	ex = ex.normal()
	id := endID{ex.Query, ex.ID, weir.RoleSource, partition, ex.Stored}
	p, err := n.plans.check(ex)
	if err != nil {
		return nil, err
	} else if partition < 0 || partition >= len(ex.Consumers) {
		return nil, ex.wrap(fmt.Errorf("there is no %s; they run from 0 to %d", id, len(ex.Consumers)-1))
	}
	reading, err := readingOf(ex, partition, options)
	if err != nil {
		return nil, ex.wrap(err)
	}
	label, peers := protocol.PartitionLabel(ex.channel(0, partition)), ex.nodes(ex.Producers)
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.checkEnd(ex, id); err != nil {
		return nil, err
	}
	q, all := n.query(ex.Query), make([]*sources.Source, max(1, len(ex.Producers)/max(1, width)))
	for i := range all {
		e := &end{id: id, account: q.receive.Child(share / float64(len(all)))}
		w := wiring.Source{
			Peers: peers, Account: e.account, Abilities: ex.abilities(), Order: ex.order(), Timed: ex.timed(),
			Ended: func(last weir.Stats, err error) { n.retire(q, e, last, err) },
		}
		for producer := range width {
			w.Channels = append(w.Channels, ex.channel(i*width+producer, partition))
		}
		if ex.Open {
			w.Open = &wiring.Open{Partition: ex.channel(-1, partition), Kind: localType, Timeout: n.config.OpenTimeout}
		}
		var started func()
		if ex.Stored {
			started = n.wireStoredSource(&w, ex, reading)
		} else {
			started = n.wireLiveSource(&w, p, label, partition)
			e.leave = func(state weir.State) { n.lobby.leave(label, ex.Open, state == weir.Finished) }
		}
		all[i] = sources.New(w)
		n.enlist(q, e, ex, all[i])
		started()
	}
	return all, nil
}

// checkEnd returns an error unless this node may create an end, which the exchange has.
func (n *Node) checkEnd(ex Exchange, id endID) error {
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
	case ex.Stored:
		store, err := n.store(ex.Via)
		if err == nil && ex.Continuous {
			err = store.CheckContinuous()
		}
		return ex.wrap(err)
	case n.config.Name == "":
		return ex.wrap(errors.New("a node with no name takes part only in stored exchanges"))
	case len(own) > 0 && own[id.index] != n.config.Name:
		return ex.wrap(fmt.Errorf("%s belongs on node %q, and this is %q", id, own[id.index], n.config.Name))
	case used || n.queries[ex.Query].has(id):
		return ex.wrap(fmt.Errorf("%s is %w; give each run of a query an ID of its own", id, weir.ErrDuplicate))
	}
	if ex.Open && ex.Via != "" || slices.ContainsFunc(others, func(peer string) bool { return !ex.isLocal(n.config.Name, peer) }) {
		_, err := n.via(ex.Via)
		return ex.wrap(err)
	}
	return nil
}
