package census

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
)

const (
	// heardLimit is the bytes that a listening node keeps of the endings of all: about 12,000 of them.
	heardLimit = 8 << 20
	// A busy node can be late for one survey, so it counts as silent only after missing
	// silentAfter in a row, and is never given up before lostAfter.
	silentAfter, lostAfter = 2, 3
	// closedFor is how long an answer may be on its way, from a node that has closed since.
	closedFor = time.Minute
)

// A roll is what a node that listens remembers. It is not safe for concurrent use.
type roll struct {
	members map[string]*member   // by run
	closed  map[string]time.Time // the same
	endings journal
}

// A member is a node that would have said if it had closed.
type member struct {
	last   Node
	seen   time.Time
	missed int // surveys since
}

// An absence is a member that does not answer, as one node tells another.
type absence struct {
	Last   Node          `json:"last"`
	For    time.Duration `json:"for_ns"`
	Missed int           `json:"missed"`
}

func newRoll() roll {
	return roll{map[string]*member{}, map[string]time.Time{}, journal{limit: heardLimit}}
}

func (r *roll) hear(n news, now time.Time) {
	for _, e := range n.Endings {
		r.endings.put(e)
	}
	for _, a := range n.Absent {
		if _, closed := r.closed[a.Last.Run]; !closed && r.members[a.Last.Run] == nil {
			r.members[a.Last.Run] = &member{a.Last, now.Add(-a.For), a.Missed}
		}
	}
	if n.Closed != "" {
		maps.DeleteFunc(r.closed, func(_ string, at time.Time) bool { return now.Sub(at) > closedFor })
		r.closed[n.Closed] = now
		delete(r.members, n.Closed)
	}
}

// call takes the answers to a survey that began at asked, and adds the members that gave none.
func (r *roll) call(answers []Node, asked, now time.Time) (nodes []Node) {
	for _, m := range r.members {
		m.missed++
	}
	names := map[string]bool{}
	for _, n := range answers {
		if _, closed := r.closed[n.Run]; closed {
			continue
		}
		nodes, names[n.Node] = append(nodes, n), n.Node != ""
		for _, e := range n.Ends {
			if id := (endingID{n.Run, e.Serial}); r.endings.entries[id].Lost { // it has come back
				r.endings.remove(id)
			}
		}
		if n.PeerTimeout > 0 { // one of the first release leaves without a word
			r.members[n.Run] = &member{last: n, seen: asked}
		}
	}
	for run, m := range r.members {
		switch silent := now.Sub(m.seen); {
		case m.missed == 0:
		case names[m.last.Node], m.missed >= lostAfter && silent >= m.last.PeerTimeout:
			r.lose(m)
			delete(r.members, run)
		default:
			n := m.last
			if m.missed >= silentAfter {
				n.Silent = silent
			}
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// lose enters the endings that a member could not tell itself.
func (r *roll) lose(m *member) {
	n := m.last
	for _, e := range r.untold(n) {
		who := Who(e.Role, IndexOf(e))
		if n.Node != "" {
			who += fmt.Sprintf(", on node %q,", n.Node)
		}
		ending, shown := forUsers(Ending{
			Key: KeyOf(e), Node: n.Node, Run: n.Run, Serial: e.Serial, Index: IndexOf(e), Role: e.Role,
			Ends: 1, Producers: e.Producers, Partitions: e.Partitions, Continuous: e.Continuous, State: weir.Failed, Rows: Rows(e.Stats),
			Began: m.seen.Add(-e.Age), Ended: m.seen, Cause: fmt.Sprintf("%v: %s fell silent", weir.ErrPeerLost, who), Lost: true,
		})
		if shown {
			r.endings.put(ending)
		}
	}
}

// untold returns the ends in a node's last answer, less those that it has told of since. Like ends share
// an Ending, which says only how many they are. So they are left out only if it has told of them all.
func (r *roll) untold(n Node) []weir.EndStats {
	ends := slices.DeleteFunc(slices.Clone(n.Ends), func(e weir.EndStats) bool { return len(e.Channels) == 0 || IndexOf(e) < 0 })
	open, told := map[likeness][]int{}, map[likeness]int{}
	for _, e := range ends {
		like := likeness{Key: KeyOf(e), role: e.Role}
		if !slices.Contains(open[like], IndexOf(e)) { // the sources of a merge count as one
			open[like] = append(open[like], IndexOf(e))
		}
		told[like] += r.endings.entries[endingID{n.Run, e.Serial}].Ends
	}
	for _, then := range n.Endings {
		told[likeness{Key: then.Key, role: then.Role}] += max(0, r.endings.entries[then.id()].Ends-then.Ends)
	}
	return slices.DeleteFunc(ends, func(e weir.EndStats) bool {
		like := likeness{Key: KeyOf(e), role: e.Role}
		return told[like] >= len(open[like])
	})
}

func (r *roll) absent(now time.Time) (all []absence) {
	for _, m := range r.members {
		if m.missed > 0 {
			all = append(all, absence{m.last, now.Sub(m.seen), m.missed})
		}
	}
	return all
}
