package protocol

import (
	"cmp"
	"fmt"
	"math/big"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wire"
)

// A tombstone records how a removed end stopped. It answers the other end's late reports, and gives
// the result to a sink or source that opens the channel after it has ended.
type tombstone struct {
	peerNonce, fingerprint uint64
	ending                 ending
	err                    error
	used                   bool // a sink or source of this node has opened the channel; another is a duplicate
}

var errDuplicate = fmt.Errorf("this channel's ID was %w: give each run of a query an ID of its own", weir.ErrDuplicate)

// newEnd makes a Sender or Receiver, as k says, that is not yet registered.
func (e *Endpoint) newEnd(l *link, k key, fingerprint uint64) *end {
	var c *end
	if k.sink {
		s := &Sender{firstWindowOpen: true, progressAt: e.now}
		c, s.role = &s.end, s
	} else {
		r := &Receiver{account: e.config.Early, window: minWindow}
		c, r.role = &r.end, r
	}
	e.nonce++
	c.e, c.link, c.key, c.fingerprint = e, l, k, fingerprint
	c.nonce, c.since = e.nonce, e.now
	c.notify = func() {}
	return c
}

// register adds the end to the Endpoint. The first end on a link to an unknown peer greets it.
func (c *end) register() {
	l := c.link
	l.e.ends[c.key], l.e.order = c, append(l.e.order, c)
	l.ends++
	if l.ends == 1 && l.incarnation == 0 {
		l.sendHeartbeat()
	}
}

// open returns the end for a sink or source of this node. It may have stopped
// already.
func (e *Endpoint) open(spec Spec, sink bool) *end {
	k, l := key{Label(spec.ID), sink}, e.link(cmp.Or(spec.PeerToken, wire.Token(spec.Peer)))
	if spec.PeerToken == "" {
		l.name = spec.Peer
	}
	// stopped makes an end that is terminal from the start, and never registered.
	stopped := func(err error) *end {
		c := e.newEnd(l, k, spec.Fingerprint)
		c.state, c.err, c.removed = weir.Failed, err, true
		if err == nil {
			c.state = weir.Finished
		}
		return c
	}
	c := e.ends[k]
	t, hasTombstone := e.tombstones.Get(k)
	switch {
	case e.broken != nil:
		return stopped(e.broken)
	case c != nil && c.attached, hasTombstone && t.used, e.isFinished(k):
		return stopped(errDuplicate)
	case hasTombstone:
		t.used = true
		e.tombstones.Put(k, t)
		if t.fingerprint != spec.Fingerprint {
			return stopped(channel.ErrOtherExchange)
		}
		return stopped(t.err)
	case c == nil:
		c = e.newEnd(l, k, spec.Fingerprint)
		c.register()
	case c.link != l || c.fingerprint != spec.Fingerprint:
		c.abort(channel.ErrOtherExchange)
	}
	c.attached = true
	c.reportLater()
	return c
}

// dispatch gives a report to its end, and returns that end if it is still live.
func (e *Endpoint) dispatch(l *link, r *report) *end {
	k := key{r.channel, !r.fromSink}
	c := e.ends[k]
	if c == nil {
		c = e.handleUnknown(l, k, r)
	}
	switch {
	case c == nil:
	case r.peer != 0 && r.peer != c.nonce:
		l.reply(r, ending{outcome: outcomeGone})
	case c.fingerprint == r.fingerprint && c.peerNonce != 0 && (c.link != l || r.self != 0 && r.self != c.peerNonce):
		l.reply(r, abortedBy(errDuplicate)) // in an open exchange, the second may be on another node
	case c.link != l || c.fingerprint != r.fingerprint:
		l.reply(r, abortedBy(channel.ErrOtherExchange))
		if c.peerNonce == 0 {
			c.abort(channel.ErrOtherExchange)
		}
	default:
		c.handleReport(r)
		if !c.state.Terminal() {
			return c
		}
	}
	return nil
}

// handleUnknown deals with a report for a channel that has no end here. It makes and returns one if
// there is something to keep: a sink's frames, or how the other end stopped.
func (e *Endpoint) handleUnknown(l *link, k key, r *report) *end {
	t, hasTombstone := e.tombstones.Get(k)
	cause, isAborted := e.aborted.Get(queryOf(k.channel))
	switch {
	case r.final || e.broken != nil:
	case hasTombstone && t.fingerprint != r.fingerprint:
		l.reply(r, abortedBy(channel.ErrOtherExchange))
	case hasTombstone && t.peerNonce != 0 && t.peerNonce != r.self:
		l.reply(r, abortedBy(errDuplicate))
	case hasTombstone:
		l.reply(r, t.ending)
	case e.isFinished(k): // a late frame, whose sink has gone and takes no notice, or else a second sink
		l.reply(r, abortedBy(errDuplicate))
	case isAborted:
		l.reply(r, abortedBy(cause))
	case r.peer != 0:
		l.reply(r, ending{outcome: outcomeGone})
	case r.fromSink || r.outcome != live:
		c := e.newEnd(l, k, r.fingerprint)
		c.register()
		if partition, producer, ok := splitLabel(k.channel); ok && r.fromSink && e.config.Arrived != nil {
			e.config.Arrived(partition, producer, l.token, r.fingerprint)
		}
		return c
	}
	return nil
}

// removeFinished is remove for an end whose reader has taken everything, once both ends know that. Then
// no report can come that needs the ending again. So a Sender leaves nothing, and a Receiver one bit.
func (c *end) removeFinished() {
	partition, producer, _ := splitLabel(c.key.channel) // this node has made the label
	if c.removed || producer < 0 {
		c.remove()
		return
	}
	c.unregister()
	if !c.key.sink {
		producers, _ := c.e.finished.Get(partition)
		producers = cmp.Or(producers, new(big.Int))
		c.e.finished.Put(partition, producers.SetBit(producers, producer, 1))
	}
}

func (e *Endpoint) isFinished(k key) bool {
	if k.sink {
		return false
	}
	partition, producer, ok := splitLabel(k.channel)
	producers, found := e.finished.Get(partition)
	return ok && found && producer >= 0 && producers.Bit(producer) == 1
}
