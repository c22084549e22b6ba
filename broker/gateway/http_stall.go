package gateway

import (
	"errors"
	"net/http"
	"os"
	"time"
)

// dropStalled gives each write of a response a deadline. The server's WriteTimeout
// would count the whole response, and so end a follower that has nothing to read.
func (g *gateway) dropStalled(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		timed := &timedWriter{ResponseWriter: w, control: http.NewResponseController(w), limit: g.stall}
		defer func() {
			if timed.stalled {
				g.logStall(r.RemoteAddr)
			}
		}()
		next.ServeHTTP(timed, r)
		_ = timed.control.SetWriteDeadline(time.Now().Add(g.stall)) // for what the server has yet to flush
	})
}

type timedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	limit   time.Duration
	stalled bool
}

func (t *timedWriter) Write(b []byte) (n int, err error) {
	err = t.timed(func() (err error) {
		n, err = t.ResponseWriter.Write(b)
		return err
	})
	return n, err
}

// FlushError is what an [http.ResponseController] calls.
func (t *timedWriter) FlushError() error { return t.timed(t.control.Flush) }

// timed lifts the deadline afterwards, as HTTP/2 enforces one even between writes.
// Setting it fails only on a connection that has closed, which write then reports.
func (t *timedWriter) timed(write func() error) error {
	_ = t.control.SetWriteDeadline(time.Now().Add(t.limit))
	err := write()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.stalled = true
	} else {
		_ = t.control.SetWriteDeadline(time.Time{})
	}
	return err
}
