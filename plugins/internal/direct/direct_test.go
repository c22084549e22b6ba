package direct

import (
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/mesh"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A relay stands for the broker. It only counts: the tests pass announcements on themselves.
type relay struct {
	plugins.Transport
	owner  *Transport
	frames atomic.Int64
	err    error
}

func (r *relay) Send(_ context.Context, node string, frames []plugins.Frame) error {
	r.frames.Add(int64(len(frames)))
	if frames[0].Control {
		r.owner.Announce(node)
	}
	return r.err
}

func (r *relay) Receive(ctx context.Context, _ func(plugins.Frame)) error {
	<-ctx.Done()
	return ctx.Err()
}

func (r *relay) Close() error { return nil }

type node struct {
	*Transport
	name   string
	broker *relay
	frames chan plugins.Frame
}

func open(t *testing.T, config Config) *node {
	t.Helper()
	config.Listen, config.Host, config.Logger = "127.0.0.1:0", "127.0.0.1", slog.New(slog.DiscardHandler)
	n := &node{name: config.Node, broker: new(relay), frames: make(chan plugins.Frame, 16)}
	n.Transport = testkit.Must(Open(t.Context(), n.broker, config))
	n.broker.owner = n.Transport
	var receiving sync.WaitGroup
	receiving.Go(func() { _ = n.Receive(t.Context(), func(f plugins.Frame) { n.frames <- f }) })
	t.Cleanup(func() {
		receiving.Wait()
		testkit.Check(t, n.Close())
	})
	return n
}

// tell passes an announcement on, and waits for the dial that it may start.
func (n *node) tell(to *node) { to.hear(n.name, n.Announce(to.name)) }

func (n *node) hear(from, text string) {
	n.Hear(from, text)
	for n.isDialling(from) {
		time.Sleep(time.Millisecond)
	}
}

func (n *node) isDialling(node string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.peers[node] != nil && n.peers[node].dialling
}

// greet is the three control frames with which nodes begin.
func greet(a, b *node) {
	a.tell(b)
	b.tell(a)
	a.tell(b)
}

func await(t *testing.T, a, b *node, direct bool) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint("Direct is ", direct), func() bool { return a.Direct(b.name) == direct && b.Direct(a.name) == direct })
}

// wantWay sends a data frame each way.
func wantWay(t *testing.T, a, b *node, direct bool) {
	t.Helper()
	await(t, a, b, direct)
	for from, to := range map[*node]*node{a: b, b: a} {
		before := from.broker.frames.Load()
		testkit.Check(t, from.Send(t.Context(), to.name, []plugins.Frame{{Channel: "q.x.0.0", Payload: []byte("rows")}}))
		if relayed := from.broker.frames.Load() > before; relayed == direct {
			t.Fatalf("from %s, the broker's part in a frame is %t", from.name, relayed)
		}
		if direct && string((<-to.frames).Payload) != "rows" {
			t.Fatal("the frame changed")
		}
	}
}

// refusingPort hangs up on every caller, and counts them.
func refusingPort(t *testing.T) (port string, callers *atomic.Int64) {
	t.Helper()
	listener, callers := testkit.Loopback(t), new(atomic.Int64)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			callers.Add(1)
			_ = conn.Close()
		}
	}()
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port, callers
}

func TestNodesLinkIfEitherCanBeReachedAndTheyAgreeOnTLS(t *testing.T) {
	closed, _ := refusingPort(t)
	for name, c := range map[string]struct {
		a, b   Config
		direct bool
	}{
		"both reachable": {direct: true},
		"only the first": {b: Config{Port: closed}, direct: true},
		"only the other": {a: Config{Port: closed}, direct: true},
		"neither":        {a: Config{Port: closed}, b: Config{Port: closed}},
		"TLS":            {a: Config{TLS: true, Port: closed}, b: Config{TLS: true}, direct: true},
		"TLS at one end": {a: Config{TLS: true}},
	} {
		t.Run(name, func(t *testing.T) {
			c.a.Node, c.b.Node = "a", "b"
			a, b := open(t, c.a), open(t, c.b)
			wantWay(t, a, b, false)
			greet(a, b)
			wantWay(t, a, b, c.direct)
		})
	}
}

func TestALinkEndsWithItsKeys(t *testing.T) {
	for name, end := range map[string]func(*node){
		"the broker brings no word":       func(a *node) { a.forget(time.Now().Add(forgetAfter + time.Second)) },
		"the peer no longer offers a way": func(a *node) { a.hear("b", "") },
		"the peer announces junk":         func(a *node) { a.hear("b", "x y z w") },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := open(t, Config{Node: "a"}), open(t, Config{Node: "b"})
			greet(a, b)
			a.forget(time.Now().Add(forgetAfter / 2))
			wantWay(t, a, b, true)
			end(a)
			wantWay(t, a, b, false)
			if err := b.mesh.Connect(t.Context(), "a"); err == nil {
				t.Fatal("the old token still works")
			}
		})
	}
}

