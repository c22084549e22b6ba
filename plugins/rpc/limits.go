package rpc

import "time"

// patience is how much a host puts up with.
type patience struct {
	// Start bounds the handshake and the first answer.
	Start time.Duration
	// Open bounds one call to open, and for how long a restarted plugin is asked again.
	Open time.Duration
	// A process hangs once it has missed Misses heartbeats in a row. They are
	// counted, not timed, so that a pause of the host costs only one.
	Heartbeat time.Duration
	Misses    int
	// The wait before a restart doubles from MinBackoff to MaxBackoff.
	MinBackoff, MaxBackoff time.Duration
	// A plugin keeps failing once it has crashed Crashes times, without staying
	// open for Steady in between.
	Crashes int
	Steady  time.Duration
	// Close bounds the call to close, and Exit the wait for the process to end itself.
	Close, Exit time.Duration
}

// Only tests change limits.
var limits = patience{
	Start: 10 * time.Second, Open: 30 * time.Second,
	Heartbeat: time.Second, Misses: 10,
	MinBackoff: 25 * time.Millisecond, MaxBackoff: time.Second,
	Crashes: 10, Steady: 10 * time.Second,
	Close: 2 * time.Second, Exit: 250 * time.Millisecond,
}
