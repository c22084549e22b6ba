package sinks

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/budget"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/gate"
	"github.com/weir/weir/internal/timeline"
)

// A Shuffle is the [Sink] of one producer in an exchange. It owns a [Channel] to
// each partition.
//
// It finishes when every channel has, whether its reader took everything or
// closed early. If one channel fails, the Shuffle fails and aborts the rest.
type Shuffle struct {
	// Fixed once made.
	schema        *arrow.Schema
	route         RouteKind
	channels      []*Channel
	account       *budget.Account
	slack         int  // about what a block takes beyond its values: its objects and padding
	flat          bool // no column needs cutting down before it is encoded
	stored        bool
	filling       int // how many batches may be filling at once
	flushInterval time.Duration
	blockMemory   memory.Allocator // for what reaches a reader
	workMemory    memory.Allocator // for batches and frames
	onFull        func()
	onEnd         func(weir.Stats)
	logger        *slog.Logger

	// The sending goroutine's own.
	scatter *scatter
	checked *arrow.Schema // the last that was found to match
	keys    []int64       // of the block being sent, in a sorted exchange

	room gate.Gate // shut while the account waits
	news news

	// Guarded by life.mu. The lock order is shuffle, node, channel, pool. A call
	// against that order only signals, through room or news.
	life
	framer      *framer
	line        *timeline.Line // nil unless sorted; only the sending goroutine changes it
	open, live  int            // channels that are running, and that are not terminal
	unconfirmed error          // of some channel
	turn        int            // of round-robin
	// staged is the memory of all batches, and charged how much of it the account
	// has been told of.
	staged, charged int64
	// prepaid has been charged for small blocks to come. streak counts those that have
	// gone into local channels since the last flush.
	prepaid    int64
	streak     int
	flushTimer *time.Timer // nil unless it is running
	stallTimer *time.Timer // nil unless it is running, or has logged
	// blamed held the most when the sink last became full. The time that the sink
	// has been full, up to timeBlamed, is already in the channels' stats.
	blamed     *Channel
	timeBlamed time.Duration
}

var _ Sink = (*Shuffle)(nil)

// news is the channels that have signalled and not been looked at.
type news struct {
	any      atomic.Bool
	mu       sync.Mutex
	channels []*Channel
}

// add runs under the channel's lock, so another goroutine does the looking.
func (n *news) add(s *Shuffle, c *Channel) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.channels = append(n.channels, c)
	if !n.any.Swap(true) {
		go func() {
			s.lock()
			s.unlock()
		}()
	}
}

func (n *news) take() []*Channel {
	n.mu.Lock()
	defer n.mu.Unlock()
	channels := n.channels
	n.channels = nil
	n.any.Store(false)
	return channels
}

// lock also catches up with the channels, so that a caller sees the effect of
// what a local reader did before the call.
func (s *Shuffle) lock() {
	s.mu.Lock()
	if s.news.any.Load() {
		for _, c := range s.news.take() {
			s.look(c)
		}
	}
}

func (s *Shuffle) unlock() {
	s.chargeStaged()
	s.mu.Unlock()
}

func (s *Shuffle) look(c *Channel) {
	if c.stats.State.Terminal() {
		return
	}
	status := c.end.Status()
	if !status.State.Terminal() {
		if s.scatter == nil || c.batch.due {
			c.batch.flushIfIdle()
		}
		return
	}
	c.enter(status.State)
	if status.Err != nil {
		err := &weir.ChannelError{Channel: c.stats.ChannelID, Err: status.Err}
		if status.State != weir.Unconfirmed {
			s.stop(weir.Failed, err, err)
			return
		}
		s.unconfirmed = err
	}
	switch {
	case s.live > 0:
		s.endIfNoneOpen()
	case s.unconfirmed != nil:
		s.stop(weir.Unconfirmed, s.unconfirmed, nil)
	default:
		s.stop(weir.Finished, nil, nil)
	}
}

