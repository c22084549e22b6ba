package protocol

import (
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/wire"
)

// A key names one of this node's ends.
type key struct {
	channel string
	sink    bool
}

// An end is what a Sender and a Receiver have in common: meeting the other end,
// reporting to it, and stopping.
//
// An end is live, then terminal, then buried. It reports whenever it has news,
// and repeats itself at growing intervals. A terminal end goes on reporting
// until the other node confirms. Then a tomb answers for it.
type end struct {
	link        *link
	role        role
	key         key
	fingerprint uint64
	nonce, peer uint64 // peer is zero until the other end has been heard
	// Whether a sink or source owns this end, and the other one.
	attached, peerAttached bool
	notify                 func()

	state  weir.State
	err    error
	ending ending
	buried bool

	since             time.Duration // when it was made, or became terminal
	remindAt, backoff time.Duration
	hasNews           bool // it is in link.news
}

// A role is the part of an end that is a Sender's or a Receiver's own. Only
// describe and restart are called on a terminal end.
type role interface {
	describe(*report)
	hear(*report)
	tick(elapsed time.Duration)
	// restart says that the other node has a new run, which has seen nothing.
	restart()
	// delivered reports whether the receiving node has the whole channel.
	delivered() bool
	// drop returns all memory, as the end becomes terminal.
	drop()
}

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

func (c *end) hear(r *report) {
	if c.peer == 0 && r.self != 0 {
		c.peer = r.self
		c.mention()
	}
	c.peerAttached = c.peerAttached || r.attached
	switch {
	case r.outcome == live:
		if !c.state.Terminal() {
			c.role.hear(r)
		}
		return
	case r.outcome == outcomeAborted:
		c.stop(weir.Failed, channel.Aborted(r.cause), r.ending)
	case r.outcome == outcomeClosed && c.key.sink, r.outcome == outcomeDone && c.key.sink && c.state == weir.Flushing:
		c.stop(weir.Finished, nil, r.ending)
	default:
		c.lose(fmt.Errorf("%w: node %q gave this channel up", weir.ErrPeerLost, c.link.name))
	}
	if c.state.Terminal() {
		c.link.answer(r, c.ending)
		c.bury()
	}
}

// lose stops an end whose other end is out of reach for good.
func (c *end) lose(err error) {
	gone := ending{outcome: outcomeGone}
	switch {
	case c.state.Terminal():
	case !c.role.delivered():
		c.stop(weir.Failed, err, gone)
	case c.key.sink:
		c.stop(weir.Unconfirmed, fmt.Errorf("%w: %w", weir.ErrUnconfirmed, err), gone)
	default:
		return // the reader has all that it needs
	}
	c.bury()
}

func (c *end) abort(err error) { c.stop(weir.Failed, err, abortedBy(err)) }

func (c *end) stop(state weir.State, err error, how ending) {
	if c.state.Terminal() {
		return
	}
	c.state, c.err, c.ending, c.since = state, err, how, c.link.e.now
	c.role.drop()
	c.announce()
	c.notify()
}

func (c *end) bury() {
	if c.buried {
		return
	}
	e := c.link.e
	c.buried = true
	c.link.ends--
	delete(e.ends, c.key)
	e.tombs.Put(c.key, tomb{c.peer, c.fingerprint, c.ending, c.err, c.attached})
}

// announce reports at once, and soon again in case that is lost.
func (c *end) announce() {
	c.remindSoon()
	c.queueReport()
}

func (c *end) remindSoon() {
	e := c.link.e
	c.backoff = e.config.retry()
	c.remindAt = e.now + c.backoff
}

func (c *end) queueReport() {
	c.lineUp()
	c.link.wake(true)
}

// mention is announce for news that nobody waits on. It goes with the next control frame, or
// at the next tick.
func (c *end) mention() {
	c.remindSoon()
	c.lineUp()
}

func (c *end) lineUp() {
	if !c.hasNews {
		c.hasNews = true
		c.link.news.PushBack(c)
	}
}

func (c *end) report() report {
	r := report{
		channel: c.key.channel, fromSink: c.key.sink, fingerprint: c.fingerprint,
		self: c.nonce, peer: c.peer, attached: c.attached, ending: c.ending,
	}
	c.role.describe(&r)
	return r
}

func (c *end) tick(elapsed time.Duration) {
	now, config := c.link.e.now, &c.link.e.config
	switch {
	case c.state.Terminal():
		if now-c.since > max(config.Open, config.Peer) {
			c.bury()
			return
		}
	case (!c.attached || !c.peerAttached) && now-c.since > config.Open:
		c.abort(c.unmatched())
	default:
		c.role.tick(elapsed)
	}
	if now >= c.remindAt {
		c.backoff = min(2*c.backoff, config.Peer/4, config.Open/4)
		c.remindAt = now + c.backoff
		c.queueReport()
	}
}

func (c *end) unmatched() error {
	l, timeout := c.link, c.link.e.config.Open
	node, missing := l.name, "sink"
	switch {
	case l.incarnation == 0:
		return l.explain(fmt.Errorf("%w: node %q did not answer within %s", weir.ErrOpenTimeout, node, timeout))
	case !c.attached:
		node, missing = l.e.config.Node, "source"
	case c.key.sink:
		missing = "source"
	}
	return fmt.Errorf("%w: node %q created no %s within %s", weir.ErrOpenTimeout, node, missing, timeout)
}

// Watch implements [channel.End].
func (c *end) Watch(notify func()) {
	e := c.link.e
	e.mu.Lock()
	defer e.unlock()
	c.notify = notify
	if c.state.Terminal() {
		notify()
	}
}

// Abort implements [channel.End].
func (c *end) Abort(cause error) {
	how := abortedBy(cause) // runs the caller's Error method, so not under the lock
	e := c.link.e
	e.mu.Lock()
	defer e.unlock()
	c.stop(weir.Failed, cause, how)
}
