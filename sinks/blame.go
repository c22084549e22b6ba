package sinks

import (
	"time"

	"github.com/weir/weir"
)

// stallAfter is how long a sink is full, without a break, before it logs what for.
const stallAfter = 10 * time.Second

// noteFull starts the clocks of a sink that has just become full.
func (s *Shuffle) noteFull() {
	if s.shiftBlame(s.fullest()); s.stallTimer == nil {
		s.stallTimer = time.AfterFunc(stallAfter, s.checkStall)
	}
}

// checkStall logs once in a sink's life.
func (s *Shuffle) checkStall() {
	s.lock()
	full, c := s.room.ShutFor(), s.fullest()
	if full == 0 {
		s.stallTimer = nil
	} else if full < stallAfter {
		s.stallTimer.Reset(stallAfter - full)
	}
	s.unlock()
	if full >= stallAfter && c != nil {
		s.logger.Warn("a sink is stalled; read all partitions at the same time, or use a stored exchange", "channel", c.stats.String())
	}
}

// fullest returns the live channel that holds the most, or nil.
func (s *Shuffle) fullest() *Channel {
	var fullest *Channel
	most := int64(-1)
	for _, c := range s.channels {
		if held := c.held(); held > most && !c.stats.State.Terminal() {
			fullest, most = c, held
		}
	}
	return fullest
}

// shiftBlame books the time spent full so far, and puts what follows on c.
func (s *Shuffle) shiftBlame(c *Channel) {
	total := s.room.TimeShut()
	if s.blamed != nil {
		s.blamed.stats.Blocked += total - s.timeBlamed
	}
	s.blamed, s.timeBlamed = c, total
}

// blame names the channel that a wait was most likely for.
func (s *Shuffle) blame(err error) error {
	s.lock()
	defer s.unlock()
	if c := s.fullest(); c != nil {
		return &weir.ChannelError{Channel: c.stats.ChannelID, Err: err}
	}
	return err
}
