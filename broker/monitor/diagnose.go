package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/support/english"
)

// A Finding is one thing that holds an exchange back.
type Finding struct {
	Kind Kind `json:"kind"`
	// Producers and Partitions are those to blame, where any are.
	Producers  []int `json:"producers,omitempty"`
	Partitions []int `json:"partitions,omitempty"`
	// Text says what is wrong, and what to do. Its wording may change.
	Text string `json:"text"`
}

// A Kind is a sort of Finding.
type Kind string

// The kinds, in the order in which they are listed. docs/monitoring.md has their rules.
const (
	MissingPeer  Kind = "missing-peer"
	Stall        Kind = "stall"
	BudgetUsedUp Kind = "budget-used-up"
	SlowLink     Kind = "slow-link"
	SlowReader   Kind = "slow-reader"
	SlowProducer Kind = "slow-producer"
	HotPartition Kind = "hot-partition"
)

var kinds = []Kind{MissingPeer, Stall, BudgetUsedUp, SlowLink, SlowReader, SlowProducer, HotPartition}

const (
	// Parts of the interval.
	often, nearlyAlways = 0.5, 0.9
	// shortest is the least interval that says anything of an end.
	shortest = 400 * time.Millisecond
)

// A holder is the sinks or the sources of one exchange, on one node.
type holder struct {
	query, exchange string
	role            weir.Role
}

func holderOf(e weir.EndStats) holder {
	return holder{e.Channels[0].Query, e.Channels[0].Exchange, e.Role}
}

// exhaustedBudgets names, for each holder, a budget that other exchanges have used up.
// If its own rows fill the budget, that is only a sign of something else.
//
// Ends that wait get three quarters of a budget at most, and whole frames seldom fill those.
func exhaustedBudgets(s weir.Snapshot) map[holder]string {
	used, queries, names := map[holder]int64{}, map[string]weir.QueryStats{}, map[holder]string{}
	for _, q := range s.Queries {
		queries[q.Query] = q
	}
	for _, e := range s.Ends {
		if len(e.Channels) > 0 {
			used[holderOf(e)] += e.Memory.Used
		}
	}
	for h, own := range used {
		node, query, field := s.Send, queries[h.query].Send, "SendMemory"
		if h.role == weir.RoleSource {
			node, query, field = s.Receive, queries[h.query].Receive, "ReceiveMemory"
		}
		if node.Used-own > node.Limit/3*2 {
			names[h] = fmt.Sprintf("%s on node %q", field, s.Node)
		} else if query.Used-own > query.Limit/3*2 {
			names[h] = fmt.Sprintf("the query's share of %s on node %q", field, s.Node)
		}
	}
	return names
}

// A suspicion is a finding about one channel. Those with equal kinds and texts make one Finding.
type suspicion struct {
	kind Kind
	// The text is before, then who is to blame, then after.
	before, after string
	ofProducer    bool
}

func blameProducer(kind Kind, before, after string) suspicion {
	return suspicion{kind: kind, before: before, after: after, ofProducer: true}
}

func blamePartition(kind Kind, before, after string) suspicion {
	return suspicion{kind: kind, before: before, after: after}
}

func (x *exchange) diagnose() []Finding {
	blamed := map[suspicion][]int{}
	fastest, ahead := x.pace()
	for _, links := range x.byProducer() {
		p := newProducer(links)
		for _, l := range links {
			s, found := p.suspect(l)
			if !found && p.isSlow(l, fastest, ahead) {
				s, found = blameProducer(SlowProducer, "readers wait for ", "; its sink has room, so look at what feeds it"), true
			}
			if found && s.ofProducer {
				blamed[s] = append(blamed[s], l.Producer)
			} else if found {
				blamed[s] = append(blamed[s], l.Partition)
			}
		}
	}
	findings := []Finding{}
	for s, who := range blamed {
		slices.Sort(who)
		who = slices.Compact(who)
		if s.ofProducer {
			findings = append(findings, Finding{Kind: s.kind, Producers: who, Text: s.before + english.Numbered("producer", who) + s.after})
		} else {
			findings = append(findings, Finding{Kind: s.kind, Partitions: who, Text: s.before + english.Numbered("partition", who) + s.after})
		}
	}
	findings = append(findings, x.hotPartition()...)
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), cmp.Compare(a.Text, b.Text))
	})
	return findings
}

func (x *exchange) byProducer() (groups [][]*link) {
	for i, l := range x.links {
		if i == 0 || l.Producer != x.links[i-1].Producer {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], l)
	}
	return groups
}

