package census

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/naming"
)

const (
	// ownLimit is the bytes that a node keeps of its own endings: about 200 of them.
	ownLimit = 128 << 10
	// follows is how soon after one end another must begin, for the two to make one Ending.
	follows  = 2 * time.Second
	maxCause = 1 << 10
)

// ownEndings sums up the ends of this node. It is not safe for concurrent use.
type ownEndings struct {
	journal
	latest map[series]endingID // only those that are in the journal
	untold map[endingID]bool   // the same
}

// A series is the ends that may share an Ending.
type series struct {
	Key
	role     weir.Role
	finished bool
}

func (e Ending) series() series { return series{e.Key, e.Role, e.State == weir.Finished} }

func newOwnEndings() ownEndings {
	return ownEndings{journal{limit: ownLimit}, map[series]endingID{}, map[endingID]bool{}}
}

func (o *ownEndings) add(e Ending) {
	if sum, ok := o.entries[o.latest[e.series()]]; ok && e.Began.Sub(sum.Ended) < follows {
		sum.Ends, sum.Rows, sum.Ended = sum.Ends+e.Ends, sum.Rows+e.Rows, e.Ended
		e = sum
	}
	o.latest[e.series()], o.untold[e.id()] = e.id(), true
	for _, old := range o.put(e) {
		if delete(o.untold, old.id()); o.latest[old.series()] == old.id() {
			delete(o.latest, old.series())
		}
	}
}

// current returns the endings that led up to the ends still open. began has the first of those, by exchange.
func (o *ownEndings) current(began map[Key]time.Time) (endings []Ending) {
	for _, e := range o.entries {
		if first, ok := began[e.Key]; ok && first.Sub(e.Ended) < follows {
			endings = append(endings, e)
		}
	}
	return endings
}

func (o *ownEndings) takeUntold() (endings []Ending) {
	for id := range o.untold {
		endings = append(endings, o.entries[id])
	}
	clear(o.untold)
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