// stop enters a terminal state, and aborts with cause the channels still live.
func (s *Shuffle) stop(state weir.State, err, cause error) {
	if !s.terminate(state, err) {
		return
	}
	for _, c := range s.channels {
		if !c.stats.State.Terminal() {
			c.end.Abort(cause)
			c.enter(state)
		}
	}
	s.stopSending()
	s.onEnd(s.withChannels(s.ownStats()))
	close(s.done)
}

// stopSending wakes the producer, and frees all that served only to send.
func (s *Shuffle) stopSending() {
	for _, timer := range []*time.Timer{s.flushTimer, s.stallTimer} {
		if timer != nil {
			timer.Stop()
		}
	}
	s.refund()
	s.account.Cancel()
	s.chargeStaged()
	s.room.Set(true)
}

func (s *Shuffle) endIfNoneOpen() {
	if s.open == 0 && s.endBlocks() {
		s.stopSending()
	}
}

// closeSend ends the stream on those of channels that are running.
func (s *Shuffle) closeSend(channels ...*Channel) {
	s.lock()
	defer s.unlock()
	for _, c := range channels {
		if c.running() {
			c.batch.flush()
		}
	}
	s.introduce(channels)
	for _, c := range channels {
		if c.running() {
			c.closeSend()
		}
	}
	s.endIfNoneOpen()
}

// introduce sends the schema on those of channels whose readers have yet to learn it.
func (s *Shuffle) introduce(channels []*Channel) {
	silent := slices.DeleteFunc(slices.Clone(channels), func(c *Channel) bool { return !c.running() || c.remote == nil || c.stats.Bytes > 0 })
	if len(silent) > 0 {
		s.framer.sendSchema(silent)
	}
}

// CloseSend implements [Sink].
func (s *Shuffle) CloseSend() { s.closeSend(s.channels...) }

// Finish implements [Sink].
func (s *Shuffle) Finish(ctx context.Context) error {
	s.CloseSend()
	err := s.wait(ctx)
	if err != nil && !fired(s.done) {
		return s.blame(err)
	}
	return err
}

// Close implements [Sink].
func (s *Shuffle) Close() {
	s.lock()
	defer s.unlock()
	if !s.state.Terminal() {
		s.closed = true
		s.stop(weir.Aborted, weir.ErrClosed, weir.ErrTruncated)
	}
}

// Abort implements [Sink].
func (s *Shuffle) Abort(cause error) {
	cause = channel.Cause(cause)
	s.lock()
	defer s.unlock()
	s.stop(weir.Aborted, cause, cause)
}

// Err implements [Sink].
func (s *Shuffle) Err() error {
	s.lock()
	defer s.unlock()
	return s.err
}

// State implements [Sink].
func (s *Shuffle) State() weir.State {
	s.lock()
	defer s.unlock()
	return s.state
}

// Stats implements [Sink].
func (s *Shuffle) Stats() weir.Stats {
	s.lock()
	stats := s.ownStats()
	s.unlock()
	return s.withChannels(stats)
}

func (s *Shuffle) ownStats() weir.Stats {
	s.shiftBlame(s.blamed)
	stats := weir.Stats{State: s.state, Memory: s.account.Stats(), Channels: make([]weir.ChannelStats, len(s.channels))}
	for i, c := range s.channels {
		stats.Channels[i] = c.stats
		stats.Channels[i].Held = int64(c.batch.size())
	}
	return stats
}

// withChannels adds what the channels know, which needs no lock of the Shuffle's.
func (s *Shuffle) withChannels(stats weir.Stats) weir.Stats {
	for i, c := range s.channels {
		c.end.Status().Fill(&stats.Channels[i])
	}
	return stats
}

// Channel returns the channel to a partition. It panics if there is no such partition.
func (s *Shuffle) Channel(partition int) *Channel { return s.channels[partition] }
