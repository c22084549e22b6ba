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

// An end is what a Sender and a Receiver have in common: pairing with the other end,
// reporting to it, and stopping.
//
// An end is live, then terminal, then removed. It reports when its state changes,
// and repeats the report at growing intervals. A terminal end goes on reporting until the
// other node confirms, or time runs out. Then it is removed, and a tombstone answers for it.
type end struct {
	e           *Endpoint
	link        *link // to the node of the other end
	role        role  // the Sender or Receiver that embeds this end
	key         key
	fingerprint uint64 // see Spec
	// nonce tells this end from any other that has had its key, which exposes a channel ID used
	// twice. peerNonce is the other end's nonce: zero until a report brings it, and then fixed.
	nonce, peerNonce uint64
	// Whether a sink or source has opened this end, and the other one. An end is unattached if
	// the other's frames or ending arrived first. Neither flag is ever cleared.
	attached, peerAttached bool
	notify                 func() // wakes the sink or source; never nil, and runs under the lock

	// None of these four changes once state is terminal.
	state       weir.State
	err         error  // for this node's sink or source
	ending      ending // for the other end
	endedDirect bool   // see isDirect

	removed bool // it is not in Endpoint.ends; implies a terminal state

	since time.Duration // when it was made, or became terminal
	// A report may be lost, so it is repeated at repeatAt. backoff is the growing interval.
	repeatAt, backoff time.Duration
	reportQueued      bool // it is in link.reporters, which holds an end at most once
}

// A role is the part of an end that is a Sender's or a Receiver's own. Only
// fillReport, peerRestarted and delivered are called on a terminal end.
type role interface {
	// fillReport adds the role's numbers to a report that is about to be sent.
	fillReport(*report)
	// handleReport applies a report from the other end, which is live.
	handleReport(*report)
	tick(elapsed time.Duration)
	// peerRestarted says that the other node has a new incarnation, or is reachable again. What was in
	// flight to it counts as lost.
	peerRestarted()
	// delivered reports whether the receiving node has the whole channel.
	delivered() bool
	// releaseMemory frees all buffers and budget, as the end becomes terminal.
	releaseMemory()
}

// handleReport applies a report from the other end. If that has stopped, this one normally stops too,
// confirms the ending, and is removed.
func (c *end) handleReport(r *report) {
	if c.peerNonce == 0 && r.self != 0 {
		c.peerNonce = r.self
		c.reportLater()
	}
	c.peerAttached = c.peerAttached || r.attached
	switch {
	case r.outcome == live:
		if !c.state.Terminal() {
			c.role.handleReport(r)
		}
		return
	case c.state.Terminal(): // the other end has confirmed that, or has stopped too
	case r.outcome == outcomeAborted:
		c.stop(weir.Failed, channel.Aborted(r.cause), r.ending)
	case r.outcome == outcomeClosed && c.key.sink, r.outcome == outcomeDone && c.key.sink && c.state == weir.Flushing:
		c.settle(weir.Finished, nil, r.ending) // the reply below tells the other end
	default:
		c.peerLost(fmt.Errorf("%w: node %q gave this channel up", weir.ErrPeerLost, c.link.name))
	}
	if !c.state.Terminal() {
		return
	}
	c.link.reply(r, c.ending)
	if c.ending.outcome == outcomeDone {
		c.removeFinished()
	} else {
		c.remove()
	}
}

// peerLost stops and removes an end whose other end is out of reach for good. A Receiver that has the
// whole channel carries on.
func (c *end) peerLost(err error) {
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
	c.remove()
}

// silence returns how long the other node has not been heard, if its loss would stop this end.
func (c *end) silence() time.Duration {
	if c.peerNonce == 0 || c.state.Terminal() || !c.key.sink && c.role.delivered() {
		return 0
	}
	return c.e.now - c.link.receivedAt
}

// abort fails the end, and reports err to the other as the cause.
func (c *end) abort(err error) { c.stop(weir.Failed, err, abortedBy(err)) }

// stop makes the end terminal, and tells both its owner and the other end. The first call wins.
func (c *end) stop(state weir.State, err error, how ending) {
	if !c.state.Terminal() {
		c.settle(state, err, how)
		c.reportNow()
	}
}

// settle makes a live end terminal, and tells only its owner.
func (c *end) settle(state weir.State, err error, how ending) {
	c.endedDirect = c.isDirect()
	c.state, c.err, c.ending, c.since = state, err, how, c.e.now
	c.role.releaseMemory()
	c.notify()
}

// isDirect reports whether the channel's frames bypass the broker. An end that has stopped keeps the
// answer that it had then, as its stats are often read after the other node has left.
func (c *end) isDirect() bool {
	if c.state.Terminal() {
		return c.endedDirect
	}
	return c.e.config.Direct != nil && c.e.config.Direct(c.link.token)
}

// remove replaces a terminal end with a tombstone.
func (c *end) remove() {
	if c.removed {
		return
	}
	c.unregister()
	c.e.tombstones.Put(c.key, tombstone{c.peerNonce, c.fingerprint, c.ending, c.err, c.attached})
}

func (c *end) unregister() {
	c.removed = true
	c.link.ends--
	delete(c.e.ends, c.key)
}

// reportNow queues a report, and has it sent at once.
func (c *end) reportNow() {
	c.reportLater()
	c.link.wake(true)
}

// resetRepeat restarts the timer that repeats the report, at its shortest interval.
func (c *end) resetRepeat() {
	c.backoff = c.e.config.retry()
	c.repeatAt = c.e.now + c.backoff
}

// reportLater queues a report that is not urgent. It goes with the next control frame, or at the next
// tick.
func (c *end) reportLater() {
	c.resetRepeat()
	c.queueReport()
}

// queueReport puts the end in line for a control frame. The report itself is made as that is sent, so
// it is never stale.
func (c *end) queueReport() {
	if !c.reportQueued {
		c.reportQueued = true
		c.link.reporters.PushBack(c)
	}
}

func (c *end) report() report {
	r := report{
		channel: c.key.channel, fromSink: c.key.sink, fingerprint: c.fingerprint,
		self: c.nonce, peer: c.peerNonce, attached: c.attached, ending: c.ending,
	}
	c.role.fillReport(&r)
	return r
}

// tick enforces the end's timeouts, and repeats its report when that is due.
func (c *end) tick(elapsed time.Duration) {
	now, config := c.e.now, &c.e.config
	switch {
	case c.state.Terminal():
		if now-c.since > max(config.Open, config.Peer) {
			c.remove()
			return
		}
	case (!c.attached || !c.peerAttached) && now-c.since > config.Open:
		c.abort(c.openTimeoutError())
	default:
		c.role.tick(elapsed)
	}
	if now >= c.repeatAt {
		c.backoff = min(2*c.backoff, config.Peer/4, config.Open/4)
		c.repeatAt = now + c.backoff
		c.queueReport()
		c.link.wake(true)
	}
}

// openTimeoutError says which node failed to create its end.
func (c *end) openTimeoutError() error {
	l, timeout := c.link, c.e.config.Open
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
	c.e.mu.Lock()
	defer c.e.lendAndUnlock()
	c.notify = notify
	if c.state.Terminal() {
		notify()
	}
}

// Abort implements [channel.End].
func (c *end) Abort(cause error) {
	how := abortedBy(cause) // runs the caller's Error method, so not under the lock
	c.e.mu.Lock()
	defer c.e.lendAndUnlock()
	c.stop(weir.Failed, cause, how)
}
