package sinks

import (
	"time"
)

// askForRoom makes the sink full unless another block like the last one fits.
func (s *Shuffle) askForRoom(next int64) {
	s.chargeStaged()
	if (s.staged > 0 || s.prepaid > 0 || s.line != nil) && s.flushTimer == nil {
		s.flushTimer = time.AfterFunc(s.flushInterval, func() {
			s.lock()
			defer s.unlock()
			s.flushTimer = nil
			s.flushDue()
		})
	}
	if s.prepaid > next || s.account.Ask(max(1, min(next, s.account.Limit()/4))) {
		return
	}
	s.refund()
	// Readers cannot free what still waits in batches. While that is the lesser
	// part, let it fill further.
	if s.line != nil || 2*s.staged >= s.account.Stats().Used {
		s.flush()
	}
	s.noteFull()
	s.onFull()
}

func (s *Shuffle) flush() {
	s.refund()
	for _, c := range s.channels {
		c.batch.flush()
	}
	if s.line != nil {
		s.sendWatermarks()
	}
}

// flushDue is flush once FlushInterval has passed. Rows that would only queue behind their
// channel's frames go on merging until those have been acknowledged.
func (s *Shuffle) flushDue() {
	// Round-robin must not leave memory with a stalled channel, as it goes on without it.
	if s.line != nil || s.stored || s.route == KindRoundRobin {
		s.flush()
		return
	}
	s.refund()
	for _, c := range s.channels {
		c.batch.due = true
		c.batch.flushIfIdle()
	}
}

func (s *Shuffle) chargeStaged() {
	s.account.Add(s.staged - s.charged)
	s.charged = s.staged
}
