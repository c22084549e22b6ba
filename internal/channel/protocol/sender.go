package protocol

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wire"
)

// maxAhead caps the credit that a sink asks for beyond what it has queued.
const maxAhead = 1 << 20

// A Sender is the sink's end of a remote channel. It keeps each frame until the
// receiving node acknowledges it.
type Sender struct {
	end
	// These two are atomic because the sink reads them without the lock, for every block.
	held      atomic.Int64 // the bytes of the blocks not yet wholly acknowledged
	frameSize atomic.Int64 // what the receiver prefers; zero until it has said

	// frames has the unacknowledged frames, from sequence acked up to next(). While the end is live:
	//
	//	acked <= sent <= highest <= next()
	//	acked <= covered <= next()
	frames  deque.Deque[*pending]
	acked   uint64 // the first sequence not acknowledged
	sent    uint64 // the next to transmit; goes back to acked to resend
	highest uint64 // the first never transmitted
	covered uint64 // the first that ends beyond the credit

	// position is where the last queued frame ends. The package comment explains the others.
	//
	//	position = bytes + returned <= want
	position, credit, returned, want uint64
	reportedWant, reportedNeed       uint64 // as last reported, so that only a rise is urgent
	rows, bytes                      uint64 // all that was pushed; the last frame carries them as a check
	burst                            uint64 // bytes pushed since credit was last returned; bounds how far want runs ahead

	noteEnds deque.Deque[uint64] // the positions at which the unacknowledged notes end

	watermark       watermark // the latest
	firstWindowOpen bool      // the first window may be used: cleared by a refusal or a resend timeout
	scheduled       bool      // it is in link.ready, which holds a Sender at most once
	inFlight        int       // the cost of the frames from acked up to sent
	resends         int64     // frames transmitted again, for Status
	timeouts        uint      // resend timeouts since the last ack, up to 3; each doubles the wait

	// The time spent waiting, for Status. It is sampled at each tick, to keep it off the data path.
	awaitingAck, awaitingCredit time.Duration

	pushedAt   time.Duration // of the last block, to tell when the sink is idle
	resendAt   time.Duration // when the frames in flight count as lost
	progressAt time.Duration // of the last ack, or when none was due; starts the delivery timeout
}

// A pending frame has not been acknowledged.
type pending struct {
	segment
	message  channel.Message // released with its last fragment
	blockEnd uint64          // the position at which that fragment ends
	sentAt   time.Duration   // for measuring the round trip; -1 once resent
}

// OpenSender returns the sending end of a channel.
func (e *Endpoint) OpenSender(spec Spec) *Sender {
	e.mu.Lock()
	defer e.lendAndUnlock()
	return e.open(spec, true).role.(*Sender)
}

// Status implements [channel.End].
func (s *Sender) Status() channel.Status {
	s.e.mu.Lock()
	defer s.e.lendAndUnlock()
	used := s.position
	if s.sent < s.next() {
		used = s.at(s.sent).position - uint64(s.at(s.sent).size)
	}
	return channel.Status{
		State: s.state, Err: s.err, Matched: s.peerAttached, Direct: s.isDirect(), Held: s.held.Load(),
		Sent: int64(s.highest), Acked: int64(s.acked), Credit: int64(max(s.credit, used) - used), Resends: s.resends,
		AwaitingAck: s.awaitingAck, AwaitingCredit: s.awaitingCredit, Silent: s.silence(),
	}
}

// Held implements [channel.RemoteWriter].
func (s *Sender) Held() int64 { return s.held.Load() }

// FrameSize implements [channel.RemoteWriter].
func (s *Sender) FrameSize() int { return int(s.frameSize.Load()) }

