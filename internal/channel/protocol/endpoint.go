package protocol

import (
	"math/big"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/internal/memory/budget"
	"github.com/weir/weir/internal/support/expiring"
	"github.com/weir/weir/plugins"
)

const (
	// firstWindow is what a channel may send before it has any credit.
	firstWindow = 64 << 10
	// minWindow is the first and the smallest value of Receiver.window: two big frames.
	minWindow = 2 << 20
	// maxInFlight caps what one node has sent to another and not had
	// acknowledged. It bounds first windows, resends and the broker's backlog.
	maxInFlight = 16 << 20
	// maxBlock bounds the overdraft that a peer can ask for. No sink makes such a block.
	maxBlock = 1 << 31
	// ackEvery is how many bytes may arrive from a node before an ack is no longer delayed.
	ackEvery = 2 << 20
	// maxPoll is the bytes of data frames after which a Poll adds no more.
	maxPoll = 1 << 20
)

// Config describes an Endpoint.
type Config struct {
	Node string
	// Incarnation tells this run of the node from others. A later run has a
	// greater one, and none has zero.
	Incarnation uint64
	MaxFrame    int
	channel.Timeouts
	// Early pays for frames that arrive before their source exists.
	Early *budget.Account
	// Wake says that Poll has something for a lane. It runs under the lock.
	Wake func(Lane)
	// Direct, if set, is [plugins.DirectTransport.Direct]. It serves only for stats, and runs under the lock.
	Direct func(node string) bool
	// Arrived, if set, is told of each channel that a sink opens before it has a source's end here. It gets
	// the channel's PartitionLabel, and the peer's token. It runs under the lock.
	Arrived func(partition string, producer int, peer string, fingerprint uint64)
}

// heartbeat is the longest gap between control frames to a node that shares a channel.
func (c *Config) heartbeat() time.Duration { return min(c.Peer/10, channel.MaxHeartbeat) }

// retry is the first wait before a report is repeated, and how long a sender idles before it
// returns its credit.
func (c *Config) retry() time.Duration { return min(200*time.Millisecond, c.heartbeat(), c.Open/10) }

// resend is the least wait for an ack before data is sent again.
func (c *Config) resend() time.Duration { return min(time.Second, c.Delivery/8) }

// A Lane is the data or the control frames for one node.
type Lane struct {
	Node    string // a [wire.Token]
	Control bool
}

// An Endpoint is one node's side of all its remote channels.
type Endpoint struct {
	config   Config
	token    string       // this node's name on the wire
	rejected atomic.Int64 // see Rejected

	// mu guards what follows, and every link, end and Lender. Release it with lendAndUnlock.
	mu    sync.Mutex
	now   time.Duration    // the sum of all ticks, and the only clock in the package
	nonce uint64           // the last given to an end; counts up from the incarnation
	links map[string]*link // by the other node's token
	ends  map[key]*end     // those not yet removed
	// order has the same ends, oldest first, so that they are visited in a repeatable order. A
	// removed end stays until a tick sweeps it out, so a loop over order may remove ends.
	order      []*end
	tombstones expiring.Map[key, tombstone] // of removed ends, to answer late frames and late opens
	// finished stands for the tombstones of most channels that were read to their end, as those would
	// take much memory. By PartitionLabel, it has the bit of each producer: see end.removeFinished.
	finished expiring.Map[string, *big.Int]
	aborted  expiring.Map[string, error] // the causes given to AbortQuery, by query token
	broken   error                       // set by Fail; from then on no end is registered

	// granted has the Lenders whose wait for memory has ended. The budget says so under its own
	// lock, which comes after mu, so they cannot lend then and there. lendAndUnlock does it.
	grantedMu sync.Mutex
	granted   []*Lender
}

// New returns an Endpoint with no channels.
func New(config Config) *Endpoint {
	e := &Endpoint{
		config: config, token: wire.Token(config.Node), nonce: config.Incarnation,
		links: map[string]*link{}, ends: map[key]*end{},
	}
	e.tombstones.TTL, e.finished.TTL, e.aborted.TTL = config.Retention(), config.Retention(), config.Retention()
	return e
}

// lendAndUnlock turns the memory that Lenders have been granted into credit, and then releases mu. Any
// change under mu may free memory that another Lender waits for, so every critical section ends this
// way.
func (e *Endpoint) lendAndUnlock() {
	defer e.mu.Unlock()
	for {
		e.grantedMu.Lock()
		granted := e.granted
		e.granted = nil
		e.grantedMu.Unlock()
		if len(granted) == 0 {
			return
		}
		for _, r := range granted {
			r.lend()
		}
	}
}

// MaxPayload returns the most bytes of a message that fit one frame.
func (e *Endpoint) MaxPayload() int { return e.config.MaxFrame - wire.MaxHead }

// Rejected counts the frames that were damaged or malformed.
func (e *Endpoint) Rejected() int64 { return e.rejected.Load() }

