package monitor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
)

// A side is what one end saw of one channel in the window. The zero side is an
// end that is not in the snapshots.
type side struct {
	weir.ChannelStats
	end    *end
	window time.Duration
	// Rates a second, and parts of the window.
	rows, bytes                        float64
	blocked, starved, onLink, onCredit float64
}

func (s side) seen() bool { return s.end != nil }

// live is for an end that answers, and has not ended the channel.
func (s side) live() bool { return s.seen() && !s.State.Terminal() && s.end.node.silence.Silent == 0 }

// exhausted names a budget of the end's that other exchanges have used up, if there is one.
func (s side) exhausted() string {
	if !s.seen() {
		return ""
	}
	return s.end.node.exhausted[holderOf(s.end.EndStats)]
}

// A link is both sides of one channel.
type link struct {
	weir.ChannelID
	sink, source side
}

// index returns the producer, for a sink, and else the partition.
func (l *link) index(role weir.Role) int {
	if role == weir.RoleSink {
		return l.Producer
	}
	return l.Partition
}

func (l *link) side(role weir.Role) *side {
	if role == weir.RoleSink {
		return &l.sink
	}
	return &l.source
}

// join measures each end from an earlier snapshot of it, and puts the ends of each channel together.
func (x *exchange) join(earlier func(end) weir.EndStats) {
	type channelID struct {
		weir.ChannelID
		kind string
	}
	links := map[weir.ChannelID]*link{}
	for i, e := range x.ends {
		then := earlier(e)
		before := map[channelID]weir.ChannelStats{} // in an open exchange they come and go
		for _, c := range then.Channels {
			before[channelID{c.ChannelID, c.Type}] = c
		}
		x.Window = max(x.Window, e.Age-then.Age)
		for _, c := range e.Channels {
			if c.Producer < 0 && c.Ended == 0 { // the sum of no producers
				continue
			}
			if links[c.ChannelID] == nil {
				links[c.ChannelID] = &link{ChannelID: c.ChannelID}
			}
			s := side{ChannelStats: c, end: &x.ends[i]}
			if e.node.silence.Silent == 0 {
				s.measure(before[channelID{c.ChannelID, c.Type}], e.Age-then.Age)
			}
			links[c.ChannelID].side(e.Role).add(s)
		}
	}
	x.links = slices.SortedFunc(maps.Values(links), func(a, b *link) int { return cmp.Or(a.Producer-b.Producer, a.Partition-b.Partition) })
}

func (s *side) measure(then weir.ChannelStats, window time.Duration) {
	seconds := max(window, time.Microsecond).Seconds()
	part := func(d time.Duration) float64 { return min(1, max(0, d.Seconds()/seconds)) }
	atLeast := max(window, shortest).Seconds() // or the first block of a new end would pass for a flood
	s.window, s.rows, s.bytes = window, float64(s.Rows-then.Rows)/atLeast, float64(s.Bytes-then.Bytes)/atLeast
	s.blocked, s.starved = part(s.Blocked-then.Blocked), part(s.Starved-then.Starved)
	s.onLink, s.onCredit = part(s.AwaitingAck-then.AwaitingAck), part(s.AwaitingCredit-then.AwaitingCredit)
}

// add is for a channel that is seen more than once from the same side. The ended producers of an
// open exchange have a sum for each channel type, and a stored one may have several attempts and readers.
func (s *side) add(other side) {
	rows, bytes := s.rows+other.rows, s.bytes+other.bytes
	if other.Producer < 0 {
		s.Rows, other.Rows = s.Rows+other.Rows, s.Rows+other.Rows
	}
	if !s.live() {
		*s = other
	}
	s.rows, s.bytes = rows, bytes
}

// flowing returns the side whose figures stand for the channel.
func (l *link) flowing() side {
	if l.source.seen() {
		return l.source
	}
	return l.sink
}

func (l *link) channel() Channel {
	flowing := l.flowing()
	return Channel{l.Producer, l.Partition, flowing.Type, max(l.sink.State, l.source.State), Flow{
		Rows: flowing.Rows, RowsPerSecond: flowing.rows, BytesPerSecond: flowing.bytes,
		Held: l.sink.Held + l.source.Held, Blocked: l.sink.blocked, Starved: l.source.starved,
	}, flowing.Direct}
}

// summarize fills in the Exchange, once it has been joined and judged.
func (x *exchange) summarize(all verdicts) {
	for _, l := range x.links {
		c := l.channel()
		x.Channels = append(x.Channels, c)
		x.Rows += c.Rows
		x.Held += c.Held
		x.RowsPerSecond += c.RowsPerSecond
		x.BytesPerSecond += c.BytesPerSecond
		x.Blocked, x.Starved = max(x.Blocked, c.Blocked), max(x.Starved, c.Starved)
		if way := l.flowing().Way(); !slices.Contains(x.Ways, way) {
			x.Ways = append(x.Ways, way)
		}
	}
	slices.Sort(x.Ways)
	if x.Stored {
		x.Tasks = x.tasks()
	}
	x.Waiting, x.Skew, x.Findings = len(x.undefined) > 0 || x.wait.Stored, x.skew(), x.findings(all)
}

// tasks joins the sources of a merge, which has one for each producer.
func (x *exchange) tasks() (all []Task) {
	type part struct {
		task
		node *node
	}
	merges := map[part]int{}
	for _, e := range x.ends {
		t, rows := e.task(), e.rows()
		if t.role == weir.RoleSource && len(e.Channels) < x.Producers {
			if i, ok := merges[part{t, e.node}]; ok {
				all[i].Rows += rows
				continue
			}
			merges[part{t, e.node}] = len(all)
		}
		all = append(all, Task{t.role, t.index, rows, e.node.silence})
	}
	slices.SortStableFunc(all, func(a, b Task) int { return cmp.Or(cmp.Compare(a.Role, b.Role), a.Index-b.Index) })
	return all
}

// routed returns the rows that a channel has been given, as far as is known. A stored
// exchange's readers say nothing of that, as each goes at its own pace.
func (x *exchange) routed(l *link) int64 {
	if x.Stored {
		return l.sink.Rows
	}
	return max(l.sink.Rows, l.source.Rows)
}

func (x *exchange) skew() float64 {
	rows := map[int]int64{} // by partition
	var most, total int64
	for _, l := range x.links {
		n := x.routed(l)
		rows[l.Partition] += n
		most, total = max(most, rows[l.Partition]), total+n
	}
	return float64(most) * float64(len(rows)) / float64(max(total, 1))
}
