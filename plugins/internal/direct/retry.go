package direct

import "time"

const (
	firstPause, longestPause = time.Second, 8 * time.Second
	// steadyAfter is how long a link must last for its earlier failures to be forgotten.
	steadyAfter = 30 * time.Second
)

// A retry spaces out the dials to one node. A link that breaks counts as a failure too: one that
// passes a handshake and then swallows big frames must leave the broker time to carry them.
type retry struct {
	upSince time.Time // zero while there is no link
	pause   time.Duration
	next    time.Time
}

func (r *retry) isUp() bool               { return !r.upSince.IsZero() }
func (r *retry) isDue(now time.Time) bool { return !now.Before(r.next) }
func (r *retry) linked(now time.Time)     { r.upSince = now }

func (r *retry) failed(now time.Time) {
	if r.isUp() && now.Sub(r.upSince) >= steadyAfter {
		r.pause = 0
	}
	r.upSince, r.pause = time.Time{}, min(max(2*r.pause, firstPause), longestPause)
	r.next = now.Add(r.pause)
}
