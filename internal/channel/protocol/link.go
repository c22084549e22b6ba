package protocol

import (
	"fmt"
	"time"

	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/wire"
)

// maxReplies bounds the replies that wait for a transport that is stuck. A peer
// that misses one asks again.
const maxReplies = 1 << 16

// A link is this node's state for one other node, shared by all channels between the two.
type link struct {
	e           *Endpoint
	token, name string // the peer's name on the wire, and in errors
	ends        int    // how many of Endpoint.ends use this link; it is kept while any does
	// incarnation is the peer's. It is zero before the peer's first frame and after it has timed
	// out. Only greetings and replies are sent then.
	incarnation               uint64
	receivedAt, sentControlAt time.Duration // of the last frame from the peer, and the last control frame to it
	lastErr                   error         // the transport's last error, until the next ack; see explain

	// What the next control frame will carry.
	heartbeatDue bool              // send one even if it is empty, as a greeting or heartbeat
	reporters    deque.Deque[*end] // the ends that have a report to send
	replies      []report          // final reports; see reply
	unacked      int               // the cost of the data frames received since control frames were last polled

	ready     deque.Deque[*Sender] // those with a frame to send; they take turns, a frame each
	inFlight  int                  // the sum of Sender.inFlight; no data is sent from maxInFlight up
	roundTrip time.Duration        // from sending a frame to its ack, smoothed
}

// link returns the link to a node, which it makes if there is none.
func (e *Endpoint) link(token string) *link {
	l := e.links[token]
	if l == nil {
		l = &link{e: e, token: token, name: token, receivedAt: e.now}
		e.links[token] = l
	}
	return l
}

// wake tells the Endpoint's owner to poll the link's control lane, or its data lane.
func (l *link) wake(control bool) { l.e.config.Wake(Lane{l.token, control}) }

// sendHeartbeat has a control frame sent now, which tells the peer both incarnations.
func (l *link) sendHeartbeat() {
	l.heartbeatDue = true
	l.wake(true)
}

// checkPeer checks a packet's version and incarnations, and reports whether its content should be
// processed. It also records that the peer is alive, and handles its restart.
func (l *link) checkPeer(p *packet) bool {
	if p.version != version {
		l.fail(fmt.Errorf("%w: node %q speaks protocol version %d, and this node %d", weir.ErrMismatch, l.name, p.version, version))
		if l.e.now-l.sentControlAt >= l.e.config.retry() {
			l.sendHeartbeat() // so that the peer sees the mismatch too
		}
		return false
	}
	if p.fromIncarnation < l.incarnation || p.fromIncarnation == 0 {
		return false
	}
	l.receivedAt = l.e.now
	if p.fromIncarnation > l.incarnation {
		if l.incarnation != 0 {
			l.peerLost(fmt.Errorf("%w: node %q restarted", weir.ErrPeerLost, l.name))
		}
		l.incarnation = p.fromIncarnation
		l.each(func(c *end) {
			c.role.peerRestarted()
			c.reportNow()
		})
		l.sendHeartbeat()
	}
	if p.toIncarnation != l.e.config.Incarnation {
		l.sendHeartbeat()
		return false
	}
	return true
}

// each visits the link's ends, oldest first.
func (l *link) each(visit func(*end)) {
	if l.ends == 0 {
		return
	}
	for _, c := range l.e.order {
		if c.link == l && !c.removed {
			visit(c)
		}
	}
}

// peerLost gives up the channels whose ends have paired. The rest wait for the node to come back,
// until their open timeout.
func (l *link) peerLost(err error) {
	l.each(func(c *end) {
		if c.peerNonce != 0 {
			c.peerLost(err)
		}
	})
}

// fail fails and removes all the link's ends, without waiting for the peer to confirm.
func (l *link) fail(err error) {
	l.each(func(c *end) {
		c.abort(err)
		c.remove()
	})
}

// explain adds the transport's last error to a timeout.
func (l *link) explain(err error) error {
	if l.lastErr == nil {
		return err
	}
	return fmt.Errorf("%w; the last try to reach it said: %s", err, l.lastErr.Error())
}

