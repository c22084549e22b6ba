package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker/internal/census"
	"github.com/weir/weir/internal/channel/naming"
)

// A scene is one census, sorted into the exchanges that users know of.
type scene struct {
	now       time.Time
	nodes     []*node
	silent    map[string]Silence // by the name of a node, also of one that only its peers know
	endings   map[census.Key][]census.Ending
	exchanges map[census.Key]*exchange
}

type node struct {
	census.Node
	silence Silence
	// exhausted names, for its ends, a budget that other exchanges have used up.
	exhausted map[holder]string
}

func (n *node) name() string { return n.Snapshot.Node }

// An end is a sink or source, with at least one channel.
type end struct {
	weir.EndStats
	node *node
}

// An endID finds the same sink or source in two snapshots.
type endID struct {
	run    string
	serial int64
}

func (e end) id() endID { return endID{e.node.Run, e.Serial} }

func (e end) rows() int64 { return census.Rows(e.Stats) }

func (e end) task() task { return task{e.Role, census.IndexOf(e.EndStats)} }

// A task is a producer, or the reader of a partition.
type task struct {
	role  weir.Role
	index int
}

type exchange struct {
	Exchange
	scene *scene
	key   census.Key
	ends  []end
	// commands says that the commands run it, so that advice can be a command.
	commands bool
	// undefined has the readers of a command's live exchange that wait to hear of its shape.
	undefined []end
	wait      census.Wait // the longest for a stored exchange

	links []*link // by producer and partition; see join
}

func newScene(c census.Census, now time.Time) *scene {
	s := &scene{now: now, endings: map[census.Key][]census.Ending{}, exchanges: map[census.Key]*exchange{}}
	for _, e := range c.Endings {
		s.endings[e.Key] = append(s.endings[e.Key], e)
	}
	for _, n := range c.Nodes {
		s.nodes = append(s.nodes, &node{Node: n, exhausted: exhaustedBudgets(n.Snapshot)})
	}
	slices.SortFunc(s.nodes, func(a, b *node) int { return cmp.Or(cmp.Compare(a.name(), b.name()), cmp.Compare(a.Run, b.Run)) })
	s.findSilences()
	for _, n := range s.nodes {
		for _, e := range n.Ends {
			if len(e.Channels) > 0 {
				s.place(end{e, n})
			}
		}
		for _, w := range n.Waits {
			if n.silence.Silent == 0 {
				s.placeWait(w)
			}
		}
	}
	return s
}

func (s *scene) exchange(key census.Key) *exchange {
	if s.exchanges[key] == nil {
		s.exchanges[key] = &exchange{Exchange: Exchange{Query: key.Query, ID: key.Exchange, Stored: key.Stored}, scene: s, key: key}
	}
	return s.exchanges[key]
}

func (s *scene) place(e end) {
	key, name := census.KeyOf(e.EndStats), e.node.name()
	users, _, defines := naming.Defines(key.Query, key.Exchange, name)
	switch {
	case defines && e.Role == weir.RoleSink:
		e.node.Sinks-- // such an offer stands for as long as its producer runs, if another node reads that partition
	case defines:
		if e.node.silence.Silent == 0 {
			x := s.exchange(census.Key{Exchange: users})
			x.undefined, x.commands = append(x.undefined, e), true
		}
	case e.task().index < 0 || s.isOutlived(e): // the first is a seal
	default:
		x := s.exchange(key)
		x.ends, x.Route, x.Continuous = append(x.ends, e), e.Route, e.Continuous
		x.Producers, x.Partitions = e.Producers, e.Partitions
		index := e.task().index
		x.commands = x.commands || name == "" || name == naming.ProducerNode(x.ID, index) || name == naming.PartitionNode(x.ID, index)
	}
}

func (s *scene) placeWait(w census.Wait) {
	x := s.exchange(w.Key)
	if x.commands = true; w.Age >= x.wait.Age {
		x.wait = w
	}
	if len(x.ends) == 0 {
		x.Producers, x.Partitions = x.wait.Producers, x.wait.Partitions
	}
}

// isOutlived reports whether a silent end no longer matters: the others have given its live
// exchange up, or a later attempt of its producer has ended.
func (s *scene) isOutlived(e end) bool {
	if e.node.silence.Silent == 0 {
		return false
	}
	key, lastSeen := census.KeyOf(e.EndStats), s.now.Add(-e.node.Silent)
	return slices.ContainsFunc(s.endings[key], func(later census.Ending) bool {
		retried := e.Role == weir.RoleSink && task{later.Role, later.Index} == e.task()
		return later.Ended.After(lastSeen) && (key.Stored && retried || !key.Stored && later.State != weir.Finished)
	})
}

// report is for when each exchange has been summarized.
func (s *scene) report() Report {
	report := Report{Nodes: []Node{}, Exchanges: []Exchange{}}
	answered := map[string]bool{}
	for _, n := range s.nodes {
		report.Nodes, answered[n.name()] = append(report.Nodes, Node{n.name(), n.NodeStats, n.silence}), true
	}
	for name, silence := range s.silent {
		if !answered[name] {
			report.Nodes = append(report.Nodes, Node{Name: name, Silence: silence})
		}
	}
	for _, x := range s.exchanges {
		report.Exchanges = append(report.Exchanges, x.Exchange)
	}
	slices.SortStableFunc(report.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(report.Exchanges, func(a, b Exchange) int {
		return cmp.Or(falseFirst(len(a.Findings) == 0, len(b.Findings) == 0), cmp.Compare(a.Name(), b.Name()), falseFirst(a.Stored, b.Stored))
	})
	return report
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}
