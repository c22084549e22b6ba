package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker/internal/census"
)

// Stats returns the node's few totals. It never waits for a sink or a source.
func (n *Node) Stats() weir.NodeStats {
	n.mu.Lock()
	defer n.mu.Unlock()
	stats := weir.NodeStats{Send: n.send.Stats(), Receive: n.receive.Stats(), Sinks: n.sinks, Sources: n.sources}
	for _, t := range n.types {
		if t.port != nil {
			stats.Rejected += t.port.Rejected()
		}
	}
	return stats
}

// Snapshot returns the numbers of every account, sink, source and channel. It holds
// no lock for longer than it takes to copy counters, and so is not of one instant.
func (n *Node) Snapshot() weir.Snapshot { return n.answer().Snapshot }

// answer is a snapshot, with what only a monitor needs.
func (n *Node) answer() census.Node {
	s := weir.Snapshot{Node: n.config.Name, Run: n.run, Uptime: time.Since(n.opened), PeerTimeout: n.config.PeerTimeout, NodeStats: n.Stats()}
	var ends []*end
	began := map[census.Key]time.Time{}
	n.mu.Lock()
	// An end is either in ends or in the totals and endings, even if it ends in a moment.
	sums := slices.Clone(n.totals)
	for name, q := range n.queries {
		s.Queries = append(s.Queries, weir.QueryStats{Query: name, Send: q.send.Stats(), Receive: q.receive.Stats()})
		ends = append(ends, q.list()...)
	}
	for _, e := range ends {
		if first, ok := began[e.id.key()]; !ok || e.born.Before(first) {
			began[e.id.key()] = e.born
		}
	}
	endings := n.census.Current(began)
	n.mu.Unlock()

	slices.SortFunc(s.Queries, func(a, b weir.QueryStats) int { return cmp.Compare(a.Query, b.Query) })
	slices.SortFunc(ends, func(a, b *end) int { return cmp.Compare(a.about.Serial, b.about.Serial) })
	for _, e := range ends {
		stats := e.about
		stats.Age, stats.Stats = time.Since(e.born), e.Stats()
		stats.Idle, stats.Pause = e.pace.Observe(stats.Age, census.Rows(stats.Stats))
		s.Ends, sums = append(s.Ends, stats), sums.with(e.id.role, stats.Stats)
	}
	s.Totals = sums
	return census.Node{Snapshot: s, Endings: endings, Waits: n.census.Waits.List()}
}

// Survey returns a Snapshot of every node that shares this one's NATS server and
// answers promptly, its own included. With no NATS it has only its own.
func (n *Node) Survey(ctx context.Context) ([]weir.Snapshot, error) {
	nodes, err := n.census.Ask(ctx)
	var all []weir.Snapshot
	for _, node := range nodes {
		all = append(all, node.Snapshot)
	}
	return all, err
}

// Census is Survey with a memory, of nodes that have fallen silent and of what has ended. It
// is for package monitor, and may change: use a monitor.Watcher.
func (n *Node) Census(ctx context.Context) (census.Census, error) { return n.census.Take(ctx) }

// ReportWaiting has "weir top" and the status page show that a reader waits for a stored exchange,
// until done is called. It is for one that calls [Node.Lookup] until the exchange is ready, and they
// show what that last said.
func (n *Node) ReportWaiting(name string) (done func()) { return n.census.Waits.Begin(name) }

// noteLookup keeps what ReportWaiting shows up to date.
func (n *Node) noteLookup(name string, info Info, err error) {
	if err != nil && !errors.Is(err, weir.ErrNotFound) {
		return
	}
	ex := info.Exchange
	wait := census.Wait{Key: census.Key{Exchange: name, Stored: true}}
	if err == nil {
		wait.Query, wait.Exchange = ex.Query, ex.ID
		wait.Producers, wait.Partitions, wait.Pending = len(ex.Producers), len(ex.Consumers), slices.Clone(info.Pending)
	}
	n.census.Waits.Update(name, wait)
}

func (id endID) key() census.Key {
	return census.Key{Query: id.query, Exchange: id.exchange, Stored: id.stored}
}

// noteEnding enters an end in the census. The sources of a merge count as one, with the last of them.
func (n *Node) noteEnding(e *end, last weir.Stats, err error, counts bool) {
	if e.id.index < 0 { // a seal
		return
	}
	ending := census.Ending{
		Key: e.id.key(), Node: n.config.Name, Run: n.run, Serial: e.about.Serial, Role: e.id.role, Index: e.id.index,
		Producers: e.about.Producers, Partitions: e.about.Partitions, Continuous: e.about.Continuous,
		State: last.State, Rows: census.Rows(last), Began: e.born, Ended: time.Now(),
	}
	if counts {
		ending.Ends = 1
	}
	n.census.Note(ending, err)
}

type totals []weir.Totals

func (all totals) with(role weir.Role, stats weir.Stats) totals {
	for _, c := range stats.Channels {
		i := slices.IndexFunc(all, func(t weir.Totals) bool { return t.Role == role && t.Type == c.Type })
		if i < 0 {
			i, all = len(all), append(all, weir.Totals{Role: role, Type: c.Type})
		}
		t := &all[i]
		t.Rows, t.Bytes, t.Dropped, t.Resends = t.Rows+c.Rows, t.Bytes+c.Bytes, t.Dropped+c.Dropped, t.Resends+c.Resends
		t.Channels, t.Blocked, t.Starved = t.Channels+int64(c.Ended), t.Blocked+c.Blocked, t.Starved+c.Starved
		if c.Producer >= 0 {
			t.Channels++
		}
		if c.State == weir.Aborted || c.State == weir.Failed {
			t.Failures++
		}
	}
	return all
}
