// Package gate tells a waiter that it may go on.
package gate

import (
	"sync"
	"sync/atomic"
	"time"
)

// Fired is a closed channel, for a wait that is already over.
var Fired <-chan struct{} = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// A Gate is open or shut. The zero Gate is open.
//
// Its methods never block and run no user's code, so they may be called under
// any lock.
type Gate struct {
	shut atomic.Bool // written under mu, and read without it

	mu       sync.Mutex
	opened   chan struct{} // made when someone waits, and closed on opening
	bell     chan struct{} // see Bell
	callback func()        // see OnOpen
	since    time.Time     // when it was last shut
	total    time.Duration // spent shut, up to the last opening
}

// Set opens or shuts the gate.
func (g *Gate) Set(open bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shut.Swap(!open) == !open {
		return
	}
	if !open {
		g.since = time.Now()
		return
	}
	g.total += time.Since(g.since)
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
	select {
	case g.bell <- struct{}{}:
	default:
	}
	if g.callback != nil {
		go g.callback()
	}
}

// IsOpen reports whether the gate is open.
func (g *Gate) IsOpen() bool { return !g.shut.Load() }

// Wait returns a channel that is closed once the gate is open.
func (g *Gate) Wait() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.IsOpen() {
		return Fired
	}
	if g.opened == nil {
		g.opened = make(chan struct{})
	}
	return g.opened
}

// Bell is Wait for a single waiter, and allocates only once. Its wake-up may be spurious, so the
// waiter checks its condition again.
func (g *Gate) Bell() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.IsOpen() {
		return Fired
	}
	if g.bell == nil {
		g.bell = make(chan struct{}, 1)
	}
	return g.bell
}

// OnOpen has callback run on a goroutine of its own each time the gate opens.
func (g *Gate) OnOpen(callback func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.callback = callback
}

// TimeShut returns how long the gate has been shut, in all.
func (g *Gate) TimeShut() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.IsOpen() {
		return g.total
	}
	return g.total + time.Since(g.since)
}

// ShutFor returns how long ago the gate was shut, or zero if it is open.
func (g *Gate) ShutFor() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.IsOpen() {
		return 0
	}
	return time.Since(g.since)
}
