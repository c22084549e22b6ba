package broker

import (
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/queue"
)

// A rendezvous keeps the queue of a local channel from its first end until its
// second. The node's lock guards it.
type rendezvous struct {
	node     string
	timeouts channel.Timeouts
	now      time.Duration
	waiting  map[weir.ChannelID]*waiter
}

type waiter struct {
	queue       queue.Queue
	fingerprint uint64
	first       weir.Role
	since       time.Duration
	late        bool
}

// meet returns the queue of a channel, and whether this is its first end.
func (r *rendezvous) meet(id weir.ChannelID, fingerprint uint64, as weir.Role) (q *queue.Queue, first bool) {
	if w := r.waiting[id]; w != nil && w.first != as {
		delete(r.waiting, id)
		if w.fingerprint != fingerprint {
			w.queue.Fail(channel.ErrOtherExchange)
			// The first end may have finished, and this one must fail regardless.
			w = new(waiter)
			w.queue.Fail(channel.ErrOtherExchange)
		}
		return &w.queue, false
	}
	if r.waiting == nil {
		r.waiting = map[weir.ChannelID]*waiter{}
	}
	w := &waiter{fingerprint: fingerprint, first: as, since: r.now}
	r.waiting[id] = w
	return &w.queue, true
}

// sweep fails the queues whose second end is late. They stay a while longer, so
// that it learns why if it does come.
func (r *rendezvous) sweep(elapsed time.Duration) {
	r.now += elapsed
	for id, w := range r.waiting {
		switch age := r.now - w.since; {
		case age > r.timeouts.Open && !w.late:
			missing := weir.RoleSink
			if w.first == weir.RoleSink {
				missing = weir.RoleSource
			}
			w.late = true
			w.queue.Fail(fmt.Errorf("%w: node %q created no %s within %s", weir.ErrOpenTimeout, r.node, missing, r.timeouts.Open))
		case age > r.timeouts.Open+r.timeouts.Retention():
			delete(r.waiting, id)
		}
	}
	if len(r.waiting) == 0 {
		r.waiting = nil // a map never shrinks
	}
}
