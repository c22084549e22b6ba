package monitor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
)

// storedType is the Type of a stored channel, whatever holds it.
const storedType = "stored"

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

// A link is both sides of one channel.
type link struct {
	weir.ChannelID
	sink, source side
}

type exchange struct {
	Exchange
	byID  map[weir.ChannelID]*link
	links []*link // the same, by producer and partition
}

// sideOf returns the place for what one end saw of a channel.
func (x *exchange) sideOf(id weir.ChannelID, role weir.Role) *side {
	l := x.byID[id]
	if l == nil {
		l = &link{ChannelID: id}
		x.byID[id] = l
	}
	if role == weir.RoleSink {
		return &l.sink
	}
	return &l.source
}

// An endID finds the same sink or source in two snapshots.
type endID struct {
	run    string
	serial int64
}

func endsByID(snapshots []weir.Snapshot) map[endID]weir.EndStats {
	ends := map[endID]weir.EndStats{}
	for _, s := range snapshots {
		for _, e := range s.Ends {
			ends[endID{s.Run, e.Serial}] = e
		}
	}
	return ends
}

// join measures each end in after, and puts the ends of each channel together.
func join(before, after []weir.Snapshot) (all []*exchange) {
	type exchangeID struct {
		query, id string
		stored    bool
	}
	type channelID struct {
		weir.ChannelID
		kind string
	}
	ends, exchanges := endsByID(before), map[exchangeID]*exchange{}
	for _, s := range after {
		exhausted := exhaustedBudgets(s)
		for _, e := range s.Ends {
			then := ends[endID{s.Run, e.Serial}]
			earlier := map[channelID]weir.ChannelStats{} // in an open exchange they come and go
			for _, c := range then.Channels {
				earlier[channelID{c.ChannelID, c.Type}] = c
			}
			for _, c := range e.Channels {
				if c.Producer < 0 && c.Ended == 0 { // a seal, or the sum of no producers
					continue
				}
				id := exchangeID{c.Query, c.Exchange, c.Type == storedType}
				x := exchanges[id]
				if x == nil {
					x = &exchange{
						Exchange: Exchange{Query: id.query, ID: id.id, Stored: id.stored, Route: e.Route, Producers: e.Producers, Partitions: e.Partitions},
						byID:     map[weir.ChannelID]*link{},
					}
					exchanges[id], all = x, append(all, x)
				}
				own := x.sideOf(c.ChannelID, e.Role)
				other := *own
				*own = measure(earlier[channelID{c.ChannelID, c.Type}], c, e.Age-then.Age)
				if c.Producer < 0 { // ended producers have one sum for each channel type
					own.Rows, own.Bytes, own.Ended = own.Rows+other.Rows, own.Bytes+other.Bytes, own.Ended+other.Ended
					own.rows, own.bytes = own.rows+other.rows, own.bytes+other.bytes
				}
				own.exhausted = exhausted[holderOf(e)]
			}
		}
	}
	for _, x := range all {
		x.links = slices.SortedFunc(maps.Values(x.byID), func(a, b *link) int { return cmp.Or(a.Producer-b.Producer, a.Partition-b.Partition) })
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
	return Channel{l.Producer, l.Partition, flowing.Way(), max(l.sink.State, l.source.State), Flow{
		Rows: flowing.Rows, RowsPerSecond: flowing.rows, BytesPerSecond: flowing.bytes,
		Held: l.sink.Held + l.source.Held, Blocked: l.sink.blocked, Starved: l.source.starved,
	}}
}

func (x *exchange) summary() Exchange {
	out := x.Exchange
	for _, l := range x.links {
		c := l.channel()
		out.Channels = append(out.Channels, c)
		out.Rows += c.Rows
		out.Held += c.Held
		out.RowsPerSecond += c.RowsPerSecond
		out.BytesPerSecond += c.BytesPerSecond
		out.Blocked, out.Starved = max(out.Blocked, c.Blocked), max(out.Starved, c.Starved)
	}
	out.Skew, out.Findings = x.skew(), x.diagnose()
	return out
}

func (x *exchange) skew() float64 {
	rows := map[int]int64{} // by partition
	var most, total int64
	for _, l := range x.links {
		n := max(l.sink.Rows, l.source.Rows)
		rows[l.Partition] += n
		most, total = max(most, rows[l.Partition]), total+n
	}
	return float64(most) * float64(len(rows)) / float64(max(total, 1))
}
