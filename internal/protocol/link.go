package protocol

import (
	"fmt"
	"time"

	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/wire"
)

// maxAnswers bounds the answers that wait for a transport that is stuck. A peer
// that misses one asks again.
const maxAnswers = 1 << 16

// A link is what one node knows of another.
type link struct {
	e           *Endpoint
	token, name string
	ends        int           // not yet buried
	incarnation uint64        // zero while the peer is unknown or silent
	heard, told time.Duration // when it last spoke, and when we sent a control frame
	trouble     error         // the transport's last error

	// What waits to go in a control frame. greet asks for one even if it is empty.
	greet   bool
	news    deque.Deque[*end]
	answers []report
	unacked int // bytes that have come since the last one

	ready     deque.Deque[*Sender] // take turns, a frame each
	inFlight  int
	roundTrip time.Duration // smoothed
}

func (e *Endpoint) link(token string) *link {
	l := e.links[token]
	if l == nil {
		l = &link{e: e, token: token, name: token, heard: e.now}
		e.links[token] = l
	}
	return l
}

func (l *link) wake(control bool) { l.e.config.Wake(Lane{l.token, control}) }

func (l *link) sayHello() {
	l.greet = true
	l.wake(true)
}

// hear notes who sent a packet, and reports whether its content is for us.
func (l *link) hear(p *packet) bool {
	if p.version != version {
		l.fail(fmt.Errorf("%w: node %q speaks protocol version %d, and this node %d", weir.ErrMismatch, l.name, p.version, version))
		if l.e.now-l.told >= l.e.config.retry() {
			l.sayHello() // so that it can say the same
		}
		return false
	}
	if p.fromRun < l.incarnation || p.fromRun == 0 {
		return false
	}
	l.heard = l.e.now
	if p.fromRun > l.incarnation {
		if l.incarnation != 0 {
			l.lose(fmt.Errorf("%w: node %q restarted", weir.ErrPeerLost, l.name))
		}
		l.incarnation = p.fromRun
		l.each(func(c *end) {
			c.role.restart()
			c.announce()
		})
		l.sayHello()
	}
	if p.toRun != l.e.config.Incarnation {
		l.sayHello()
		return false
	}
	return true
}

func (l *link) each(visit func(*end)) {
	if l.ends == 0 {
		return
	}
	for _, c := range l.e.order {
		if c.link == l && !c.buried {
			visit(c)
		}
	}
}

// lose gives up the channels that have met their other end. The rest wait for
// the node's next run.
func (l *link) lose(err error) {
	l.each(func(c *end) {
		if c.peer != 0 {
			c.lose(err)
		}
	})
}

func (l *link) fail(err error) {
	l.each(func(c *end) {
		c.abort(err)
		c.bury()
	})
}

// explain adds the transport's last error to a timeout.
func (l *link) explain(err error) error {
	if l.trouble == nil {
		return err
	}
	return fmt.Errorf("%w; the last try to reach it said: %s", err, l.trouble.Error())
}

func (l *link) tick() {
	now, config := l.e.now, &l.e.config
	if now-l.heard > config.Peer {
		if l.incarnation != 0 {
			l.incarnation = 0
			l.lose(l.explain(fmt.Errorf("%w: node %q was silent for %s", weir.ErrPeerLost, l.name, config.Peer)))
		}
		if l.ends == 0 {
			delete(l.e.links, l.token)
		}
	}
	if l.incarnation == 0 {
		l.forgetTurns()
	}
	if l.news.Len()+len(l.answers) > 0 {
		l.wake(true)
	}
	every := config.heartbeat()
	if l.incarnation == 0 {
		every = config.retry()
	}
	if l.ends > 0 && now-l.told >= every {
		l.sayHello()
	}
}

// forgetTurns keeps ended channels from piling up for a peer that is away. When
// it is heard from, the live ones line up again.
func (l *link) forgetTurns() {
	for l.news.Len() > 0 {
		l.news.PopFront().hasNews = false
	}
	for l.ready.Len() > 0 {
		l.ready.PopFront().inTurn = false
	}
}

// answer replies, for good, to a report that no live end will answer.
func (l *link) answer(to *report, how ending) {
	if to.final || len(l.answers) >= maxAnswers {
		return
	}
	l.answers = append(l.answers, report{
		channel: to.channel, fromSink: !to.fromSink, fingerprint: to.fingerprint,
		self: to.peer, peer: to.self, ending: how, final: true,
	})
	if how.outcome != outcomeDone { // for that, only a tomb waits
		l.wake(true)
	}
}

func (l *link) packet() packet {
	return packet{version: version, from: l.e.token, fromRun: l.e.config.Incarnation, toRun: l.incarnation}
}

func (l *link) pollControl() []packet {
	var (
		packets []packet
		payload []byte
	)
	emit := func(n int) {
		p := l.packet()
		p.control, p.segment.payload, payload = true, payload[:n:n], payload[n:]
		packets, l.told = append(packets, p), l.e.now
	}
	add := func(r *report) {
		n := len(payload)
		if payload = r.appendTo(payload); len(payload) > l.e.MaxPayload() {
			emit(n)
		}
	}
	for i := range l.answers {
		add(&l.answers[i])
	}
	for l.incarnation != 0 && l.news.Len() > 0 {
		c := l.news.PopFront()
		if c.hasNews = false; !c.buried {
			r := c.report()
			add(&r)
		}
	}
	if len(payload) > 0 || l.greet {
		emit(len(payload))
	}
	l.answers, l.greet, l.unacked = nil, false, 0
	return packets
}

func (l *link) pollData() []packet {
	var packets []packet
	for size := 0; size < maxPoll && l.inFlight < maxInFlight && l.incarnation != 0 && l.ready.Len() > 0; {
		s := l.ready.PopFront()
		if s.inTurn = false; s.canSend() {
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

// land takes bytes out of flight.
func (l *link) land(n int) {
	if l.inFlight -= n; n > 0 && l.ready.Len() > 0 {
		l.wake(false)
	}
}
