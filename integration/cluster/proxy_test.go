package cluster

import (
	"bytes"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// A proxy stands before one port of a server. It keeps its address while the
// server restarts on another, and can break the connections through it.
type proxy struct {
	address string
	running sync.WaitGroup
	// The next bytes with this text in them, on their way to or from the server, are damaged.
	damageIn, damageOut atomic.Pointer[[]byte]
	// The routes of the server with this name are black holes, new ones too.
	cutOff atomic.Pointer[string]
	// While this is set, every connection that carries anything becomes a black hole.
	swallowing atomic.Bool

	mu     sync.Mutex
	target string // empty while the server is down
	links  map[*link]struct{}
}

// A link is one connection through a proxy.
type link struct {
	client, server net.Conn
	holed          atomic.Bool
	names          sync.Map // of the servers at its ends
}

var greeting = regexp.MustCompile(`INFO \{.*?"server_name":"([^"]*)"`)

func (l *link) joins(name *string) bool {
	if name == nil {
		return false
	}
	_, ok := l.names.Load(*name)
	return ok
}

func startProxy(t *testing.T) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	p := &proxy{address: listener.Addr().String(), links: map[*link]struct{}{}}
	p.running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.join(client)
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.point("")
		p.cut()
		p.running.Wait()
	})
	return p
}

func (p *proxy) point(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

func (p *proxy) join(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.links[l] = struct{}{}
	p.running.Go(func() { p.pass(l, server, client, &p.damageIn) })
	p.running.Go(func() { p.pass(l, client, server, &p.damageOut) })
}

func (p *proxy) pass(l *link, to, from net.Conn, damage *atomic.Pointer[[]byte]) {
	for buffer, reads, named := make([]byte, 64<<10), 0, false; ; reads++ {
		n, err := from.Read(buffer)
		if !named && reads < 3 {
			if found := greeting.FindSubmatch(buffer[:n]); found != nil {
				l.names.Store(string(found[1]), true)
				named = true
			}
		}
		if l.holed.Load() || p.swallowing.Load() || l.joins(p.cutOff.Load()) {
			return // both sockets stay open, and fill up
		}
		if text := damage.Load(); text != nil {
			if i := bytes.Index(buffer[:n], *text); i >= 0 && damage.CompareAndSwap(text, nil) {
				buffer[i] ^= 1
			}
		}
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			l.close()
			return
		}
	}
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

// cut closes every connection.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
	clear(p.links)
}

// blackHole silences every connection for good, and tells neither end. New ones work.
func (p *proxy) blackHole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.holed.Store(true)
	}
}
