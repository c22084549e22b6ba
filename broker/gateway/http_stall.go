package gateway

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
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

// Unwrap lets an [http.ResponseController] set the deadline of reads.
func (t *timedWriter) Unwrap() http.ResponseWriter { return t.ResponseWriter }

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

// A timedBody gives each read of a request a deadline, in the place of the server's for all of it.
// It may be read on another goroutine than its handler's.
type timedBody struct {
	body    io.Reader
	control *http.ResponseController
	limit   time.Duration

	mu                sync.Mutex
	closed, isReading bool
	reading           sync.WaitGroup
}

func (t *timedBody) Read(b []byte) (int, error) {
	if !t.begin() {
		return 0, os.ErrClosed
	}
	n, err := t.body.Read(b)
	t.end()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("%w (%s)", errStalled, t.limit)
	case errors.Is(err, io.ErrUnexpectedEOF): // which readers of files take for a mere end
		err = errors.New("it is cut off")
	}
	return n, err
}

func (t *timedBody) begin() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return false
	}
	t.isReading = true
	_ = t.control.SetReadDeadline(time.Now().Add(t.limit))
	t.reading.Add(1)
	return true
}

func (t *timedBody) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.isReading = false
	_ = t.control.SetReadDeadline(time.Time{}) // or it would pass while the sink has no room
	t.reading.Done()
}

// close ends a read that is under way, as none may outlast the handler. It leaves the server
// a while to read what is left.
func (t *timedBody) close() {
	t.mu.Lock()
	if t.closed = true; t.isReading {
		_ = t.control.SetReadDeadline(time.Now())
	}
	t.mu.Unlock()
	t.reading.Wait()
	_ = t.control.SetReadDeadline(time.Now().Add(greetWithin))
}
