package mesh

import (
	"maps"
	"math/rand/v2"
	"time"
)

const (
	firstPause   = 10 * time.Millisecond
	longestPause = time.Second
	// forgetAfter keeps nodes that are gone for good from piling up.
	forgetAfter = time.Minute
)

// A backoff spaces out the dials to nodes that cannot be reached.
type backoff map[string]failure

type failure struct {
	err   error
	pause time.Duration
	until time.Time
}

// check returns the last dial's error, if it is too soon for another.
func (b backoff) check(node string, now time.Time) error {
	if f := b[node]; now.Before(f.until) {
		return f.err
	}
	return nil
}

func (b backoff) fail(node string, err error, now time.Time) {
	maps.DeleteFunc(b, func(_ string, f failure) bool { return now.Sub(f.until) > forgetAfter })
	pause := min(max(2*b[node].pause, firstPause), longestPause)
	// The jitter keeps nodes that lost the same peer from coming back in step.
	b[node] = failure{err: err, pause: pause, until: now.Add(pause - rand.N(pause/4))}
}
