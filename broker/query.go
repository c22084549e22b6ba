package broker

import (
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/internal/budget"
)

type role string

const (
	roleSink   role = "sink"
	roleSource role = "source"
)

// An endID names a sink, or the source or sources of a partition.
type endID struct {
	query, exchange string
	role            role
	index           int
	stored          bool // and so may be used again
}

func (id endID) String() string {
	if id.role == roleSink {
		return fmt.Sprint("producer ", id.index)
	}
	return fmt.Sprint("partition ", id.index)
}

type aborter interface{ Abort(cause error) }

// An end is a sink or source in its node's books.
type end struct {
	id      endID
	account *budget.Account
}

// A query is in the node's books from its first end until its last has ended.
// A nil query has none.
type query struct {
	send, receive *budget.Account
	ends          map[*end]aborter
	ids           map[endID]int // how many of ends have each
}

func (q *query) has(id endID) bool { return q != nil && q.ids[id] > 0 }

func (q *query) list() []aborter {
	if q == nil {
		return nil
	}
	return slices.Collect(maps.Values(q.ends))
}

// query returns the named query, or a new one that enlist will enter.
func (n *Node) query(name string) *query {
	if q := n.queries[name]; q != nil {
		return q
	}
	share := n.config.QueryShare
	return &query{n.send.Child(share), n.receive.Child(share), map[*end]aborter{}, map[endID]int{}}
}

func (n *Node) enlist(q *query, e *end, owner aborter) {
	n.queries[e.id.query], q.ends[e] = q, owner
	q.ids[e.id]++
	*n.count(e.id.role)++
}

// retire closes the account of an end that has ended, and of its query if it
// was the last.
func (n *Node) retire(q *query, e *end) {
	n.mu.Lock()
	defer n.mu.Unlock()
	*n.count(e.id.role)--
	if !e.id.stored {
		n.used.Put(e.id, struct{}{})
	}
	delete(q.ends, e)
	if q.ids[e.id]--; q.ids[e.id] == 0 {
		delete(q.ids, e.id)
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

func (n *Node) count(r role) *int {
	if r == roleSink {
		return &n.sinks
	}
	return &n.sources
}
