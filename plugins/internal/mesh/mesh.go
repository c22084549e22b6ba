// Package mesh keeps a node's TCP connections with other nodes, and carries frames over
// them. It lies under both the tcp:// channel type and the direct path of NATS, which
// differ in how nodes learn each other's addresses and secrets.
//
// Two nodes share one connection for all their data, and a second for control frames.
// Either of them may dial, and both send on the result.
package mesh

import (
	"context"
	"crypto/rand"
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

var (
	// ErrAbsent is from a [Config.Find] that knows that a node is not open.
	ErrAbsent      = errors.New("no such node is open")
	errUnconnected = errors.New("there is no connection")
)

// Config describes a Mesh.
type Config struct {
	Self   Identity
	Limits Limits
	// Find is asked before each dial, from several goroutines at once.
	Find     func(ctx context.Context, node string) (Contact, error)
	Listener net.Listener
	Logger   *slog.Logger
}

// A Mesh implements [plugins.Transport].
type Mesh struct {
	config Config
	inbox  inbox

	life               context.Context // ends as Close begins
	stop               context.CancelFunc
	accepting, serving sync.WaitGroup

	mu      sync.Mutex               // comes before a writer's
	all     map[*connection]struct{} // those that still run
	current map[lane]*connection     // those to send on
	backoff backoff
}

// Start takes over the listener, and accepts connections until Close.
func Start(config Config) *Mesh {
	rand.Read(config.Self.run[:])
	return start(config)
}

func start(config Config) *Mesh {
	m := &Mesh{
		config: config, inbox: inbox{opened: make(chan struct{})},
		all: map[*connection]struct{}{}, current: map[lane]*connection{}, backoff: backoff{},
	}
	m.life, m.stop = context.WithCancel(context.Background())
	m.accepting.Go(m.accept)
	return m
}

// Addr returns where the Mesh listens.
func (m *Mesh) Addr() net.Addr { return m.config.Listener.Addr() }

// MaxFrame implements [plugins.Transport].
func (m *Mesh) MaxFrame() int { return maxFrame }

// Receive implements [plugins.Transport].
func (m *Mesh) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	return m.inbox.receive(ctx, deliver)
}

// Send implements [plugins.Transport]. It dials if it must.
func (m *Mesh) Send(ctx context.Context, node string, frames []plugins.Frame) error {
	_, err := m.send(ctx, node, frames, m.connect)
	return err
}

// Offer is Send over the connections that there are. It returns the frames that none of them took.
func (m *Mesh) Offer(ctx context.Context, node string, frames []plugins.Frame) (rest []plugins.Frame) {
	rest, _ = m.send(ctx, node, frames, m.existing)
	return rest
}

func (m *Mesh) send(
	ctx context.Context, node string, frames []plugins.Frame, via func(context.Context, lane) (*connection, error),
) (rest []plugins.Frame, err error) {
	for failures := 0; len(frames) > 0; {
		c, err := via(ctx, lane{node, frames[0].Control})
		if err != nil {
			return frames, fmt.Errorf("connecting to node %q: %w", node, err)
		}
		taken, err := c.out.send(ctx, frames)
		frames = frames[taken:]
		if err == nil {
			continue
		}
		if failures++; failures == sendTries || ctx.Err() != nil || errors.Is(err, plugins.ErrPermanent) {
			return frames, fmt.Errorf("sending to node %q: %w", node, err)
		}
	}
	return nil, nil
}

// Connect dials whichever of the two connections with a node is missing.
func (m *Mesh) Connect(ctx context.Context, node string) error {
	_, err := m.connect(ctx, lane{node, false})
	if err == nil {
		_, err = m.connect(ctx, lane{node, true})
	}
	return err
}

// Connected reports which of the two connections with a node there are.
func (m *Mesh) Connected(node string) (data, control bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usable(lane{node, false}) != nil, m.usable(lane{node, true}) != nil
}

// Drop ends all connections with a node at once.
func (m *Mesh) Drop(node string) {
	m.each(func(c *connection) {
		if c.node == node {
			c.cut()
		}
	})
}

func (m *Mesh) existing(_ context.Context, to lane) (*connection, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.usable(to); c != nil {
		return c, nil
	}
	return nil, errUnconnected
}

