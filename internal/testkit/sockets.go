package testkit

import (
	"net"
	"testing"
	"time"
)

// Loopback listens on a free port until the test ends.
func Loopback(tb testing.TB) net.Listener {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(tb, err)
	tb.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Eventually waits for what real sockets bring about. Its limit only turns a hang into a failure.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for start := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}
