package sinks

import (
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/support/gate"
)

// stallAfter is how long a sink is full, without a break, before it logs what for.
const stallAfter = 10 * time.Second

// stalls puts the time that a sink is full on the channels that held the most, and reports
// once if that lasts.
type stalls struct {
	room   *gate.Gate // shut while the sink is full
	report func()     // runs under no lock

	mu      sync.Mutex      // comes after the Shuffle's
	blocked []time.Duration // by partition
	// blamed is the partition that the time since booked goes to. booked is a reading of room.TimeShut.
	blamed int
	booked time.Duration
	timer  *time.Timer // nil until the sink is full; stays, unarmed, once it has reported
}

// begin says that the sink has just become full, with most of its memory held for a partition.
func (s *stalls) begin(partition int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.book()
	s.blamed = partition
	if s.timer == nil {
		s.timer = time.AfterFunc(stallAfter, s.check)
	}
}

func (s *stalls) book() {
	total := s.room.TimeShut()
	s.blocked[s.blamed] += total - s.booked
	s.booked = total
}

func (s *stalls) check() {
	s.mu.Lock()
	full := s.room.ShutFor()
	if full == 0 {
		s.timer = nil
	} else if full < stallAfter {
		s.timer.Reset(stallAfter - full)
	}
	s.mu.Unlock()
	if full >= stallAfter {
		s.report()
	}
}

// times returns how long the sink has been full because of each partition.
func (s *stalls) times() []time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.book()
	return slices.Clone(s.blocked)
}

func (s *stalls) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
}