// connect returns a lane's connection, which it dials if there is none.
func (m *Mesh) connect(ctx context.Context, to lane) (*connection, error) {
	m.mu.Lock()
	c, err := m.usable(to), m.backoff.check(to.node, time.Now())
	m.mu.Unlock()
	if c != nil {
		return c, nil
	} else if err != nil {
		return nil, err
	}

	s, err := m.dial(ctx, to)
	if err == nil {
		return m.adopt(s), nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.usable(to); c != nil {
		return c, nil // the peer's dial got through meanwhile
	}
	// Looking for an absent node troubles nobody, and finds it as soon as it opens.
	if ctx.Err() == nil && !errors.Is(err, ErrAbsent) {
		m.backoff.fail(to.node, err, time.Now())
	}
	return nil, err
}

// usable needs mu.
func (m *Mesh) usable(l lane) *connection {
	if c := m.current[l]; c != nil && !c.out.isRetired() {
		return c
	}
	return nil
}

func (m *Mesh) dial(ctx context.Context, to lane) (*socket, error) {
	if !IsName(to.node) { // it may become part of a path
		return nil, plugins.Permanent(errors.New("that is not a node name"))
	}
	ctx, cancel := context.WithTimeout(ctx, m.config.Self.Timeout)
	defer cancel()
	at, err := m.config.Find(ctx, to.node)
	if err != nil {
		return nil, err
	}
	s, err := m.config.Self.dial(ctx, at, to)
	if err != nil {
		return nil, fmt.Errorf("at %s: %w", at.Address, err)
	}
	return s, nil
}

func (m *Mesh) accept() {
	handshakes := make(chan struct{}, maxHandshakes)
	for m.life.Err() == nil {
		conn, err := m.config.Listener.Accept()
		if err != nil {
			m.pauseAfter(err)
			continue
		}
		handshakes <- struct{}{} // Close ends them all, and so this wait
		m.accepting.Go(func() {
			defer func() { <-handshakes }()
			switch s, err := m.config.Self.admit(m.life, conn.(*net.TCPConn)); {
			case err == nil:
				m.adopt(s)
			case m.life.Err() == nil && !errors.Is(err, io.EOF):
				m.config.Logger.Warn("a TCP connection was refused", "from", conn.RemoteAddr().String(), "error", err)
			}
		})
	}
}

// pauseAfter sits out a failure to accept, such as a lack of file descriptors.
func (m *Mesh) pauseAfter(err error) {
	select {
	case <-m.life.Done():
	case <-time.After(100 * time.Millisecond):
		m.config.Logger.Warn("accepting TCP connections failed; trying again", "error", err)
	}
}

// adopt starts a connection, and returns the one that its lane sends on from now.
func (m *Mesh) adopt(s *socket) *connection {
	c := &connection{socket: s, out: newWriter(s.stream, m.config.Limits)}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.all[c] = struct{}{}
	m.serving.Go(func() { m.serve(c) })
	delete(m.backoff, c.node)

	switch old := m.usable(c.lane); {
	case c.node == m.config.Self.Name && !c.dialled:
		return c // the far end of this node's connection to itself, which only reads
	case old == nil:
	case m.prefers(c, old):
		old.out.retire()
	default:
		c.out.retire()
		return old
	}
	m.current[c.lane] = c
	return c
}

// prefers reports whether a lane's new connection replaces its old one. When two
// nodes dial at once they may see the connections in either order, so both keep
// the one that the lesser name dialled.
func (m *Mesh) prefers(c, old *connection) bool {
	if c.run != old.run || c.dialled == old.dialled {
		return true // the peer has restarted, or the dialler has given the old one up
	}
	return c.dialled == (m.config.Self.Name < c.node)
}

func (m *Mesh) serve(c *connection) {
	if err := c.carry(func(f plugins.Frame) { m.inbox.put(m.life, f) }); err != nil && m.life.Err() == nil {
		m.config.Logger.Info("a TCP connection was lost", "peer", c.node, "control", c.control, "error", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.all, c)
	if m.current[c.lane] == c {
		delete(m.current, c.lane)
	}
}

// Close implements [plugins.Transport].
func (m *Mesh) Close() error {
	m.stop()
	err := m.config.Listener.Close()
	m.accepting.Wait()

	m.each(func(c *connection) { c.out.retire() })
	defer time.AfterFunc(flushTime, func() { m.each((*connection).cut) }).Stop()
	m.serving.Wait()
	return err
}

func (m *Mesh) each(visit func(*connection)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for c := range m.all {
		visit(c)
	}
}
