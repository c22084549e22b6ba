package tcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/weir/weir/plugins"
)

const (
	// flushTime is how long Close waits for connections to end in good order.
	flushTime = time.Second
	// maxHandshakes bounds what strangers can make a node hold. Further callers
	// wait in the listener's queue.
	maxHandshakes = 256
	// sendTries allows for a connection that turns out to be dead, and for its
	// successor losing to one that the peer dialled.
	sendTries = 3
)

type transport struct {
	self      *identity
	limits    limits
	directory directory
	listener  net.Listener
	logger    *slog.Logger
	inbox     inbox

	life               context.Context // ends as Close begins
	stop               context.CancelFunc
	accepting, serving sync.WaitGroup

	mu      sync.Mutex               // comes before a writer's
	all     map[*connection]struct{} // those that still run
	current map[lane]*connection     // those to send on
	backoff backoff
}

func startTransport(self *identity, l limits, d directory, listener net.Listener, logger *slog.Logger) *transport {
	t := &transport{
		self: self, limits: l, directory: d, listener: listener, logger: logger,
		inbox: inbox{opened: make(chan struct{})},
		all:   map[*connection]struct{}{}, current: map[lane]*connection{}, backoff: backoff{},
	}
	t.life, t.stop = context.WithCancel(context.Background())
	t.accepting.Go(t.accept)
	return t
}

func (t *transport) MaxFrame() int { return maxFrame }

func (t *transport) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	return t.inbox.receive(ctx, deliver)
}

func (t *transport) Send(ctx context.Context, node string, frames []plugins.Frame) error {
	for failures := 0; len(frames) > 0; {
		c, err := t.connect(ctx, lane{node, frames[0].Control})
		if err != nil {
			return fmt.Errorf("connecting to node %q: %w", node, err)
		}
		taken, err := c.out.send(ctx, frames)
		frames = frames[taken:]
		if err == nil {
			continue
		}
		if failures++; failures == sendTries || ctx.Err() != nil || errors.Is(err, plugins.ErrPermanent) {
			return fmt.Errorf("sending to node %q: %w", node, err)
		}
	}
	return nil
}

// connect returns a lane's connection, which it dials if there is none.
func (t *transport) connect(ctx context.Context, to lane) (*connection, error) {
	t.mu.Lock()
	c, err := t.usable(to), t.backoff.check(to.node, time.Now())
	t.mu.Unlock()
	if c != nil {
		return c, nil
	} else if err != nil {
		return nil, err
	}

	s, err := t.dial(ctx, to)
	if err == nil {
		return t.adopt(s), nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.usable(to); c != nil {
		return c, nil // the peer's dial got through meanwhile
	}
	// Looking for an absent node troubles nobody, and finds it as soon as it opens.
	if ctx.Err() == nil && !errors.Is(err, errAbsent) {
		t.backoff.fail(to.node, err, time.Now())
	}
	return nil, err
}

// usable needs mu.
func (t *transport) usable(l lane) *connection {
	if c := t.current[l]; c != nil && !c.out.isRetired() {
		return c
	}
	return nil
}

func (t *transport) dial(ctx context.Context, to lane) (*socket, error) {
	if !isName(to.node) { // it may become part of a path
		return nil, plugins.Permanent(errors.New("that is not a node name"))
	}
	ctx, cancel := context.WithTimeout(ctx, t.self.timeout)
	defer cancel()
	address, err := t.directory.find(ctx, to.node)
	if err != nil {
		return nil, err
	}
	s, err := t.self.dial(ctx, address, to)
	if err != nil {
		return nil, fmt.Errorf("at %s: %w", address, err)
	}
	return s, nil
}

func (t *transport) accept() {
	handshakes := make(chan struct{}, maxHandshakes)
	for t.life.Err() == nil {
		conn, err := t.listener.Accept()
		if err != nil {
			t.pauseAfter(err)
			continue
		}
		handshakes <- struct{}{} // Close ends them all, and so this wait
		t.accepting.Go(func() {
			defer func() { <-handshakes }()
			switch s, err := t.self.admit(t.life, conn.(*net.TCPConn)); {
			case err == nil:
				t.adopt(s)
			case t.life.Err() == nil && !errors.Is(err, io.EOF):
				t.logger.Warn("a TCP connection was refused", "from", conn.RemoteAddr().String(), "error", err)
			}
		})
	}
}

// pauseAfter sits out a failure to accept, such as a lack of file descriptors.
func (t *transport) pauseAfter(err error) {
	select {
	case <-t.life.Done():
	case <-time.After(100 * time.Millisecond):
		t.logger.Warn("accepting TCP connections failed; trying again", "error", err)
	}
}

// adopt starts a connection, and returns the one that its lane sends on from now.
func (t *transport) adopt(s *socket) *connection {
	c := &connection{socket: s, out: newWriter(s.stream, t.limits)}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all[c] = struct{}{}
	t.serving.Go(func() { t.serve(c) })
	delete(t.backoff, c.node)

	switch old := t.usable(c.lane); {
	case c.node == t.self.name && !c.dialled:
		return c // the far end of this node's connection to itself, which only reads
	case old == nil:
	case t.prefers(c, old):
		old.out.retire()
	default:
		c.out.retire()
		return old
	}
	t.current[c.lane] = c
	return c
}

// prefers reports whether a lane's new connection replaces its old one. When two
// nodes dial at once they may see the connections in either order, so both keep
// the one that the lesser name dialled.
func (t *transport) prefers(c, old *connection) bool {
	if c.run != old.run || c.dialled == old.dialled {
		return true // the peer has restarted, or the dialler has given the old one up
	}
	return c.dialled == (t.self.name < c.node)
}

func (t *transport) serve(c *connection) {
	if err := c.carry(func(f plugins.Frame) { t.inbox.put(t.life, f) }); err != nil && t.life.Err() == nil {
		t.logger.Info("a TCP connection was lost", "peer", c.node, "control", c.control, "error", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.all, c)
	if t.current[c.lane] == c {
		delete(t.current, c.lane)
	}
}

func (t *transport) Close() error {
	t.stop()
	err := errors.Join(t.directory.leave(), t.listener.Close())
	t.accepting.Wait()

	t.each(func(c *connection) { c.out.retire() })
	defer time.AfterFunc(flushTime, func() { t.each((*connection).cut) }).Stop()
	t.serving.Wait()
	return err
}

func (t *transport) each(visit func(*connection)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.all {
		visit(c)
	}
}
