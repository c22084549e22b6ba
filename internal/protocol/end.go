package protocol

import (
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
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
