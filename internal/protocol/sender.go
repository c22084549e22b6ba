package protocol

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/wire"
)

// maxAhead caps the credit that a sink asks for beyond what it has queued.
const maxAhead = 1 << 20

// A Sender is the sink's end of a remote channel. It keeps each frame until the
// receiving node acknowledges it.
type Sender struct {
	end
	// These two are read without the lock, for every block sent.
	held      atomic.Int64
	frameSize atomic.Int64

	// frames begins at sequence acked.
	//   acked <= sent <= highest <= acked+frames.Len()
	//   acked <= covered <= acked+frames.Len()
	frames  deque.Deque[*pending]
	acked   uint64
	sent    uint64 // the next to transmit; goes back to resend
	highest uint64 // the first never transmitted
	covered uint64 // the first beyond credit

	// Positions. position = bytes + returned <= want.
	position, credit, returned, want uint64
	toldWant, toldNeed               uint64
	rows, bytes                      uint64
	burst                            uint64 // bytes queued since it was last idle

	watermark  watermark
	speculates bool // the first window is still open
	inTurn     bool // it is in link.ready
	inFlight   int
	resends    int64
	patience   uint // doubles the wait before a resend, each time

	// These two are sampled at each tick, which costs the data nothing.
	awaitingAck, awaitingCredit time.Duration

	pushedAt, resendAt time.Duration
	progressAt         time.Duration // of the last ack, or when none was due
}

// A pending frame has not been acknowledged.
type pending struct {
	segment
	message  channel.Message // released with its last fragment
	blockEnd uint64          // the position of that fragment
	sentAt   time.Duration
}

// OpenSender returns the sending end of a channel.
func (e *Endpoint) OpenSender(spec Spec) *Sender {
	e.mu.Lock()
	defer e.unlock()
	return e.open(spec, true).role.(*Sender)
}

// Status implements [channel.End].
func (s *Sender) Status() channel.Status {
	e := s.link.e
	e.mu.Lock()
	defer e.unlock()
	used := s.position
	if s.sent < s.next() {
		used = s.at(s.sent).position - uint64(s.at(s.sent).size)
	}
	return channel.Status{
		State: s.state, Err: s.err, Matched: s.peerAttached, Held: s.held.Load(),
		Sent: int64(s.highest), Acked: int64(s.acked), Credit: int64(max(s.credit, used) - used), Resends: s.resends,
		AwaitingAck: s.awaitingAck, AwaitingCredit: s.awaitingCredit,
	}
}

// Held implements [channel.RemoteWriter].
func (s *Sender) Held() int64 { return s.held.Load() }

// FrameSize implements [channel.RemoteWriter].
func (s *Sender) FrameSize() int { return int(s.frameSize.Load()) }

// Push implements [channel.RemoteWriter].
func (s *Sender) Push(m channel.Message) {
	e := s.link.e
	e.mu.Lock()
	defer e.unlock()
	if s.state != weir.Running {
		m.Release()
		return
	}
	size := uint64(m.Len())
	blockEnd := s.position + size
	if m.Pieces != nil {
		s.enqueue(&pending{segment: segment{kind: wire.KindBlock, rows: uint64(m.Rows), size: int(size), pieces: m.Pieces}, message: m, blockEnd: blockEnd})
	}
	for rest, sums := m.Data.Bytes(), m.Sums; len(rest) > 0; sums = sums[1:] {
		n := min(len(rest), e.MaxPayload())
		seg := segment{kind: wire.KindPart, size: n, payload: rest[:n], sum: sums[0]}
		if rest = rest[n:]; len(rest) == 0 {
			seg.kind, seg.rows = wire.KindBlock, uint64(m.Rows)
		}
		s.enqueue(&pending{segment: seg, message: m, blockEnd: blockEnd})
	}
	s.held.Add(int64(size))
	s.rows, s.bytes, s.burst = s.rows+uint64(m.Rows), s.bytes+size, s.burst+size
	// Credit for two more like it lets a steady producer send without a round trip.
	s.want, s.pushedAt = max(s.want, s.position+min(s.burst, max(2*size, firstWindow), maxAhead)), e.now
	s.advance()
}

// PushWatermark implements [channel.RemoteWriter].
func (s *Sender) PushWatermark(time int64) {
	e := s.link.e
	e.mu.Lock()
	defer e.unlock()
	if s.state == weir.Running {
		s.watermark = watermark{s.watermark.number + 1, s.next(), uint64(time)}
		s.announce()
	}
}

// CloseSend implements [channel.RemoteWriter].
func (s *Sender) CloseSend() {
	e := s.link.e
	e.mu.Lock()
	defer e.unlock()
	if s.state != weir.Running {
		return
	}
	// The end rides on the last block, unless the receiver may have that already.
	if s.state = weir.Flushing; s.highest == s.next() {
		s.enqueue(&pending{segment: segment{kind: wire.KindEnd}, blockEnd: s.position})
	}
	f := s.frames.Back()
	f.last, f.totalRows, f.totalBytes = true, s.rows, s.bytes
	s.advance()
}

func (s *Sender) enqueue(f *pending) {
	s.position += uint64(f.size)
	f.seq, f.position = s.next(), s.position
	s.frames.PushBack(f)
}

func (s *Sender) next() uint64           { return s.acked + uint64(s.frames.Len()) }
func (s *Sender) at(seq uint64) *pending { return s.frames.At(int(seq - s.acked)) }

