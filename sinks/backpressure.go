package sinks

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/framing"
)

// Ready implements [Sink].
func (s *Shuffle) Ready() <-chan struct{} { return s.room.Wait() }

// OnReady implements [Sink].
func (s *Shuffle) OnReady(wake func()) { s.room.OnOpen(wake) }

// mustWait reports whether the sink is full, for a send that would not just be dropped. Only a
// send can make it true.
func (s *Shuffle) mustWait(chosen *Channel) bool {
	return !s.room.IsOpen() && (chosen == nil || !chosen.stopped.IsOpen())
}

func (s *Shuffle) awaitRoom(ctx context.Context, chosen *Channel) error {
	var stopped <-chan struct{}
	if chosen != nil {
		stopped = chosen.stopped.Wait()
	}
	select {
	case <-s.room.Wait():
		return nil
	case <-stopped:
		return nil
	case <-ctx.Done():
		return s.blame(fmt.Errorf("waiting for room: %w", ctx.Err()))
	}
}

// askForRoom follows each send. It makes the sink full unless another block of that size fits, or
// a quarter of the limit if that is less. The account shuts room as it refuses: see NewShuffle.
func (s *Shuffle) askForRoom(size int64) {
	account := s.memory.Account
	s.memory.UpdateAccount()
	if s.flushTimer == nil && (s.memory.Staged() > 0 || s.reserve.Left() > 0 || s.order != nil || s.eventTime.isUnsent()) {
		s.flushTimer = time.AfterFunc(s.flushInterval, s.flushOverdue)
	}
	if s.reserve.Left() > size {
		return
	}
	if fits := account.Ask(max(1, min(size, account.Limit()/4))); fits {
		return
	}
	s.reserve.Refund(account)
	// Readers cannot free what still waits in batches. While that is the lesser
	// part, let it fill further.
	mostlyBatches := 2*s.memory.Staged() >= account.Stats().Used
	if s.order != nil || mostlyBatches {
		s.flush()
	}
	if mostlyBatches && s.scatter != nil {
		s.tellOutlets(crowded)
	}
	s.stalls.begin(s.fullest().stats.Partition)
	s.tellOutlets(hurry)
}

// flushOverdue runs once FlushInterval has passed.
func (s *Shuffle) flushOverdue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	s.flushTimer = nil
	// Round-robin goes on without a stalled channel, so it must not leave rows waiting for that.
	if s.order != nil || s.eventTime.isUnsent() || s.route == KindRoundRobin {
		s.flush()
	} else {
		s.tellOutlets(overdue)
	}
}

// Flush implements [Sink].
func (s *Shuffle) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	s.flush()
	s.tellOutlets(hurry)
}

// flush passes on every row that waits, and then tells the channels how far the producer has come.
func (s *Shuffle) flush() {
	s.tellOutlets(mustFlush)
	if s.eventTime.isUnsent() {
		s.putEventTime()
	}
	if s.order == nil {
		return
	}
	var behind []outlet
	for _, i := range s.order.takeBehind() {
		if i < len(s.outlets) { // a broadcast has fewer than channels
			behind = append(behind, s.outlets[i])
		}
	}
	if behind == nil {
		return
	}
	watermark := s.order.line.Watermark(framing.NoColumns)
	if row, ok := watermark.KeyWatermark(); ok { // which may be too long for a report
		s.putNote(framing.KeyNote(row), behind)
		return
	}
	for _, o := range behind {
		o.put(watermark)
	}
}

// tellOutlets also gives back the memory that the event frees, and the reserve.
func (s *Shuffle) tellOutlets(e event) {
	s.reserve.Refund(s.memory.Account)
	for _, o := range s.outlets {
		o.handle(e)
	}
	s.memory.UpdateAccount()
}

// fullest returns the channel that holds the most, of those that have not ended, or nil.
func (s *Shuffle) fullest() (fullest *Channel) {
	most := int64(-1)
	for _, c := range s.channels {
		if held := c.held(); held > most && !c.stats.State.Terminal() {
			fullest, most = c, held
		}
	}
	return fullest
}

// awaited returns the channel that a wait is most likely for, or nil if all have ended.
func (s *Shuffle) awaited() *weir.ChannelID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	if c := s.fullest(); c != nil {
		return &c.stats.ChannelID
	}
	return nil
}

// blame names that channel in an error.
func (s *Shuffle) blame(err error) error {
	if id := s.awaited(); id != nil {
		return &weir.ChannelError{Channel: *id, Err: err}
	}
	return err
}
