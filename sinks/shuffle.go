package sinks

import (
	"context"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/memory/budget"
	"github.com/weir/weir/internal/support/gate"
)

// A Shuffle is the [Sink] of one producer in an exchange. It owns a [Channel] to
// each partition.
//
// It finishes when every channel has, whether its reader took everything or
// closed early. If one channel fails, the Shuffle fails and aborts the rest.
type Shuffle struct {
	// Fixed once made.
	route         RouteKind
	channels      []*Channel        // by partition
	outlets       []outlet          // one for each channel or, in a broadcast, for each kind
	markers       bool              // the exchange has them
	committer     channel.Committer // nil unless the exchange is continuous
	flushInterval time.Duration
	onEnd         func(weir.Stats, error)
	finishing     chan struct{} // unbuffered; see signal

	// The sending goroutine's own, as it uses them before it takes the lock.
	scatter *scatter      // nil if the route moves whole blocks
	checked *arrow.Schema // the last that was found to match

	// These have locks of their own, which come last.
	room    gate.Gate // shut while the sink is full
	signals signals
	stalls  stalls
	sample  *keySample // nil without WithHeavyKeys

	// Guarded by life.mu. The lock order is shuffle, node, channel, pool. A call
	// against that order only signals, through room or signals.
	life
	memory        *framing.Memory
	reserve       budget.Reserve
	order         *order      // nil unless the exchange is sorted; its check runs before the lock
	eventTime     *eventTime  // nil unless the exchange has Watermarks
	open, unended int         // how many channels are running, and how many are not terminal
	unconfirmed   error       // of some channel, for when the last has ended
	turn          int         // the partition that round-robin tries next
	flushTimer    *time.Timer // nil while no flush is planned
}

var _ Sink = (*Shuffle)(nil)

// catchUp acts on what the channels have signalled. Every call does that first, once it has the
// lock, so that it sees the effect of what a local reader did before the call.
func (s *Shuffle) catchUp() {
	signalled := s.signals.take()
	if signalled == nil {
		return
	}
	for _, c := range signalled {
		if c.stats.State.Terminal() {
			continue
		}
		if status := c.end.Status(); status.State.Terminal() {
			s.channelEnded(c, status)
		} else {
			c.outlet.handle(drained)
		}
	}
	s.memory.UpdateAccount()
}

// signal runs under a channel's lock, and sees to it that somebody catches up. A Finish that is waiting
// does so sooner than a new goroutine, and is the one that wants to know.
func (s *Shuffle) signal(c *Channel) {
	if !s.signals.add(c) {
		return
	}
	select {
	case s.finishing <- struct{}{}:
	default:
		go s.catchUpAlone()
	}
}

// catchUpAlone is for when no call may come that would do it.
func (s *Shuffle) catchUpAlone() { s.current(&s.state) }

// current returns the state of the Shuffle, or of one of its channels.
func (s *Shuffle) current(state *weir.State) weir.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	return *state
}

func (s *Shuffle) channelEnded(c *Channel, status channel.Status) {
	s.setState(c, status.State)
	if status.Err != nil {
		err := &weir.ChannelError{Channel: c.stats.ChannelID, Err: status.Err}
		if status.State != weir.Unconfirmed {
			s.stop(weir.Failed, err, err)
			return
		}
		s.unconfirmed = err
	}
	switch {
	case s.unended > 0:
		s.endIfNoneOpen()
	case s.unconfirmed != nil:
		s.stop(weir.Unconfirmed, s.unconfirmed, nil)
	default:
		s.stop(weir.Finished, nil, nil)
	}
}

// setState moves a channel to a later state.
func (s *Shuffle) setState(c *Channel, state weir.State) {
	if c.running() {
		c.stats.Bytes, _ = c.outlet.bytes()
		c.outlet.remove(c.end)
		c.stopped.Set(true)
		s.open--
	}
	c.stats.State = state
	if state.Terminal() {
		s.unended--
	}
}

// stop enters a terminal state, and aborts with cause the channels that have not ended.
func (s *Shuffle) stop(state weir.State, err, cause error) {
	if s.state.Terminal() {
		return
	}
	s.terminate(state, err)
	for _, c := range s.channels {
		if !c.stats.State.Terminal() {
			c.end.Abort(cause)
			s.setState(c, state)
		}
	}
	s.stopSending()
	s.onEnd(s.withEnds(s.ownStats()), err)
	close(s.done)
}

// stopSending wakes the producer, and frees all that served only to send.
func (s *Shuffle) stopSending() {
	if s.flushTimer != nil {
		s.flushTimer.Stop()
	}
	s.stalls.stop()
	s.reserve.Refund(s.memory.Account)
	s.memory.Account.Cancel()
	s.memory.UpdateAccount()
	s.room.Set(true)
}

func (s *Shuffle) endIfNoneOpen() {
	if s.open == 0 && s.state == weir.Running {
		s.endBlocks()
		s.stopSending()
	}
}

// closeSend ends the stream on those of channels that are running.
func (s *Shuffle) closeSend(channels ...*Channel) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	if s.eventTime.isUnsent() {
		s.flush()
	}
	for _, c := range channels {
		if c.running() {
			c.outlet.handle(closing)
			c.end.CloseSend()
			s.setState(c, weir.Flushing)
		}
	}
	s.memory.UpdateAccount()
	s.endIfNoneOpen()
}

// CloseSend implements [Sink].
func (s *Shuffle) CloseSend() { s.closeSend(s.channels...) }

// Finish implements [Sink].
func (s *Shuffle) Finish(ctx context.Context) error {
	s.CloseSend()
	for waiting := true; waiting; {
		select {
		case <-s.finishing:
			s.catchUpAlone()
		case <-s.done:
			waiting = false
		case <-ctx.Done():
			waiting = false
		}
	}
	err := s.wait(ctx)
	if err != nil && !fired(s.done) {
		return s.blame(err)
	}
	return err
}

// Close implements [Sink].
func (s *Shuffle) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	if !s.state.Terminal() {
		s.closed = true
		s.stop(weir.Aborted, weir.ErrClosed, weir.ErrTruncated)
	}
}

// Abort implements [Sink].
func (s *Shuffle) Abort(cause error) {
	cause = channel.Cause(cause)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	s.stop(weir.Aborted, cause, cause)
}

// Err implements [Sink].
func (s *Shuffle) Err() error {
	if !s.State().Terminal() {
		return nil
	}
	return s.err // which no longer changes
}

// State implements [Sink].
func (s *Shuffle) State() weir.State { return s.current(&s.state) }

// Stats implements [Sink].
func (s *Shuffle) Stats() weir.Stats {
	s.mu.Lock()
	s.catchUp()
	stats := s.ownStats()
	s.mu.Unlock()
	return s.withEnds(stats)
}

func (s *Shuffle) ownStats() weir.Stats {
	stats := weir.Stats{State: s.state, Memory: s.memory.Account.Stats(), Channels: make([]weir.ChannelStats, len(s.channels))}
	for i, blocked := range s.stalls.times() {
		stats.Channels[i] = s.channels[i].ownStats()
		stats.Channels[i].Blocked = blocked
	}
	return stats
}

// withEnds adds what the channels' ends know, which needs no lock of the Shuffle's.
func (s *Shuffle) withEnds(stats weir.Stats) weir.Stats {
	for i, c := range s.channels {
		c.end.Status().Fill(&stats.Channels[i])
	}
	return stats
}

// Channel returns the channel to a partition. It panics if there is no such partition.
func (s *Shuffle) Channel(partition int) *Channel { return s.channels[partition] }