func TestARestartedNodeLinksAtOnce(t *testing.T) {
	a, b := open(t, Config{Node: "a"}), open(t, Config{Node: "b"})
	greet(a, b)
	heir := open(t, Config{Node: "b"})
	greet(heir, a)
	wantWay(t, a, heir, true)
}

func TestControlFramesAlsoGoThroughTheBrokerNowAndThen(t *testing.T) {
	a, b := open(t, Config{Node: "a"}), open(t, Config{Node: "b"})
	greet(a, b)
	send := func(lastRelayed time.Time) error {
		a.peers["b"].relayedAt = lastRelayed
		defer func() { <-b.frames }()
		return a.Send(t.Context(), "b", []plugins.Frame{{Control: true}})
	}
	testkit.Check(t, send(time.Now().Add(time.Hour)))
	a.broker.err = errors.New("the broker is down")
	testkit.Check(t, send(time.Now().Add(-relayEvery)))
	if relayed := a.broker.frames.Load(); relayed != 1 {
		t.Errorf("%d of the two were relayed", relayed)
	}
	a.broker.err = plugins.Permanent(errors.New("no permission"))
	if err := send(time.Time{}); !errors.Is(err, plugins.ErrPermanent) {
		t.Errorf("the broker's refusal became %v", err)
	}
}

func TestAllThatPassesThroughTheBrokerGivesNoToken(t *testing.T) {
	a, b := open(t, Config{Node: "a"}), open(t, Config{Node: "b"})
	greet(a, b)
	own := testkit.Must(ecdh.X25519().GenerateKey(rand.Reader))
	overheard := strings.Fields(a.Announce("b") + " " + b.Announce("a"))
	for name, tokens := range map[string][]string{
		"b":        append(overheard, "", testkit.Must(agree(own, overheard[1]))),
		"stranger": {"", a.tokenFor("b")},
	} {
		for _, token := range tokens {
			caller := mesh.Start(mesh.Config{
				Self:     mesh.Identity{Name: name, Token: func(string) string { return token }, Timeout: time.Minute},
				Find:     func(context.Context, string) (mesh.Contact, error) { return mesh.Contact{Address: a.address}, nil },
				Listener: testkit.Loopback(t), Logger: a.logger,
			})
			if err := caller.Connect(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "token differs") {
				t.Errorf("as %s, with the token %q: %v", name, token, err)
			}
			testkit.Check(t, caller.Close())
		}
	}
	wantWay(t, a, b, true)
}

func TestOnlyANodeThatHasHeardThisOneIsDialledAndNotTooOften(t *testing.T) {
	port, callers := refusingPort(t)
	a, b := open(t, Config{Node: "a"}), open(t, Config{Node: "b", Port: port})
	b.tell(a)
	forged := parseAnnouncement(b.Announce("a"))
	forged.heard = receiptFor(parseAnnouncement(a.Announce("c")).key)
	if a.hear("b", forged.String()); callers.Load() > 0 {
		t.Fatal("it dialled without a receipt")
	}
	a.tell(b)
	a.mesh.Drop("b")
	await(t, a, b, false)
	for range 50 {
		b.tell(a)
	}
	if n := callers.Load(); n == 0 || n > 5 {
		t.Errorf("it dialled %d times", n)
	}
}

func TestATLSKeyOtherThanTheAnnouncedOneIsRefused(t *testing.T) {
	port, _ := refusingPort(t)
	a, b := open(t, Config{Node: "a", TLS: true, Port: port}), open(t, Config{Node: "b", TLS: true})
	b.fingerprint = a.fingerprint
	greet(a, b)
	wantWay(t, a, b, false)
	if err := a.mesh.Connect(t.Context(), "b"); !strings.Contains(fmt.Sprint(err), "not the one that was announced") {
		t.Errorf("got %v", err)
	}
}

func TestPausesGrowUntilALinkHasLasted(t *testing.T) {
	var r retry
	now := time.Now()
	for _, step := range []struct{ lasted, pause time.Duration }{
		{0, time.Second}, {silence, 2 * time.Second}, {0, 4 * time.Second}, {silence, 8 * time.Second}, {0, 8 * time.Second}, {steadyAfter, time.Second},
	} {
		if step.lasted > 0 {
			r.linked(now)
		}
		now = now.Add(step.lasted)
		r.failed(now)
		if now = now.Add(step.pause); r.isDue(now.Add(-1)) || !r.isDue(now) {
			t.Fatalf("the pause is %s, not %s", r.pause, step.pause)
		}
	}
}

// Nodes of different releases must understand each other's announcements.
func TestTheAnnouncementIsFixed(t *testing.T) {
	a := announcement{address: "[::1]:7", key: "k", heard: receiptFor("abc")}
	const text = "[::1]:7 k ungWv48Bz-pBQUDeXa4iIw -"
	if a.String() != text || parseAnnouncement(text) != a || parseAnnouncement(text+" some more") != a {
		t.Errorf("it is %q, and read as %+v", a, parseAnnouncement(text))
	}
}
