package census

import (
	"sync"
	"time"
)

// A Pace finds the pauses of a sink or source by comparing its snapshots, so that the path
// of a block never has to read the clock. The zero value is for a new end.
type Pace struct {
	mu   sync.Mutex
	rows int64
	// movedAt is the end's age when those rows were first seen.
	movedAt, idle, pause time.Duration
}

// Observe takes an end's age and rows, and returns its [weir.EndStats] Idle and Pause.
func (p *Pace) Observe(age time.Duration, rows int64) (idle, pause time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if rows > p.rows {
		// The wait for the first rows says nothing of the pace. Later pauses fade within minutes.
		if p.rows > 0 {
			p.pause = max(p.idle, p.pause-(age-p.movedAt)/10)
		}
		p.rows, p.movedAt = rows, age
	}
	p.idle = max(0, age-p.movedAt)
	return p.idle, p.pause
}
