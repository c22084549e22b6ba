// Package streak tells a failure that lasts from one that passes.
package streak

import (
	"log/slog"
	"sync"
	"time"
)

const (
	// Lasting is how long failures must follow one another to be worth a warning.
	Lasting = 2 * time.Second
	// forgetAfter ends a streak that neither a failure nor a success has followed.
	forgetAfter = 30 * time.Second
	// Suffix ends the message of each warning.
	Suffix = " keeps failing"
)

// A Streak follows the failures of one thing at a time, so its memory does not grow with their
// number. The zero value works, and is safe for concurrent use.
type Streak[K comparable] struct {
	mu          sync.Mutex
	of          K
	first, last time.Time // first is zero if there is none
	warned      bool
}

// Note takes the outcome of a try, which may be nil. Once for each streak that lasts, it logs a warning about what.
func (s *Streak[K]) Note(logger *slog.Logger, what string, of K, err error) {
	if s.lasts(of, err) {
		logger.Warn(what+Suffix, "error", err)
	}
}

func (s *Streak[K]) lasts(of K, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
		if s.of == of {
			s.first = time.Time{}
		}
	case s.first.IsZero() || time.Since(s.last) > forgetAfter:
		s.of, s.first, s.last, s.warned = of, time.Now(), time.Now(), false
	case s.of == of:
		if s.last = time.Now(); !s.warned && s.last.Sub(s.first) >= Lasting {
			s.warned = true
			return true
		}
	}
	return false
}
