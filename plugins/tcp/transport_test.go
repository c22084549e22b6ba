package tcp

import (
	"errors"
	"testing"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins/internal/mesh"
)

// plainAndTLS has a URL for each way of writing: from the caller's memory, and
// always through the backlog.
func plainAndTLS(t *testing.T) map[string]string {
	t.Helper()
	return map[string]string{"plain": "tcp://?timeout=1m", "TLS": "tcp://?timeout=1m&" + newAuthority(t).parameters()}
}

func TestAPeerIsFoundAgainAfterItRestarts(t *testing.T) {
	a, b := open(t, Driver{}, "a", "tcp://"), open(t, Driver{}, "b", "tcp://")
	a.tell(b)
	b.close()
	testkit.Eventually(t, "the peer is missed", func() bool { return errors.Is(a.send("b", text("lost")), mesh.ErrAbsent) })
	b = open(t, Driver{}, "b", "tcp://")
	a.tell(b)
	b.tell(a)
}

// throughProxy opens two nodes, of which a reaches b through a proxy.
func throughProxy(t *testing.T, url string) (a, b *node, p *proxy, d Driver) {
	t.Helper()
	var addresses book
	d = Driver{Resolve: addresses.resolve}
	a, b = open(t, d, "a", url), open(t, d, "b", url)
	p = startProxy(t, b.address())
	addresses.Store("a", a.address())
	addresses.Store("b", p.address)
	a.reach(b, "before")
	return a, b, p, d
}

func TestABlackHoleIsNoticed(t *testing.T) {
	a, b, p, _ := throughProxy(t, "tcp://?timeout=300ms")
	p.swallow.Store(p.accepted.Load() + 1) // the next dial's handshake too
	a.reach(b, "after")
	if p.accepted.Load() <= p.swallow.Load() {
		t.Error("the frame came through no new connection")
	}
}

func TestARestartedPeerReplacesAConnectionThatLooksAlive(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	a, b, p, d := throughProxy(t, "tcp://?timeout=1h")
	p.swallow.Store(1 << 30)
	b.close()
	b = open(t, d, "b", "tcp://127.0.0.1:0")
	b.tell(a)
	a.tell(b)
}
