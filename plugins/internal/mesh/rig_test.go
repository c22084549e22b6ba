package mesh

import (
	"bytes"
	"context"
	"crypto/tls"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// giveUp only turns a hang into a failure: no test depends on how long things take.
const giveUp = time.Minute

func secret(string) string { return "secret" }

// A world is nodes that know each other's addresses.
type world struct {
	t                   *testing.T
	addresses           sync.Map
	accepting, dialling *tls.Config
	timeout             time.Duration
	lookingUp           func() // runs before each dial
}

func newWorld(t *testing.T) *world {
	t.Helper()
	return &world{t: t, timeout: time.Hour, lookingUp: func() {}}
}

// plainAndTLS has a world for each way of writing: from the caller's memory, and
// always through the backlog.
var plainAndTLS = map[string]func(*testing.T) *world{"plain": newWorld, "TLS": func(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	config, fingerprint, err := SelfSigned()
	testkit.Check(t, err)
	w.accepting, w.dialling = config, Pinned(fingerprint)
	return w
}}

func (w *world) find(_ context.Context, name string) (Contact, error) {
	w.lookingUp()
	address, _ := w.addresses.Load(name)
	return Contact{address.(string), w.dialling}, nil
}

// A node is a Mesh under test.
type node struct {
	*Mesh
	t         *testing.T
	ctx       context.Context
	frames    chan plugins.Frame
	receiving sync.WaitGroup
	close     func()
}

// openDeaf opens a node that does not receive until it is told to listen.
func (w *world) openDeaf(name string) *node {
	config := Config{
		Self:   Identity{Name: name, Token: secret, TLS: w.accepting, Timeout: w.timeout},
		Limits: Limits{High: 2 << 20, Low: 1 << 20, Silence: w.timeout},
		Find:   w.find, Listener: testkit.Loopback(w.t), Logger: slog.New(slog.DiscardHandler),
	}
	copy(config.Self.run[:], name+"-run!")
	ctx, cancel := context.WithTimeout(context.Background(), giveUp)
	n := &node{Mesh: start(config), t: w.t, ctx: ctx, frames: make(chan plugins.Frame, 1<<12)}
	w.addresses.Store(name, n.address())
	n.close = sync.OnceFunc(func() {
		cancel()
		n.receiving.Wait()
		testkit.Check(w.t, n.Close())
	})
	w.t.Cleanup(n.close)
	return n
}

func (w *world) open(name string) *node {
	n := w.openDeaf(name)
	n.listen()
	return n
}

func (n *node) listen() {
	n.receiving.Go(func() { _ = n.Receive(n.ctx, func(f plugins.Frame) { n.frames <- f }) })
}

func (n *node) address() string { return n.Addr().String() }

func (n *node) send(to string, frames ...plugins.Frame) error { return n.Send(n.ctx, to, frames) }

func (n *node) next() (f plugins.Frame) {
	n.t.Helper()
	select {
	case f = <-n.frames:
	case <-n.ctx.Done():
		n.t.Fatal("no frame came")
	}
	f.Recycle = nil // so that frames can be compared
	return f
}

// tell checks that a single Send arrives.
func (n *node) tell(to *node) {
	n.t.Helper()
	testkit.Check(n.t, n.send(to.config.Self.Name, text("hello")))
	if got := string(to.next().Payload); got != "hello" {
		n.t.Fatalf("got %q", got)
	}
}

func (n *node) connections() (all []*connection) {
	n.each(func(c *connection) { all = append(all, c) })
	return all
}

func text(s string) plugins.Frame { return plugins.Frame{Channel: "q.x.0.0", Payload: []byte(s)} }

// numbered returns a frame whose every byte depends on i.
func numbered(i, size int) plugins.Frame {
	return plugins.Frame{
		Channel: "q.x.0." + strconv.Itoa(i%11),
		Headers: []plugins.Header{{Name: "Seq", Value: strconv.Itoa(i)}},
		Payload: bytes.Repeat([]byte{byte(i), byte(i >> 8), 1}, size/3+1)[:size],
	}
}
