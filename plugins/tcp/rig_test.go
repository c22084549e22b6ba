package tcp

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

// childURL turns the test binary into a node named "child" that lives until its stdin ends.
const childURL = "WEIR_TCP_TEST_CHILD"

func TestMain(m *testing.M) {
	if url := os.Getenv(childURL); url != "" {
		ctx := context.Background()
		tr := testkit.Must(Driver{}.Open(ctx, options("child", url)))
		go func() { _ = tr.Receive(ctx, func(f plugins.Frame) { fmt.Println(string(f.Payload)) }) }()
		fmt.Println("open")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	goleak.VerifyTestMain(m)
}

// giveUp only turns a hang into a failure: no test depends on how long things take.
const giveUp = time.Minute

func options(name, url string) plugins.Options {
	return plugins.Options{URL: url, Node: name, Logger: slog.New(slog.DiscardHandler)}
}

// A node is a transport under test.
type node struct {
	transport
	name      string
	t         *testing.T
	frames    chan plugins.Frame
	ctx       context.Context
	receiving sync.WaitGroup
	close     func()
}

// openDeaf opens a node that does not receive until it is told to listen.
func openDeaf(t *testing.T, d Driver, o plugins.Options) *node {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), giveUp)
	defer cancel()
	tr, err := d.Open(ctx, o)
	testkit.Check(t, err)
	ctx, cancel = context.WithTimeout(context.Background(), giveUp)
	n := &node{transport: tr.(transport), name: o.Node, t: t, frames: make(chan plugins.Frame, 1<<12), ctx: ctx}
	n.close = sync.OnceFunc(func() {
		cancel()
		n.receiving.Wait()
		testkit.Check(t, tr.Close())
	})
	t.Cleanup(n.close)
	return n
}

func open(t *testing.T, d Driver, name, url string) *node {
	t.Helper()
	n := openDeaf(t, d, options(name, url))
	n.listen()
	return n
}

func (n *node) listen() {
	n.receiving.Go(func() { _ = n.Receive(n.ctx, func(f plugins.Frame) { n.frames <- f }) })
}

func (n *node) address() string { return n.Addr().String() }

func (n *node) send(to string, frames ...plugins.Frame) error { return n.Send(n.ctx, to, frames) }

func (n *node) next() plugins.Frame {
	n.t.Helper()
	select {
	case f := <-n.frames:
		return f
	case <-n.ctx.Done():
		n.t.Fatalf("no frame reached %s", n.name)
		return plugins.Frame{}
	}
}

// tell checks that a single Send arrives.
func (n *node) tell(to *node) {
	n.t.Helper()
	testkit.Check(n.t, n.send(to.name, text("from "+n.name)))
	if got := string(to.next().Payload); got != "from "+n.name {
		n.t.Fatalf("%s got %q", to.name, got)
	}
}

// reach repeats a frame until it arrives, as the core would.
func (n *node) reach(to *node, word string) {
	n.t.Helper()
	testkit.Eventually(n.t, word+" arrives", func() bool {
		_ = n.send(to.name, text(word))
		for len(to.frames) > 0 {
			if string(to.next().Payload) == word {
				return true
			}
		}
		return false
	})
}

func text(s string) plugins.Frame { return plugins.Frame{Channel: "q.x.0.0", Payload: []byte(s)} }

// A book is a resolver that a test fills in. A node that is not in it picks a port.
type book struct{ sync.Map }

func (b *book) resolve(_ context.Context, name string) (string, error) {
	address, _ := b.LoadOrStore(name, "127.0.0.1:0")
	return address.(string), nil
}

// A proxy stands before a node, and breaks connections on request.
type proxy struct {
	address  string
	accepted atomic.Int64
	// Connections numbered up to swallow stay open and pass nothing.
	swallow atomic.Int64
	// The next cuts connections to carry cutAfter bytes one way are closed there.
	cuts atomic.Int64
}

const cutAfter = 1<<20 + 12345

func startProxy(t *testing.T, target string) *proxy {
	t.Helper()
	l := testkit.Loopback(t)
	p := &proxy{address: l.Addr().String()}
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = l.Close()
		running.Wait()
	})
	running.Go(func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			number := p.accepted.Add(1)
			hangUp := func() { _, _ = near.Close(), far.Close() }
			context.AfterFunc(t.Context(), hangUp)
			running.Go(func() { p.pass(far, near, number, hangUp) })
			running.Go(func() { p.pass(near, far, number, hangUp) })
		}
	})
	return p
}

func (p *proxy) pass(to, from net.Conn, number int64, hangUp func()) {
	buffer := make([]byte, 32<<10)
	for total := 0; ; {
		n, err := from.Read(buffer)
		if number <= p.swallow.Load() {
			return
		}
		if err == nil {
			_, err = to.Write(buffer[:n])
		}
		if total += n; err != nil || total >= cutAfter && total-n < cutAfter && p.cuts.Add(-1) >= 0 {
			hangUp()
			return
		}
	}
}
