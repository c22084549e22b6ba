package mesh

import (
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/weir/weir/plugins"
)

// patience is the longest that a Send writes from its caller's memory before it copies
// the rest to the backlog.
const patience = 20 * time.Millisecond

var errRetired = errors.New("the connection has ended")

// Limits hold for each connection.
type Limits struct {
	// Once more than High bytes wait for the socket, sending blocks until they are down to Low.
	High, Low int
	// Silence is how long a connection may carry nothing, not even a ping, before it counts as dead.
	Silence time.Duration
}

// A writer is the sending half of a connection. It has one sender at a time, as
// the seam promises.
type writer struct {
	stream stream
	limits Limits
	// resumable is whether a write can go on after it has timed out. Under TLS it
	// cannot, and Windows does not say how far it got.
	resumable bool
	// deadline is the stream's, for writing. It belongs to whoever writes: the sender or run.
	deadline time.Time
	encoder  encoder       // the sender's
	work     chan struct{} // wakes run
	retired  chan struct{} // closed, under mu, once no more frames are taken

	mu      sync.Mutex
	backlog backlog
	direct  bool          // the sender is writing; the backlog is empty meanwhile
	drained chan struct{} // made above the high watermark; closed and nil at the low one
}

func newWriter(s stream, l Limits) *writer {
	_, plain := s.(*net.TCPConn)
	return &writer{
		stream: s, limits: l, resumable: plain && runtime.GOOS != "windows",
		work: make(chan struct{}, 1), retired: make(chan struct{}),
	}
}

// send waits for room, takes as many frames as reach the high watermark, and says
// how many that was.
func (w *writer) send(ctx context.Context, frames []plugins.Frame) (int, error) {
	room, err := w.waitForRoom(ctx)
	if err != nil {
		return 0, err
	}
	defer w.encoder.reset()
	parts, taken, err := w.encoder.encode(frames, room)
	if err != nil {
		return 0, err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isRetired() {
		return 0, errRetired
	}
	if w.resumable && w.backlog.size == 0 {
		w.direct = true
		w.mu.Unlock()
		err := w.writeBriefly(&parts)
		w.mu.Lock()
		w.direct = false
		if err != nil {
			w.retireLocked()
			return 0, err
		}
	}
	for _, part := range parts {
		w.backlog.add(part)
	}
	if w.backlog.size > w.limits.High {
		w.drained = make(chan struct{})
	}
	if w.backlog.size > 0 || w.isRetired() {
		w.wake()
	}
	return taken, nil
}

func (w *writer) waitForRoom(ctx context.Context) (int, error) {
	for ctx.Err() == nil {
		w.mu.Lock()
		drained, room := w.drained, w.limits.High-w.backlog.size
		w.mu.Unlock()
		if drained == nil {
			return max(room, 0), nil
		}
		select {
		case <-drained:
		case <-ctx.Done():
		case <-w.retired:
			return 0, errRetired
		}
	}
	return 0, ctx.Err()
}

// writeBriefly leaves in parts what the socket does not take in time.
func (w *writer) writeBriefly(parts *net.Buffers) error {
	// Setting a near deadline wakes another thread, so one serves many writes.
	if now := time.Now(); w.deadline.Sub(now) < patience/2 {
		if err := w.setDeadline(now.Add(patience)); err != nil {
			return err
		}
	}
	if _, err := parts.WriteTo(w.stream); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return nil
}

func (w *writer) setDeadline(deadline time.Time) error {
	w.deadline = deadline
	return w.stream.SetWriteDeadline(deadline)
}

// run writes the backlog, and pings. Once the writer is retired, it writes what is
// left and ends the stream. It needs no deadline: closing the socket ends it, which
// the reading half does if the peer falls silent.
func (w *writer) run() error {
	ticker := time.NewTicker(max(time.Millisecond, min(time.Second, w.limits.Silence/4)))
	defer ticker.Stop()
	for {
		w.mu.Lock()
		next, finished := w.backlog.take(), w.isRetired() && !w.direct
		w.mu.Unlock()
		switch {
		case next != nil:
			if err := w.setDeadline(time.Time{}); err != nil {
				return err
			}
			if _, err := w.stream.Write(next.data[:next.used]); err != nil {
				return err
			}
			w.written(next)
		case finished:
			return w.stream.CloseWrite()
		default:
			select {
			case <-w.work:
			case <-ticker.C:
				w.pingIfIdle()
			}
		}
	}
}

func (w *writer) written(c *chunk) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.backlog.release(c)
	if w.drained != nil && w.backlog.size <= w.limits.Low {
		close(w.drained)
		w.drained = nil
	}
}

func (w *writer) pingIfIdle() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.direct && w.backlog.size == 0 {
		w.backlog.add(ping[:])
	}
}

func (w *writer) wake() {
	select {
	case w.work <- struct{}{}:
	default:
	}
}

// retire refuses further frames. Those already taken are still written.
func (w *writer) retire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.retireLocked()
}

func (w *writer) retireLocked() {
	if !w.isRetired() {
		close(w.retired)
		w.wake()
	}
}

func (w *writer) isRetired() bool {
	select {
	case <-w.retired:
		return true
	default:
		return false
	}
}