// Push implements [channel.RemoteWriter].
func (s *Sender) Push(m channel.Message) {
	s.e.mu.Lock()
	defer s.e.lendAndUnlock()
	if s.state != weir.Running {
		m.Release()
		return
	}
	size := uint64(m.Len())
	blockEnd := s.position + size
	lastKind := wire.KindBlock
	if m.Note {
		lastKind = wire.KindNote
		s.noteEnds.PushBack(blockEnd)
	}
	if m.Pieces != nil {
		s.enqueue(&pending{segment: segment{kind: wire.KindBlock, rows: uint64(m.Rows), size: int(size), pieces: m.Pieces}, message: m, blockEnd: blockEnd})
	}
	for rest, sums := m.Data.Bytes(), m.Sums; len(rest) > 0; sums = sums[1:] {
		n := min(len(rest), s.e.MaxPayload())
		seg := segment{kind: wire.KindPart, size: n, payload: rest[:n], sum: sums[0]}
		rest = rest[n:]
		if len(rest) == 0 {
			seg.kind, seg.rows = lastKind, uint64(m.Rows)
		}
		s.enqueue(&pending{segment: seg, message: m, blockEnd: blockEnd})
	}
	s.held.Add(int64(size))
	s.rows, s.bytes, s.burst = s.rows+uint64(m.Rows), s.bytes+size, s.burst+size
	// Credit for two more like it lets a steady producer send without a round trip.
	s.want, s.pushedAt = max(s.want, s.position+min(s.burst, max(2*size, firstWindow), maxAhead)), s.e.now
	s.schedule()
}

// PushWatermark implements [channel.RemoteWriter].
func (s *Sender) PushWatermark(time int64) {
	s.e.mu.Lock()
	defer s.e.lendAndUnlock()
	if s.state == weir.Running {
		s.watermark = watermark{s.watermark.number + 1, s.next(), uint64(time)}
		s.reportNow()
	}
}

// CloseSend implements [channel.RemoteWriter].
func (s *Sender) CloseSend() {
	s.e.mu.Lock()
	defer s.e.lendAndUnlock()
	if s.state != weir.Running {
		return
	}
	// The end rides on the last block, unless the receiver may have that already.
	s.state = weir.Flushing
	if s.highest == s.next() {
		s.enqueue(&pending{segment: segment{kind: wire.KindEnd}, blockEnd: s.position})
	}
	f := s.frames.Back()
	f.last, f.totalRows, f.totalBytes = true, s.rows, s.bytes
	s.schedule()
}

// enqueue gives a frame the next sequence and its position, and queues it.
func (s *Sender) enqueue(f *pending) {
	s.position += uint64(f.size)
	f.seq, f.position = s.next(), s.position
	s.frames.PushBack(f)
}

// next returns the sequence that the next queued frame will get.
func (s *Sender) next() uint64           { return s.acked + uint64(s.frames.Len()) }
func (s *Sender) at(seq uint64) *pending { return s.frames.At(int(seq - s.acked)) }

// need returns the position that credit must reach for one more whole block, or zero if all
// queued frames have credit.
//
// It never reaches past a note that has yet to arrive. The reader may pause the channel at that
// note, and an overdraft for a block behind it would then be memory that nobody frees.
func (s *Sender) need() uint64 {
	switch {
	case s.covered == s.next():
		return 0
	case s.noteEnds.Len() > 0:
		return min(s.at(s.covered).blockEnd, s.noteEnds.Front())
	default:
		return s.at(s.covered).blockEnd
	}
}

// canSend reports whether the next frame has credit, or its whole block fits the first window.
func (s *Sender) canSend() bool {
	if s.state.Terminal() || s.sent == s.next() {
		return false
	}
	return s.sent < s.covered || s.firstWindowOpen && s.at(s.sent).blockEnd-s.returned <= firstWindow
}

// schedule follows any change of frames or credit. It queues the Sender on the link if a frame may go,
// and otherwise asks for the credit that it lacks.
func (s *Sender) schedule() {
	for s.covered < s.next() && s.at(s.covered).position <= s.credit {
		s.covered++
	}
	switch need := s.need(); {
	case s.canSend():
		if !s.scheduled {
			s.scheduled = true
			s.link.ready.PushBack(s)
		}
		s.link.wake(false)
	case need > s.reportedNeed, need != 0 && s.want > s.reportedWant:
		s.reportNow()
	}
}

