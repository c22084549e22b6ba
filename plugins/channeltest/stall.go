package channeltest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/plugins"
)

// A call that ignores its context looks like any other while its server answers. So these checks put
// themselves between the two, by changing the address in the URL.
var stallChecks = []check{
	{"a transport's calls end though its server hangs", "Driver.Open, Transport.Send and Transport.Receive return soon after ctx ends.", throughRelay(checkTransportStall)},
	{"a store's calls end though its server hangs", "Store: methods return soon after ctx ends.", throughRelay(checkStoreStall)},
	{"no error shows the password", "Options.URL may hold a password: keep it out of errors.", throughRelay(checkPassword)},
}

// A relay passes connections on to the server, and can hold them up.
type relay struct {
	url    *url.URL // by which it is reached
	server string

	mu      sync.Mutex
	passing chan struct{} // closed while it does
	refuses bool
}

func throughRelay(run func(*trial, *relay)) func(*trial) {
	return func(t *trial) {
		u, err := url.Parse(t.URL)
		if err != nil || u.Port() == "" || strings.Contains(u.Host, ",") {
			t.skip("the URL does not name one server, as HOST:PORT")
			return
		}
		listener, err := new(net.ListenConfig).Listen(t.ctx, "tcp", "127.0.0.1:0")
		if !t.wantNoError("listened on loopback, to stand between the driver and its server", err) {
			return
		}
		r := &relay{url: u, server: u.Host, passing: make(chan struct{})}
		r.release()
		u.Host = listener.Addr().String()
		t.URL = u.String()
		ctx, cancel := context.WithCancel(context.WithoutCancel(t.ctx))
		var relaying sync.WaitGroup
		relaying.Go(func() { r.serve(ctx, listener) })
		t.closing(func() error {
			defer relaying.Wait()
			cancel()
			return listener.Close()
		})
		defer r.release() // for the clean-up
		run(t, r)
	}
}

func (r *relay) hold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passing = make(chan struct{})
}

func (r *relay) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.passing:
	default:
		close(r.passing)
	}
}

func (r *relay) serve(ctx context.Context, listener net.Listener) {
	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		connections.Go(func() { r.connect(ctx, client) })
	}
}

func (r *relay) connect(ctx context.Context, client net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	r.mu.Lock()
	refuses := r.refuses
	r.mu.Unlock()
	if refuses {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", r.server)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	together(2, func(i int) {
		defer cancel()
		ends := [2]net.Conn{client, server}
		_, _ = io.Copy(heldWriter{ctx, r, ends[i]}, ends[1-i]) // either side sees how it ended
	})
}

type heldWriter struct {
	ctx context.Context
	r   *relay
	to  io.Writer
}

func (w heldWriter) Write(b []byte) (int, error) {
	w.r.mu.Lock()
	passing := w.r.passing
	w.r.mu.Unlock()
	select {
	case <-passing:
		return w.to.Write(b)
	case <-w.ctx.Done():
		return 0, w.ctx.Err()
	}
}

const unreachable = "the driver does not reach its server at another address, as with TLS"

// stalled makes calls side by side while the server hangs, and ends their context. The guard sees the rest.
func (t *trial) stalled(r *relay, calls ...func(context.Context)) {
	if t.isOver() {
		return
	}
	r.hold()
	defer r.release()
	ctx, cancel := context.WithTimeout(t.ctx, 300*time.Millisecond)
	defer cancel()
	together(len(calls), func(i int) { calls[i](ctx) })
	t.settle()
}

// closeLater is for what may have opened after all.
func (t *trial) closeLater(opened io.Closer, err error) {
	if err == nil {
		t.closing(opened.Close)
	}
}

func checkTransportStall(t *trial, r *relay) {
	// A driver that listens at the address fails here too.
	if _, err := t.tryOpen(t.prefix + "first"); err != nil {
		t.skip(unreachable)
	}
	a, b := t.pair()
	t.stalled(r,
		func(ctx context.Context) { a.send(ctx, b.name, newFrame(b.name, true, 100)) },
		func(ctx context.Context) { a.send(ctx, b.name, newFrames(b.name, false, 16, 3000)...) },
		func(ctx context.Context) { t.closeLater(t.driver.Open(ctx, t.options(t.prefix+"late"))) },
		func(ctx context.Context) {
			<-ctx.Done()
			b.stop()
		},
	)
}

func checkStoreStall(t *trial, r *relay) {
	store, err := t.driver.OpenStore(t.ctx, t.options(t.prefix+"store"))
	if t.closeLater(store, err); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		t.skip(unreachable)
	}
	onVolume(func(s *shelf) {
		v, spare := s.volume, s.create(s.prefix+"spare", "first").volume
		// What these return does not matter.
		calls := []func(context.Context){
			func(ctx context.Context) { _, _ = s.store.Create(ctx, v) },
			func(ctx context.Context) { _, _ = s.store.Find(ctx, v.Name) },
			func(ctx context.Context) { _, _ = s.store.List(ctx) },
			func(ctx context.Context) { _ = s.store.Delete(ctx, spare) },
			func(ctx context.Context) { _ = s.store.Shrink(ctx, v) },
			func(ctx context.Context) { _ = s.store.Append(ctx, v, logFrames("data.0", 1, 100)) },
			func(ctx context.Context) { _, _ = s.store.Read(ctx, v, "data.0", "", 100) },
			func(ctx context.Context) { _ = s.store.Drop(ctx, v, "data") },
			func(ctx context.Context) { _, _ = s.store.Claim(ctx, v, "key", []byte("value")) },
			func(ctx context.Context) { _, _ = s.store.Get(ctx, v, "key") },
			func(ctx context.Context) { t.closeLater(t.driver.OpenStore(ctx, t.options(t.prefix+"late"))) },
		}
		if cells, ok := s.store.(plugins.CellStore); ok {
			calls = append(calls,
				func(ctx context.Context) {
					_, _ = cells.Swap(ctx, v, plugins.Cell{Key: "head.0", Value: []byte("value")}, nil)
				},
				func(ctx context.Context) { _, _ = cells.Load(ctx, v, "head.0") },
				func(ctx context.Context) { _, _ = cells.Keys(ctx, v, "head") },
				func(ctx context.Context) { _ = cells.Watch(ctx, v, "head", func(plugins.Cell) {}) },
			)
		}
		t.stalled(r, calls...)
	})(t)
}

func checkPassword(t *trial, r *relay) {
	r.mu.Lock()
	r.refuses = true
	r.mu.Unlock()
	password := rand.Text()
	r.url.User = url.UserPassword("check", password)
	t.URL = r.url.String()
	ctx, cancel := context.WithTimeout(t.ctx, t.Patience/10)
	defer cancel()
	together(2, func(i int) {
		var opened io.Closer
		var err error
		if options := t.options(t.prefix + "a"); i == 0 {
			opened, err = t.driver.Open(ctx, options)
		} else {
			opened, err = t.driver.OpenStore(ctx, options)
		}
		t.closeLater(opened, err)
		t.want(err == nil || !strings.Contains(err.Error(), password), "opened a URL with a password, whose server hangs up", "an error without the password", "%v", err)
	})
}
