package census

import (
	"errors"
	"fmt"
	"hash/maphash"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/naming"
)

const (
	// ownLimit is the bytes that a node keeps of its own endings: about 700 of them.
	ownLimit = 204 << 10
	// follows is how soon after one end another must begin, for the two to make one Ending.
	follows  = 2 * time.Second
	maxCause = 1 << 10
)

// ownEndings sums up the ends of this node. Every node has one, so it is a list with a small index, which
// takes half the memory of a journal. It is not safe for concurrent use.
type ownEndings struct {
	list   []*ownEnding          // oldest first
	latest map[uint64]*ownEnding // by the hash of its likeness
	size   int
}

type ownEnding struct {
	Ending
	told bool
}

func (e *ownEnding) size() int {
	const fixed = 280 // the struct, and its place in the index
	return fixed + e.textSize()
}

// A likeness is what ends have in common that may share an Ending.
type likeness struct {
	Key
	role     weir.Role
	finished bool
}

var seed = maphash.MakeSeed()

func (e *Ending) likeness() likeness { return likeness{e.Key, e.Role, e.State == weir.Finished} }
func (l likeness) hash() uint64      { return maphash.Comparable(seed, l) }

func (o *ownEndings) add(e Ending) {
	like := e.likeness()
	hash := like.hash()
	if sum := o.latest[hash]; sum != nil && sum.likeness() == like && e.Began.Sub(sum.Ended) < follows {
		sum.Ends, sum.Rows, sum.Ended, sum.told = sum.Ends+e.Ends, sum.Rows+e.Rows, e.Ended, false
		return
	}
	if o.latest == nil {
		o.latest = map[uint64]*ownEnding{}
	}
	added := &ownEnding{Ending: e}
	o.list, o.latest[hash], o.size = append(o.list, added), added, o.size+added.size()
	for o.size > ownLimit {
		oldest := o.list[0]
		if old := oldest.likeness().hash(); o.latest[old] == oldest {
			delete(o.latest, old)
		}
		o.list[0], o.list, o.size = nil, o.list[1:], o.size-oldest.size()
	}
}

// current returns the endings that led up to the ends still open. began has the first of those, by exchange.
func (o *ownEndings) current(began map[Key]time.Time) (endings []Ending) {
	for _, e := range o.list {
		if first, ok := began[e.Key]; ok && first.Sub(e.Ended) < follows {
			endings = append(endings, e.Ending)
		}
	}
	return endings
}

func (o *ownEndings) takeUntold() (endings []Ending) {
	for _, e := range o.list {
		if !e.told {
			endings, e.told = append(endings, e.Ending), true
		}
	}
	return endings
}

// explain gives an ending its cause.
func explain(e Ending, err error) Ending {
	if err != nil {
		text := err.Error()
		e.Cause = strings.Clone(text[:min(len(text), maxCause)])
		e.Relayed = e.State == weir.Failed && errors.Is(err, weir.ErrAborted)
	}
	return e
}

// forUsers returns an ending as a user should see it, if at all. The definition of a
// command's exchange matters only if a reader waited for it in vain.
func forUsers(e Ending) (_ Ending, shown bool) {
	name, partition, ok := naming.Defines(e.Query, e.Exchange, e.Node)
	if !ok {
		return e, true
	}
	e.Key, e.Index, e.Producers, e.Partitions = Key{Exchange: name}, partition, 0, 0
	e.Cause, e.Relayed = fmt.Sprintf("the reader of partition %d stopped before producer 0 had offered it", partition), false
	return e, e.Role == weir.RoleSource && e.State != weir.Finished
}
