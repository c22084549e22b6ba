package broker

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker/internal/census"
	"github.com/weir/weir/internal/memory/budget"
)

// An endID names a sink, or the source or sources of a partition.
type endID struct {
	query, exchange string
	role            weir.Role
	index           int
	stored          bool // and so may be used again
}

func (id endID) String() string {
	if id.role == weir.RoleSink && id.index < 0 {
		return "the seal"
	} else if id.role == weir.RoleSink {
		return fmt.Sprint("producer ", id.index)
	}
	return fmt.Sprint("partition ", id.index)
}

type owner interface {
	Abort(cause error)
	Stats() weir.Stats
}

// An end is a sink or source in its node's books.
type end struct {
	id      endID
	account *budget.Account
	leave   func(weir.State) // for a live source: takes its partition out of the lobby
	// These are set when it is enlisted.
	owner
	born  time.Time
	about weir.EndStats

	pace census.Pace
}

// A query is in the node's books from its first end until its last has ended.
// A nil query has none.
type query struct {
	send, receive *budget.Account
	ends          map[*end]struct{}
	ids           map[endID]int // how many of ends have each
}

func (q *query) has(id endID) bool { return q != nil && q.ids[id] > 0 }

func (q *query) list() []*end {
	if q == nil {
		return nil
	}
	return slices.Collect(maps.Keys(q.ends))
}

// query returns the named query, or a new one that enlist will enter.
func (n *Node) query(name string) *query {
	if q := n.queries[name]; q != nil {
		return q
	}
	share := n.config.QueryShare
	return &query{n.send.Child(share), n.receive.Child(share), map[*end]struct{}{}, map[endID]int{}}
}

func (n *Node) enlist(q *query, e *end, ex Exchange, o owner) {
	n.serial++
	e.owner, e.born = o, time.Now()
	e.about = weir.EndStats{
		Serial: n.serial, Role: e.id.role, Route: string(ex.Route.Kind),
		Producers: len(ex.Producers), Partitions: len(ex.Consumers), Continuous: ex.Continuous,
	}
	n.queries[e.id.query], q.ends[e] = q, struct{}{}
	q.ids[e.id]++
	*n.count(e.id.role)++
}

// retire closes the account of an end that has ended, and of its query if it
// was the last.
func (n *Node) retire(q *query, e *end, last weir.Stats, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	*n.count(e.id.role)--
	n.totals = n.totals.with(e.id.role, last)
	if !e.id.stored {
		n.used.Put(e.id, struct{}{})
	}
	delete(q.ends, e)
	q.ids[e.id]--
	n.noteEnding(e, last, err, q.ids[e.id] == 0)
	if q.ids[e.id] == 0 {
		delete(q.ids, e.id)
		if e.leave != nil {
			e.leave(last.State)
		}
	}
	leaked := e.account.Close()
	if len(q.ends) == 0 {
		delete(n.queries, e.id.query)
		leaked += q.send.Close() + q.receive.Close()
	}
	if leaked != 0 {
		n.leaked += leaked
		n.config.Logger.Error("memory was not returned", "query", e.id.query, "exchange", e.id.exchange, "end", e.id.String(), "bytes", leaked)
	}
}

func (n *Node) count(r weir.Role) *int {
	if r == weir.RoleSink {
		return &n.sinks
	}
	return &n.sources
}
