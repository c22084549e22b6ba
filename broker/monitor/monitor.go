// Package monitor says where the backpressure is. [Compare] turns snapshots of nodes
// into rates and a diagnosis in plain words, and [NewCollector] gives a node's totals
// to Prometheus.
package monitor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
)

// A Report is what some nodes did between two snapshots of each.
type Report struct {
	Nodes []Node `json:"nodes"`
	// Exchanges has those with a sink or source that has not ended: first those with
	// findings, and then by name.
	Exchanges []Exchange `json:"exchanges"`
}

// A Node is one line of a Report.
type Node struct {
	// Name is empty for a node that takes part in stored exchanges only.
	Name string `json:"name"`
	weir.NodeStats
}

// An Exchange joins what all its sinks and sources have seen.
type Exchange struct {
	Query      string `json:"query"`
	ID         string `json:"id"`
	Stored     bool   `json:"stored"`
	Route      string `json:"route"`
	Producers  int    `json:"producers"`
	Partitions int    `json:"partitions"`
	Flow
	// Skew is the rows of the largest partition over the mean.
	Skew float64 `json:"skew"`
	// Findings is empty for a healthy exchange.
	Findings []Finding `json:"findings"`
	// Channels has those with an end on one of the nodes, by producer and partition.
	Channels []Channel `json:"channels,omitempty"`
}

// Name is Query/ID, or the ID alone.
func (x Exchange) Name() string {
	if x.Query == "" {
		return x.ID
	}
	return x.Query + "/" + x.ID
}

// A Flow is how much moves: into the reader if its node is in the report, and else
// out of the producer.
type Flow struct {
	Rows           int64   `json:"rows"`
	RowsPerSecond  float64 `json:"rows_per_second"`
	BytesPerSecond float64 `json:"bytes_per_second"`
	// Held is the bytes that wait at both ends.
	Held int64 `json:"held"`
	// Blocked is the part of the time, from 0 to 1, that a producer was held back, and
	// Starved that a reader had nothing. An exchange has the worst of its channels.
	Blocked float64 `json:"blocked"`
	Starved float64 `json:"starved"`
}

// A Channel is one cell of an Exchange.
type Channel struct {
	Producer  int        `json:"producer"`
	Partition int        `json:"partition"`
	Type      string     `json:"type"`
	State     weir.State `json:"state"`
	Flow
}

// Compare reports on the time between two snapshots of each node. An end that is
// not in before is measured from its creation, so before may be nil. A second or
// more gives steady figures.
func Compare(before, after []weir.Snapshot) Report {
	report := Report{Nodes: []Node{}, Exchanges: []Exchange{}}
	for _, s := range after {
		report.Nodes = append(report.Nodes, Node{s.Node, s.NodeStats})
	}
	for _, x := range join(before, after) {
		report.Exchanges = append(report.Exchanges, x.summary())
	}
	slices.SortStableFunc(report.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(report.Exchanges, func(a, b Exchange) int {
		return cmp.Or(min(len(b.Findings), 1)-min(len(a.Findings), 1), cmp.Compare(a.Name(), b.Name()))
	})
	return report
}

// A side is what one end saw of one channel in the interval. The zero side is an
// end that is not in the snapshots.
type side struct {
	weir.ChannelStats
	seen     bool
	interval time.Duration
	// Rates a second, and parts of the interval.
	rows, bytes                        float64
	blocked, starved, onLink, onCredit float64
	// exhausted names a budget that others have used up, if there is one.
	exhausted string
}

func (s side) live() bool { return s.seen && !s.State.Terminal() }

type link struct {
	weir.ChannelID
	sink, source side
}

type exchange struct {
	Exchange
	links []*link // by producer and partition
}

type endID struct {
	run    string
	serial int64
}

func join(before, after []weir.Snapshot) (all []*exchange) {
	type exchangeID struct {
		query, id string
		stored    bool
	}
	earlier, exchanges, links := map[endID]weir.EndStats{}, map[exchangeID]*exchange{}, map[*exchange]map[weir.ChannelID]*link{}
	for _, s := range before {
		for _, e := range s.Ends {
			earlier[endID{s.Run, e.Serial}] = e
		}
	}
	for _, s := range after {
		exhausted := exhaustedBudgets(s)
		for _, e := range s.Ends {
			then := earlier[endID{s.Run, e.Serial}]
			for i, c := range e.Channels {
				id := exchangeID{c.Query, c.Exchange, c.Type == "stored"}
				x := exchanges[id]
				if x == nil {
					x = &exchange{Exchange: Exchange{Query: id.query, ID: id.id, Stored: id.stored, Route: e.Route, Producers: e.Producers, Partitions: e.Partitions}}
					exchanges[id], links[x], all = x, map[weir.ChannelID]*link{}, append(all, x)
				}
				l := cmp.Or(links[x][c.ChannelID], &link{ChannelID: c.ChannelID})
				links[x][c.ChannelID] = l
				own := &l.source
				if e.Role == weir.RoleSink {
					own = &l.sink
				}
				var old weir.ChannelStats
				if i < len(then.Channels) {
					old = then.Channels[i]
				}
				*own = measure(old, c, e.Age-then.Age)
				own.exhausted = exhausted[holderOf(e)]
			}
		}
	}
	for x, byID := range links {
		x.links = slices.SortedFunc(maps.Values(byID), func(a, b *link) int { return cmp.Or(a.Producer-b.Producer, a.Partition-b.Partition) })
	}
	return all
}

func measure(then, now weir.ChannelStats, interval time.Duration) side {
	seconds := max(interval, time.Microsecond).Seconds()
	part := func(d time.Duration) float64 { return min(1, max(0, d.Seconds()/seconds)) }
	return side{
		ChannelStats: now, seen: true, interval: interval,
		rows: float64(now.Rows-then.Rows) / seconds, bytes: float64(now.Bytes-then.Bytes) / seconds,
		blocked: part(now.Blocked - then.Blocked), starved: part(now.Starved - then.Starved),
		onLink: part(now.AwaitingAck - then.AwaitingAck), onCredit: part(now.AwaitingCredit - then.AwaitingCredit),
	}
}

func (l *link) channel() Channel {
	flowing := l.source
	if !flowing.seen {
		flowing = l.sink
	}
	return Channel{l.Producer, l.Partition, flowing.Type, max(l.sink.State, l.source.State), Flow{
		Rows: flowing.Rows, RowsPerSecond: flowing.rows, BytesPerSecond: flowing.bytes,
		Held: l.sink.Held + l.source.Held, Blocked: l.sink.blocked, Starved: l.source.starved,
	}}
}

func (x *exchange) summary() Exchange {
	out, rows, most := x.Exchange, map[int]int64{}, int64(0)
	for _, l := range x.links {
		c := l.channel()
		out.Channels = append(out.Channels, c)
		out.Rows, out.Held = out.Rows+c.Rows, out.Held+c.Held
		out.RowsPerSecond, out.BytesPerSecond = out.RowsPerSecond+c.RowsPerSecond, out.BytesPerSecond+c.BytesPerSecond
		out.Blocked, out.Starved = max(out.Blocked, c.Blocked), max(out.Starved, c.Starved)
		rows[c.Partition] += max(l.sink.Rows, l.source.Rows)
		most = max(most, rows[c.Partition])
	}
	var total int64
	for _, n := range rows {
		total += n
	}
	out.Skew, out.Findings = float64(most)*float64(len(rows))/float64(max(total, 1)), x.diagnose()
	return out
}
