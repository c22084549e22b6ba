package protocol

import (
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/wire"
)

// A tomb is what remains of an end.
type tomb struct {
	peer, fingerprint uint64
	ending            ending
	err               error
	used              bool // by a sink or source of this node
}

var errDuplicate = fmt.Errorf("this channel's ID was %w: give each run of a query an ID of its own", weir.ErrDuplicate)

func (e *Endpoint) newEnd(l *link, k key, fingerprint uint64) *end {
	var c *end
	if k.sink {
		s := &Sender{speculates: true, progressAt: e.now}
		c, s.role = &s.end, s
	} else {
		r := &Receiver{account: e.config.Early, window: minWindow}
		c, r.role = &r.end, r
	}
	e.nonce++
	c.link, c.key, c.fingerprint, c.nonce, c.since = l, k, fingerprint, e.nonce, e.now
	c.notify = func() {}
	return c
}

func (c *end) register() {
	l := c.link
	l.e.ends[c.key], l.e.order = c, append(l.e.order, c)
	if l.ends++; l.ends == 1 && l.incarnation == 0 {
		l.sayHello()
	}
}

// open returns the end for a sink or source of this node. It may have stopped
// already.
func (e *Endpoint) open(spec Spec, sink bool) *end {
	k, l := key{Label(spec.ID), sink}, e.link(wire.Token(spec.Peer))
	l.name = spec.Peer
	stillborn := func(err error) *end {
		c := e.newEnd(l, k, spec.Fingerprint)
		c.state, c.err, c.buried = weir.Failed, err, true
		if err == nil {
			c.state = weir.Finished
		}
		return c
	}
	c := e.ends[k]
	t, isTomb := e.tombs.Get(k)
	switch {
	case e.broken != nil:
		return stillborn(e.broken)
	case c != nil && c.attached, isTomb && t.used:
		return stillborn(errDuplicate)
	case isTomb:
		t.used = true
		e.tombs.Put(k, t)
		if t.fingerprint != spec.Fingerprint {
			return stillborn(channel.ErrOtherExchange)
		}
		return stillborn(t.err)
	case c == nil:
		c = e.newEnd(l, k, spec.Fingerprint)
		c.register()
	case c.link != l || c.fingerprint != spec.Fingerprint:
		c.abort(channel.ErrOtherExchange)
	}
	c.attached = true
	c.mention()
	return c
}

// dispatch gives a report to its end, and returns that end if it is still live.
func (e *Endpoint) dispatch(l *link, r *report) *end {
	k := key{r.channel, !r.fromSink}
	c := e.ends[k]
	if c == nil {
		if c = e.meet(l, k, r); c == nil {
			return nil
		}
	}
	switch {
	case r.peer != 0 && r.peer != c.nonce:
		l.answer(r, ending{outcome: outcomeGone})
	case c.link != l || c.fingerprint != r.fingerprint:
		l.answer(r, abortedBy(channel.ErrOtherExchange))
		if c.peer == 0 {
			c.abort(channel.ErrOtherExchange)
		}
	case c.peer != 0 && r.self != 0 && r.self != c.peer:
		l.answer(r, abortedBy(errDuplicate))
	default:
		if c.hear(r); !c.state.Terminal() {
			return c
		}
	}
	return nil
}

// meet deals with a report for a channel that has no end here. It makes one
// where there is something to keep: a sink's frames, or how the other end stopped.
func (e *Endpoint) meet(l *link, k key, r *report) *end {
	t, isTomb := e.tombs.Get(k)
	cause, isAborted := e.aborted.Get(queryOf(k.channel))
	switch {
	case r.final || e.broken != nil:
	case isTomb && t.fingerprint != r.fingerprint:
		l.answer(r, abortedBy(channel.ErrOtherExchange))
	case isTomb && t.peer != 0 && t.peer != r.self:
		l.answer(r, abortedBy(errDuplicate))
	case isTomb:
		l.answer(r, t.ending)
	case isAborted:
		l.answer(r, abortedBy(cause))
	case r.peer != 0:
		l.answer(r, ending{outcome: outcomeGone})
	case r.fromSink || r.outcome != live:
		c := e.newEnd(l, k, r.fingerprint)
		c.register()
		return c
	}
	return nil
}
