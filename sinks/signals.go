package sinks

import (
	"sync"
	"sync/atomic"
)

// signals is the channels that have ended or drained, and have not been looked at since.
//
// A channel signals under its own lock, where it may not take the Shuffle's. So it only
// leaves a note here.
type signals struct {
	any      atomic.Bool // so that a send that finds none takes no lock
	mu       sync.Mutex
	channels []*Channel
}

// add reports whether this is the first since take, so that somebody has to be woken.
func (s *signals) add(c *Channel) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.channels = append(s.channels, c)
	return !s.any.Swap(true)
}

func (s *signals) take() (channels []*Channel) {
	if !s.any.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	channels, s.channels = s.channels, nil
	s.any.Store(false)
	return channels
}