// pace returns the rate of the fastest producer, and whether any has sent all its rows.
func (x *exchange) pace() (fastest float64, ahead bool) {
	for _, links := range x.byProducer() {
		p := newProducer(links)
		fastest, ahead = max(fastest, p.rows), ahead || !p.running
	}
	return fastest, ahead
}

// A producer sums up the channels of one sink.
type producer struct {
	rows, blocked float64
	running       bool
	worst         float64 // the most that one channel blocked it
	most          int64   // the most bytes that wait in one channel
	starving      bool    // one of its readers had nothing all along
}

func newProducer(links []*link) (p producer) {
	for _, l := range links {
		p.rows += max(l.sink.rows, l.source.rows)
		p.blocked += l.sink.blocked
		p.worst = max(p.worst, l.sink.blocked)
		p.most = max(p.most, l.sink.Held+l.source.Held)
		p.running = p.running || l.channel().State == weir.Running
		p.starving = p.starving || l.source.live() && l.source.starved >= nearlyAlways && l.sink.Held == 0
	}
	return p
}

func onNode(name string) string {
	if name == "" {
		return ""
	}
	return " on node " + strconv.Quote(name)
}

// suspect looks for why a channel has no other end, or holds its producer back. The
// first case that applies decides, and one with no body clears the channel.
func (p producer) suspect(l *link) (suspicion, bool) {
	sink, source := l.sink, l.source
	// A sink that has ended its blocks is never full, but still waits for its readers.
	heavy := sink.Held+source.Held > p.most/4
	flushing := sink.State == weir.Flushing && heavy
	holdsBack := p.blocked >= often && (sink.blocked >= p.worst/4 || p.rows == 0 && heavy) || flushing
	switch {
	case max(sink.interval, source.interval) < shortest:
	case sink.live() && !sink.Matched && sink.Type == storedType:
		return blameProducer(MissingPeer, "the store has not answered ", "; check that its servers are up"), true
	case sink.live() && !sink.Matched:
		return blamePartition(MissingPeer, "no reader of ", " has appeared; start it"+onNode(sink.Peer)), true
	case source.live() && !source.Matched && !sink.seen:
		return blameProducer(MissingPeer, "readers wait for ", " to appear; start it"+onNode(source.Peer)), true
	case !sink.live() || !holdsBack:
	case sink.exhausted != "" && !flushing:
		return blameProducer(BudgetUsedUp, "other exchanges have used up "+sink.exhausted+", which holds back ", "; raise it, or see to their readers"), true
	case source.exhausted != "" && source.starved >= often && sink.onCredit >= often/2:
		return blamePartition(BudgetUsedUp, "other exchanges have used up "+source.exhausted+", which starves ", "; raise it, or have them read"), true
	case sink.onLink >= often && sink.Type == storedType:
		return blameProducer(SlowLink, "the store is slow to take the rows of ", "; look at its disks and its network"), true
	case sink.onLink >= often && sink.onLink > sink.onCredit && (!source.seen || source.starved >= often):
		return blamePartition(SlowLink, "the "+sink.Way()+" link to ", " is slow: rows are sent and the reader waits; look at the network and the broker"), true
	case source.starved >= often || sink.Type == storedType:
	case p.rows == 0 && p.starving:
		return blamePartition(Stall, "nothing moves: producers wait for ", " to be read, while another reader waits for them; read all partitions at the same time, or use a stored exchange"), true
	default:
		return blamePartition(SlowReader, "the reader of ", " is slow, and holds producers back; speed it up, or add partitions"), true
	}
	return suspicion{}, false
}

// isSlow is for a producer that keeps a reader waiting of its own accord. That is how a
// healthy exchange runs, unless the producer is silent or far behind the others.
func (p producer) isSlow(l *link, fastest float64, ahead bool) bool {
	waited := l.source.live() && l.source.Matched && l.source.interval >= shortest && l.source.starved >= often
	return waited && l.sink.seen && l.sink.State == weir.Running && p.blocked < 0.1 && (ahead || p.rows <= fastest/4)
}

func (x *exchange) hotPartition() []Finding {
	var all weir.Stats
	for _, l := range x.links {
		all.Channels = append(all.Channels, weir.ChannelStats{ChannelID: l.ChannelID, Rows: max(l.sink.Rows, l.source.Rows)})
	}
	// Other routes are uneven by design, for a while or for good.
	partition, share, hot := all.HotPartition()
	if !hot || x.Route != "hash" && x.Route != "custom" {
		return nil
	}
	text := fmt.Sprintf("partition %d is hot, with %.0f%% of the rows; a key with more distinct values would spread them", partition, 100*share)
	return []Finding{{Kind: HotPartition, Partitions: []int{partition}, Text: text}}
}
