package monitor

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker/internal/census"
)

// maxEnded is the length of Report.Ended.
const maxEnded = 300

// Ended is one run of a live exchange, or one writing or reading of a stored one.
type Ended struct {
	Query  string `json:"query"`
	ID     string `json:"id"`
	Stored bool   `json:"stored"`
	// Role says whether a stored exchange was written, by sinks, or read, by sources.
	Role       weir.Role `json:"role,omitempty"`
	Producers  int       `json:"producers"`
	Partitions int       `json:"partitions"`
	// Outcome is Finished or Failed, or else Unconfirmed if it is not known that the readers took everything.
	Outcome weir.State `json:"outcome"`
	// Cause is the first error, and not one of those that followed from it.
	Cause string `json:"cause,omitempty"`
	// Rows were taken by its readers or, where it has none that told, sent.
	Rows  int64     `json:"rows"`
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended"`
}

// Name is Query/ID, or the ID alone.
func (e Ended) Name() string { return name(e.Query, e.ID) }

// A run gathers the endings that make one Ended.
type run struct {
	Ended
	sinks, sources tally
	cause          census.Ending     // zero unless it has failed
	failedAt       time.Time         // the same
	nodes          map[string]string // the run of the node in each place
}

type tally struct {
	ends, finished int
	rows           int64
}

// A lane is the endings of an exchange that may be of one run. Stored exchanges are written and read
// apart, and an attempt that fails does not fail the others.
type lane struct {
	role weir.Role
	// alone is the run of a node whose work stands by itself: a reader, or a continuous exchange's producer.
	alone           string
	failed, unbegun bool
}

func laneOf(e census.Ending) lane {
	switch {
	case !e.Stored:
		return lane{unbegun: e.Partitions == 0}
	case e.Role == weir.RoleSink && !e.Continuous:
		return lane{role: e.Role, failed: e.State != weir.Finished}
	default:
		return lane{role: e.Role, alone: e.Run}
	}
}

// ended returns the latest runs that are over.
func (s *scene) ended() (all []Ended) {
	for key, endings := range s.endings {
		slices.SortFunc(endings, func(a, b census.Ending) int { return cmp.Or(a.Ended.Compare(b.Ended), cmp.Compare(a.Run, b.Run)) })
		latest := map[lane]*run{}
		for _, e := range endings {
			l := laneOf(e)
			if r := latest[l]; r == nil || !r.takes(e) {
				if r != nil {
					all = append(all, r.outcome())
				}
				latest[l] = &run{Ended: Ended{Query: e.Query, ID: e.Exchange, Stored: e.Stored, Role: l.role, Began: e.Began}, nodes: map[string]string{}}
			}
			latest[l].add(e)
		}
		for l, r := range latest {
			if !r.lacksEnds() || !s.exchanges[key].goesOnWith(l, r) {
				all = append(all, r.outcome())
			}
		}
	}
	slices.SortFunc(all, func(a, b Ended) int { return cmp.Or(b.Ended.Compare(a.Ended), cmp.Compare(a.Name(), b.Name())) })
	return slices.Clone(all[:min(len(all), maxEnded)])
}

// goesOnWith reports whether a running exchange, which may be nil, has ends that will join a run.
func (x *exchange) goesOnWith(l lane, r *run) bool {
	return x != nil && slices.ContainsFunc(x.ends, func(e end) bool {
		if x.Stored {
			return e.Role == l.role && cmp.Or(l.alone, e.node.Run) == e.node.Run
		}
		return r.isOnNode(e.node.name(), e.node.Run)
	})
}

// place names what only one node can be, in one run: the node that a live exchange names, or a
// stored exchange's producer.
func place(e census.Ending) string {
	if e.Stored {
		return strconv.Itoa(e.Index)
	}
	return e.Node
}

// isOnNode is false for a node that has taken the place of one that was in the run.
func (r *run) isOnNode(place, run string) bool { return cmp.Or(r.nodes[place], run) == run }

// lacksEnds reports whether more tasks are to be heard of, in a run that has not failed.
func (r *run) lacksEnds() bool {
	sinks := r.Role != weir.RoleSource && r.sinks.ends < r.Producers
	sources := r.Role != weir.RoleSink && r.sources.ends < r.Partitions
	return r.failedAt.IsZero() && (sinks || sources)
}

// takes reports whether an ending, which is the latest so far, is of this run. The commands use
// the same name for each run, so time must tell them apart.
func (r *run) takes(e census.Ending) bool {
	switch {
	case !r.isOnNode(place(e), e.Run):
		return false
	case !r.failedAt.IsZero():
		return e.Began.Before(r.failedAt)
	case laneOf(e).alone != "": // which need not take in every producer or partition
		return e.Began.Before(r.Ended.Ended)
	default:
		return r.lacksEnds() || e.Began.Before(r.Ended.Ended)
	}
}

func (r *run) add(e census.Ending) {
	t := &r.sources
	if e.Role == weir.RoleSink {
		t = &r.sinks
	}
	t.ends, t.rows = t.ends+e.Ends, t.rows+e.Rows
	r.nodes[place(e)] = e.Run
	if e.Began.Before(r.Began) {
		r.Began = e.Began
	}
	r.Producers, r.Partitions, r.Ended.Ended = e.Producers, e.Partitions, e.Ended
	switch {
	case e.State == weir.Finished:
		t.finished += e.Ends
	case r.failedAt.IsZero():
		r.cause, r.failedAt = e, e.Ended
	case r.cause.Relayed && !e.Relayed: // clocks differ, and a cause may be told after what it led to
		r.cause = e
	}
}

func (r *run) outcome() Ended {
	out := r.Ended
	allRead := r.Partitions > 0 && r.sources.finished >= r.Partitions
	allSent := r.Producers > 0 && r.sinks.finished >= r.Producers
	switch {
	case r.cause.State == weir.Unconfirmed && !allRead:
		out.Outcome, out.Cause = weir.Unconfirmed, r.cause.Cause
	case !r.failedAt.IsZero() && (r.Stored || !allRead):
		out.Outcome, out.Cause = weir.Failed, causeOf(r.cause)
	case r.Stored || allRead || allSent:
		out.Outcome = weir.Finished
	default:
		out.Outcome, out.Cause = weir.Unconfirmed, "some of its tasks have not told how they ended"
	}
	if out.Rows = r.sources.rows; r.sources.ends == 0 || allSent && !allRead {
		out.Rows = r.sinks.rows
	}
	return out
}

// causeOf adds who gave up, where the error is the task's own and so does not name its channel.
func causeOf(e census.Ending) string {
	if e.State != weir.Aborted || e.Partitions == 0 {
		return e.Cause
	}
	return census.Who(e.Role, e.Index) + ": " + e.Cause
}
