package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/weir/weir"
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
func (n *Node) Snapshot() weir.Snapshot {
	s := weir.Snapshot{Node: n.config.Name, Run: n.run, Uptime: time.Since(n.opened), NodeStats: n.Stats()}
	var ends []*end
	n.mu.Lock()
	// An end is in these totals or in ends, even if it ends in a moment.
	sums := slices.Clone(n.totals)
	for name, q := range n.queries {
		s.Queries = append(s.Queries, weir.QueryStats{Query: name, Send: q.send.Stats(), Receive: q.receive.Stats()})
		ends = append(ends, q.list()...)
	}
	n.mu.Unlock()

	slices.SortFunc(s.Queries, func(a, b weir.QueryStats) int { return cmp.Compare(a.Query, b.Query) })
	slices.SortFunc(ends, func(a, b *end) int { return cmp.Compare(a.about.Serial, b.about.Serial) })
	for _, e := range ends {
		stats := e.about
		stats.Age, stats.Stats = time.Since(e.born), e.Stats()
		s.Ends, sums = append(s.Ends, stats), sums.with(e.id.role, stats.Stats)
	}
	s.Totals = sums
	return s
}

// Survey returns a Snapshot of every node that shares this one's NATS server and
// answers promptly, its own included. With no NATS it has only its own.
func (n *Node) Survey(ctx context.Context) ([]weir.Snapshot, error) {
	if n.survey == nil {
		return []weir.Snapshot{n.Snapshot()}, n.surveyErr
	}
	answers, err := n.survey.Ask(ctx)
	var all []weir.Snapshot
	for _, answer := range answers {
		if s := new(weir.Snapshot); json.Unmarshal(answer, s) == nil {
			all = append(all, *s)
		}
	}
	return all, err
}

func (n *Node) answer() []byte {
	text, _ := json.Marshal(n.Snapshot()) // strings and numbers cannot fail
	return text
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