// Receive takes a frame from the transport, and keeps its payload.
func (e *Endpoint) Receive(frame plugins.Frame) {
	p, err := parse(frame)
	if err != nil {
		e.rejected.Add(1)
		return
	}
	e.mu.Lock()
	defer e.lendAndUnlock()
	l := e.link(p.from)
	forUs := l.checkPeer(&p)
	if !forUs {
		return
	}
	if p.control {
		for i := range p.reports {
			e.dispatch(l, &p.reports[i])
		}
		return
	}
	// An ack waits, until the next tick at most, for a control frame that is about to
	// go anyway: the ack of the frame that follows, or the reader's "done".
	delayAck := p.more != 0
	// Credit is of no use after the last frame, and a report of it would come just before "done".
	report := p.report
	if p.segment.last {
		report.want = 0
	}
	if c := e.dispatch(l, &report); c != nil {
		r := c.role.(*Receiver)
		r.accept(p.segment)
		if p.segment.last && r.state == weir.Running { // it was refused, or came out of order
			r.handleReport(&p.report)
		}
		delayAck = delayAck || l.unacked == 0 && r.nearlyDone()
	}
	l.unacked += p.segment.cost()
	if !delayAck || l.unacked >= ackEvery {
		l.wake(true)
	}
}

// Poll returns the next frames of a lane, or none.
func (e *Endpoint) Poll(lane Lane) Outgoing {
	var packets []packet
	e.mu.Lock()
	if l := e.links[lane.Node]; l != nil && lane.Control {
		packets = l.pollControl()
	} else if l != nil {
		packets = l.pollData()
	}
	e.lendAndUnlock()
	return encodePackets(packets)
}

// Tick lets time pass.
func (e *Endpoint) Tick(elapsed time.Duration) {
	e.mu.Lock()
	defer e.lendAndUnlock()
	e.now += elapsed
	e.tombstones.Advance(elapsed)
	e.finished.Advance(elapsed)
	e.aborted.Advance(elapsed)
	for _, l := range e.links {
		l.tick()
	}
	for _, c := range e.order {
		if !c.removed {
			c.tick(elapsed)
		}
	}
	e.order = slices.DeleteFunc(e.order, func(c *end) bool { return c.removed })
	if len(e.order) == 0 && cap(e.order) > 0 {
		e.order, e.ends = nil, map[key]*end{} // both would keep the room of their peak
	}
}

// Trouble notes an error of the transport towards a node, or nil once it works
// again, for use in the message if a channel then times out.
func (e *Endpoint) Trouble(node string, err error) {
	e.mu.Lock()
	defer e.lendAndUnlock()
	if l := e.links[node]; l != nil {
		l.lastErr = err
	}
}

// FailLink fails the channels with one node.
func (e *Endpoint) FailLink(node string, err error) {
	e.mu.Lock()
	defer e.lendAndUnlock()
	if l := e.links[node]; l != nil {
		l.fail(channel.Cause(err))
	}
}

// Evict gives a node up now, as if it had been silent for too long. That includes the channels
// that still wait for their other end there.
func (e *Endpoint) Evict(node string, err error) {
	e.mu.Lock()
	defer e.lendAndUnlock()
	if l := e.links[wire.Token(node)]; l != nil {
		l.each(func(c *end) { c.peerLost(err) })
	}
}

// Fail fails all channels, and those opened later, without telling their peers.
func (e *Endpoint) Fail(err error) {
	e.mu.Lock()
	defer e.lendAndUnlock()
	err = channel.Cause(err)
	e.broken = err
	for _, c := range e.order {
		c.abort(err)
		c.remove()
	}
}

// AbortQuery aborts the channels of a query that have no end on this node yet,
// both those known now and those whose other ends report later.
func (e *Endpoint) AbortQuery(query string, cause error) {
	e.mu.Lock()
	defer e.lendAndUnlock()
	token := wire.Token(query)
	e.aborted.Put(token, cause)
	for _, c := range e.order {
		if !c.attached && queryOf(c.key.channel) == token {
			c.abort(cause)
		}
	}
}

// AbortAll aborts every channel, and tells its other end.
func (e *Endpoint) AbortAll(cause error) {
	e.mu.Lock()
	defer e.lendAndUnlock()
	for _, c := range e.order {
		c.abort(cause)
	}
	for _, l := range e.links {
		l.wake(true)
	}
}

// Quiet reports whether every peer has confirmed how its channels ended, and no reply waits to be
// sent. A peer that does not answer a greeting is soon left out.
func (e *Endpoint) Quiet() bool {
	e.mu.Lock()
	defer e.lendAndUnlock()
	for _, l := range e.links {
		if len(l.replies) > 0 {
			return false
		}
	}
	return !slices.ContainsFunc(e.order, func(c *end) bool {
		return !c.removed && c.state.Terminal() && (c.link.incarnation != 0 || e.now-c.since < 2*e.config.retry())
	})
}