// transmit returns the next frame, and counts it as in flight. The caller has checked canSend.
func (s *Sender) transmit() packet {
	now, f := s.e.now, s.at(s.sent)
	if s.sent < s.highest {
		s.resends++
		f.sentAt = -1 // its ack would not tell the round trip
	} else {
		f.sentAt = now
	}
	if s.sent == s.highest && s.sent >= s.covered && f.kind != wire.KindPart {
		f.message.Charge.Discount() // a first window is acknowledged even if nobody reads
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
	s.resetRepeat()
	s.schedule()
	return p
}

// resendAfter returns how long to wait for an ack. It leaves room for many tries within the delivery
// timeout, unless the link is so slow that they would only be duplicates.
func (s *Sender) resendAfter() time.Duration {
	config := &s.e.config
	first := min(max(config.resend(), 3*s.link.roundTrip), config.Delivery/4)
	return max(first, min(first<<s.timeouts, config.Delivery/16))
}

func (s *Sender) fillReport(r *report) {
	r.want, r.need, r.returned, r.watermark = s.want, s.need(), s.returned, s.watermark
	s.reportedWant, s.reportedNeed = r.want, r.need
}

func (s *Sender) handleReport(r *report) {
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
	if r.refused && s.firstWindowOpen {
		s.firstWindowOpen = false
		s.rewind()
	}
	s.schedule()
}

// acknowledge releases the frames before a sequence.
func (s *Sender) acknowledge(seq uint64) {
	l, freed := s.link, 0
	if sentAt := s.at(seq - 1).sentAt; sentAt >= 0 {
		l.roundTrip += (l.e.now - sentAt - l.roundTrip) / 8
	}
	for ; s.acked < seq; s.acked++ {
		f := s.pop()
		if s.acked < s.sent {
			freed += f.cost()
		}
	}
	s.sent, s.covered = max(s.sent, seq), max(s.covered, seq)
	s.inFlight -= freed
	l.reduceInFlight(freed)
	l.lastErr = nil
	s.timeouts, s.progressAt = 0, l.e.now
	s.resendAt = l.e.now + s.resendAfter()
	if s.frames.Len() == 0 && s.state == weir.Running {
		s.notify()
	}
}

// pop removes the oldest frame, and releases its block if it is the last fragment.
func (s *Sender) pop() *pending {
	f := s.frames.PopFront()
	if f.kind == wire.KindNote {
		s.noteEnds.PopFront()
	}
	if f.kind == wire.KindBlock || f.kind == wire.KindNote {
		s.held.Add(-int64(f.message.Len()))
		f.message.Release()
	}
	return f
}

// rewind counts all frames in flight as lost, so that sending resumes at the first of them.
func (s *Sender) rewind() {
	s.link.reduceInFlight(s.inFlight)
	s.sent, s.inFlight = s.acked, 0
}

func (s *Sender) tick(elapsed time.Duration) {
	now, config := s.e.now, &s.e.config
	if s.sent > s.acked || s.canSend() {
		s.awaitingAck += elapsed
	} else if s.frames.Len() > 0 {
		s.awaitingCredit += elapsed
	}
	// Without credit no ack is due: a slow reader is no fault.
	if s.covered == s.acked || s.peerNonce == 0 {
		s.progressAt = now
	}
	switch {
	case now-s.progressAt > config.Delivery:
		s.abort(s.link.explain(fmt.Errorf("%w: node %q acknowledged nothing for %s", weir.ErrDeliveryTimeout, s.link.name, config.Delivery)))
	case s.sent > s.acked && now >= s.resendAt:
		s.firstWindowOpen, s.timeouts = false, min(s.timeouts+1, 3)
		s.rewind()
		s.schedule()
	case s.frames.Len() == 0 && s.state == weir.Running && s.want > s.position && now-s.pushedAt >= config.retry():
		// Idle: return the unused credit, by skipping past all that was asked for.
		s.returned += s.want - s.position
		s.position, s.credit, s.burst = s.want, s.want, 0
		s.reportNow()
	}
}

func (s *Sender) peerRestarted() {
	if !s.state.Terminal() {
		s.firstWindowOpen = true
		s.rewind()
		s.schedule()
	}
}

func (s *Sender) delivered() bool { return s.state == weir.Flushing && s.frames.Len() == 0 }

func (s *Sender) releaseMemory() {
	s.rewind()
	for s.frames.Len() > 0 {
		s.pop()
	}
	s.frames, s.covered = deque.Deque[*pending]{}, s.acked
}
