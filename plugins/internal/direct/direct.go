// Package direct sends frames straight to other nodes where it can, and through a
// broker where it cannot. docs/direct.md describes it for users.
//
// Nodes meet through the broker: each control frame that passes through it carries an
// announcement, of where its sender listens and of a key for the node that it goes to. Two nodes
// that have heard each other both try to dial. The core bears loss, repeats and
// reordering, so frames may change their way at any moment, with no handover.
package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/mesh"
	"github.com/weir/weir/plugins/internal/pause"
)

const (
	// relayEvery is how often control frames are also sent through the broker, while they go direct. So
	// announcements stay current, and a link that has just gone silent is not taken for a lost peer.
	relayEvery = 100 * time.Millisecond
	// silence ends a link. It can be short, as giving up a good link costs only speed.
	silence     = 2 * time.Second
	dialTimeout = 5 * time.Second
	// forgetAfter is how long a link outlasts the last word from its peer through the broker. A node
	// that the broker has shut out must not keep a way in.
	forgetAfter = time.Minute
)

// Config describes a Transport.
type Config struct {
	Node string
	// Listen is the host:port to listen on. Port 0 is a free one.
	Listen string
	// Host and Port are what other nodes dial. Port defaults to the one listened on.
	Host, Port string
	// TLS encrypts links. Nodes that differ in it do not link.
	TLS    bool
	Logger *slog.Logger
}

// A Transport implements [plugins.DirectTransport].
type Transport struct {
	// relay is the broker's transport. With each control frame it must pass
	// Announce's text to Hear at the other node.
	relay   plugins.Transport
	mesh    *mesh.Mesh
	address string
	// fingerprint is that of this node's TLS key, or empty.
	fingerprint string
	logger      *slog.Logger

	life    context.Context // ends as Close begins
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex // comes before the mesh's
	peers map[string]*peer
}

// Open listens for other nodes. If it succeeds, the Transport takes over the relay.
func Open(ctx context.Context, relay plugins.Transport, config Config) (_ *Transport, err error) {
	t := &Transport{relay: relay, logger: config.Logger, peers: map[string]*peer{}}
	self := mesh.Identity{Name: config.Node, Token: t.tokenFor, Timeout: dialTimeout}
	if config.TLS {
		if self.TLS, t.fingerprint, err = mesh.SelfSigned(); err != nil {
			return nil, err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Listen)
	if err != nil {
		return nil, fmt.Errorf("the direct path: %w", err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String()) // a TCP address always has one
	t.address = net.JoinHostPort(config.Host, cmp.Or(config.Port, port))
	t.mesh = mesh.Start(mesh.Config{
		Self: self, Limits: mesh.Limits{High: 2 << 20, Low: 1 << 20, Silence: silence},
		Find: t.find, Listener: listener, Logger: config.Logger,
	})
	t.life, t.stop = context.WithCancel(context.Background())
	t.running.Go(func() {
		for pause.For(t.life, forgetAfter/12) == nil {
			t.forget(time.Now())
		}
	})
	return t, nil
}

// MaxFrame implements [plugins.Transport]. Any frame may have to go either way.
func (t *Transport) MaxFrame() int { return min(t.relay.MaxFrame(), t.mesh.MaxFrame()) }

// Direct implements [plugins.DirectTransport].
func (t *Transport) Direct(node string) bool {
	data, _ := t.mesh.Connected(node)
	return data
}

// Send implements [plugins.Transport]. It never waits for a dial.
func (t *Transport) Send(ctx context.Context, node string, frames []plugins.Frame) error {
	if rest := t.mesh.Offer(ctx, node, frames); len(rest) > 0 {
		return t.relay.Send(ctx, node, rest)
	}
	if len(frames) > 0 && frames[0].Control && t.isRelayDue(node) {
		// The frames are on their way already, so only a refusal matters.
		if err := t.relay.Send(ctx, node, frames); errors.Is(err, plugins.ErrPermanent) {
			return err
		}
	}
	return nil
}

// Receive implements [plugins.Transport].
func (t *Transport) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.relay.Receive(ctx, deliver) })
	group.Go(func() error { return t.mesh.Receive(ctx, deliver) })
	return group.Wait()
}

// Close implements [plugins.Transport].
func (t *Transport) Close() error {
	t.stop()
	t.running.Wait()
	return errors.Join(t.mesh.Close(), t.relay.Close())
}