// tick times a silent peer out, flushes delayed reports, and sends heartbeats.
func (l *link) tick() {
	now, config := l.e.now, &l.e.config
	if now-l.receivedAt > config.Peer {
		if l.incarnation != 0 {
			l.incarnation = 0
			l.peerLost(l.explain(fmt.Errorf("%w: node %q was silent for %s", weir.ErrPeerLost, l.name, config.Peer)))
		}
		if l.ends == 0 {
			delete(l.e.links, l.token)
		}
	}
	every := config.heartbeat()
	if l.incarnation == 0 {
		l.clearQueues()
		every = config.retry()
	}
	if l.reporters.Len()+len(l.replies) > 0 {
		l.wake(true)
	}
	if l.ends > 0 && now-l.sentControlAt >= every {
		l.sendHeartbeat()
	}
}

// clearQueues keeps ended channels from piling up for a peer that is away. When it is back, checkPeer
// queues the remaining ends again.
func (l *link) clearQueues() {
	for l.reporters.Len() > 0 {
		l.reporters.PopFront().reportQueued = false
	}
	for l.ready.Len() > 0 {
		l.ready.PopFront().scheduled = false
	}
}

// reply queues a final report, for a report that no live end will respond to. A final report gets no
// reply itself, or two nodes would go on for ever.
func (l *link) reply(to *report, how ending) {
	if to.final || len(l.replies) >= maxReplies {
		return
	}
	l.replies = append(l.replies, report{
		channel: to.channel, fromSink: !to.fromSink, fingerprint: to.fingerprint,
		self: to.peer, peer: to.self, ending: how, final: true,
	})
	if how.outcome != outcomeDone { // confirming "done" only lets the peer remove its end, so it can wait
		l.wake(true)
	}
}

// packet returns a packet with the fields that all frames to the peer share.
func (l *link) packet() packet {
	return packet{version: version, from: l.e.token, fromIncarnation: l.e.config.Incarnation, toIncarnation: l.incarnation}
}

// pollControl packs the queued replies and reports into as few frames as hold them.
func (l *link) pollControl() []packet {
	var packets []packet
	var payload []byte
	emit := func(n int) {
		p := l.packet()
		p.control, p.segment.payload, payload = true, payload[:n:n], payload[n:]
		packets, l.sentControlAt = append(packets, p), l.e.now
	}
	add := func(r *report) {
		n := len(payload)
		payload = r.appendTo(payload)
		if len(payload) > l.e.MaxPayload() {
			emit(n)
		}
	}
	for i := range l.replies {
		add(&l.replies[i])
	}
	for l.incarnation != 0 && l.reporters.Len() > 0 {
		c := l.reporters.PopFront()
		c.reportQueued = false
		if !c.removed {
			r := c.report()
			add(&r)
		}
	}
	if len(payload) > 0 || l.heartbeatDue {
		emit(len(payload))
	}
	l.replies, l.heartbeatDue, l.unacked = nil, false, 0
	return packets
}

// pollData takes a frame from each ready Sender in turn, up to maxPoll and maxInFlight.
func (l *link) pollData() []packet {
	var packets []packet
	for size := 0; size < maxPoll && l.inFlight < maxInFlight && l.incarnation != 0 && l.ready.Len() > 0; {
		s := l.ready.PopFront()
		s.scheduled = false
		if s.canSend() {
			p := s.transmit()
			if l.ready.Len() > 0 && l.inFlight < maxInFlight {
				p.more = 1
			}
			packets, size = append(packets, p), size+p.segment.cost()
		}
	}
	return packets
}

// cost is what a segment counts for towards the caps on a link.
func (s *segment) cost() int { return s.size + wire.MaxHead }

// reduceInFlight frees room on the link, for frames that were acknowledged or count as lost.
func (l *link) reduceInFlight(n int) {
	l.inFlight -= n
	if n > 0 && l.ready.Len() > 0 {
		l.wake(false)
	}
}