// need returns the position that credit must reach for one more whole block.
func (s *Sender) need() uint64 {
	if s.covered == s.next() {
		return 0
	}
	return s.at(s.covered).blockEnd
}

func (s *Sender) canSend() bool {
	if s.state.Terminal() || s.sent == s.next() {
		return false
	}
	return s.sent < s.covered || s.speculates && s.at(s.sent).blockEnd-s.returned <= firstWindow
}

// advance takes a turn on the link if a frame may go, and else asks for credit.
func (s *Sender) advance() {
	for s.covered < s.next() && s.at(s.covered).position <= s.credit {
		s.covered++
	}
	switch need := s.need(); {
	case s.canSend():
		if !s.inTurn {
			s.inTurn = true
			s.link.ready.PushBack(s)
		}
		s.link.wake(false)
	case need > s.toldNeed, need != 0 && s.want > s.toldWant:
		s.announce()
	}
}

func (s *Sender) transmit() packet {
	now, f := s.link.e.now, s.at(s.sent)
	if s.sent < s.highest {
		s.resends++
		f.sentAt = -1 // its ack would not tell the round trip
	} else {
		f.sentAt = now
	}
	if s.sent == s.acked {
		s.resendAt = now + s.resendAfter()
	}
	s.sent++
	s.highest = max(s.highest, s.sent)
	s.inFlight += f.cost()
	s.link.inFlight += f.cost()

	p := s.link.packet()
	p.report, p.segment, p.buffer = s.report(), f.segment, f.message.Data
	if p.buffer != nil {
		p.buffer.Retain()
	}
	s.remindSoon()
	s.advance()
	return p
}

// resendAfter leaves room for many tries within the delivery timeout, unless the
// link is so slow that they would only be duplicates.
func (s *Sender) resendAfter() time.Duration {
	config := &s.link.e.config
	first := min(max(config.resend(), 3*s.link.roundTrip), config.Delivery/4)
	return max(first, min(first<<s.patience, config.Delivery/16))
}

func (s *Sender) describe(r *report) {
	r.want, r.need, r.returned, r.watermark = s.want, s.need(), s.returned, s.watermark
	s.toldWant, s.toldNeed = r.want, r.need
}

func (s *Sender) hear(r *report) {
	if r.acked > s.highest {
		s.abort(fmt.Errorf("%w: node %q acknowledged a frame that was never sent", weir.ErrCorrupt, s.link.name))
		return
	}
	s.credit = max(s.credit, r.credit)
	if r.frameSize != 0 {
		s.frameSize.Store(int64(min(r.frameSize, 1<<30)))
	}
	if r.acked > s.acked {
		s.acknowledge(r.acked)
	}
	if r.refused && s.speculates {
		s.speculates = false
		s.rewind()
	}
	s.advance()
}

// acknowledge releases the frames before a sequence.
func (s *Sender) acknowledge(seq uint64) {
	l, landed := s.link, 0
	if sentAt := s.at(seq - 1).sentAt; sentAt >= 0 {
		l.roundTrip += (l.e.now - sentAt - l.roundTrip) / 8
	}
	for ; s.acked < seq; s.acked++ {
		f := s.pop()
		if s.acked < s.sent {
			landed += f.cost()
		}
	}
	s.sent, s.covered = max(s.sent, seq), max(s.covered, seq)
	s.inFlight -= landed
	l.land(landed)
	l.trouble = nil
	s.patience, s.progressAt = 0, l.e.now
	s.resendAt = l.e.now + s.resendAfter()
	if s.frames.Len() == 0 && s.state == weir.Running {
		s.notify()
	}
}

func (s *Sender) pop() *pending {
	f := s.frames.PopFront()
	if f.kind == wire.KindBlock {
		s.held.Add(-int64(f.message.Len()))
		f.message.Release()
	}
	return f
}

// rewind takes all that is in flight as lost.
func (s *Sender) rewind() {
	s.link.land(s.inFlight)
	s.sent, s.inFlight = s.acked, 0
}

func (s *Sender) tick(elapsed time.Duration) {
	now, config := s.link.e.now, &s.link.e.config
	if s.sent > s.acked || s.canSend() {
		s.awaitingAck += elapsed
	} else if s.frames.Len() > 0 {
		s.awaitingCredit += elapsed
	}
	// Without credit no ack is due: a slow reader is no fault.
	if s.covered == s.acked || s.peer == 0 {
		s.progressAt = now
	}
	switch {
	case now-s.progressAt > config.Delivery:
		s.abort(s.link.explain(fmt.Errorf("%w: node %q acknowledged nothing for %s", weir.ErrDeliveryTimeout, s.link.name, config.Delivery)))
	case s.sent > s.acked && now >= s.resendAt:
		s.speculates, s.patience = false, min(s.patience+1, 3)
		s.rewind()
		s.advance()
	case s.frames.Len() == 0 && s.state == weir.Running && s.want > s.position && now-s.pushedAt >= config.retry():
		// Idle: give the loan back, by skipping past all that was asked for.
		s.returned += s.want - s.position
		s.position, s.credit, s.burst = s.want, s.want, 0
		s.announce()
	}
}

func (s *Sender) restart() {
	if !s.state.Terminal() {
		s.speculates = true
		s.rewind()
		s.advance()
	}
}

func (s *Sender) delivered() bool { return s.state == weir.Flushing && s.frames.Len() == 0 }

func (s *Sender) drop() {
	s.rewind()
	for s.frames.Len() > 0 {
		s.pop()
	}
	s.frames, s.covered = deque.Deque[*pending]{}, s.acked
}
