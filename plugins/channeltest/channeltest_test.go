package channeltest_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/channeltest"
	"github.com/weir/weir/plugins/jetstream"
)

func natsURL(t *testing.T) string {
	t.Helper()
	server := testkit.Must(embedded.Start(t.Context(), embedded.Config{Listen: "127.0.0.1:0"}))
	t.Cleanup(func() { testkit.Check(t, server.Close()) })
	// The first volume starts goroutines in the server, which would pass for leaks.
	store := testkit.Must(jetstream.Driver{}.OpenStore(t.Context(), plugins.Options{URL: server.URL(), Logger: slog.New(slog.DiscardHandler)}))
	testkit.Must(store.Create(t.Context(), plugins.Volume{Name: "first", Generation: "first", Label: "{}"}))
	testkit.Check(t, store.Close())
	return server.URL()
}

func TestJetStreamPasses(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	channeltest.Run(t, channeltest.Config{Driver: jetstream.Driver{}, URL: natsURL(t)})
}

func TestTheDirectPathPasses(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	channeltest.Run(t, channeltest.Config{Driver: jetstream.Driver{}, URL: natsURL(t) + "?direct=true"})
}

func TestALossyDriverWithTheSmallestFramesPasses(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	channeltest.Run(t, channeltest.Config{Driver: &testkit.Wire{Faults: 0.0005}, URL: "wire://"})
}

// broken is a sound driver, with those methods replaced that are set.
type broken struct {
	plugins.Transport
	wire    *testkit.Wire
	send    func(ctx context.Context, t plugins.Transport, node string, frames []plugins.Frame) error
	receive func(ctx context.Context, t plugins.Transport, deliver func(plugins.Frame)) error
}

func (b broken) Open(ctx context.Context, options plugins.Options) (_ plugins.Transport, err error) {
	b.Transport, err = b.wire.Open(ctx, options)
	return b, err
}

func (b broken) Send(ctx context.Context, node string, frames []plugins.Frame) error {
	if b.send != nil {
		return b.send(ctx, b.Transport, node, frames)
	}
	return b.Transport.Send(ctx, node, frames)
}

func (b broken) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	if b.receive != nil {
		return b.receive(ctx, b.Transport, deliver)
	}
	return b.Transport.Receive(ctx, deliver)
}

func failure(t *testing.T, driver plugins.Driver, url string) (why string) {
	t.Helper()
	for result := range channeltest.Check(t.Context(), channeltest.Config{Driver: driver, URL: url, Patience: 2 * time.Second}) {
		why = fmt.Sprint(result.Err)
	}
	return why
}

func TestBrokenDriversFailAndAreToldWhy(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	for want, driver := range map[string]broken{
		"Receive reuses memory": {receive: func(ctx context.Context, t plugins.Transport, deliver func(plugins.Frame)) error {
			buffer := make([]byte, plugins.MinFrame)
			return t.Receive(ctx, func(f plugins.Frame) {
				f.Payload = buffer[:copy(buffer, f.Payload)]
				deliver(f)
			})
		}},
		"-n-1 was delivered to node": {send: func(ctx context.Context, t plugins.Transport, node string, frames []plugins.Frame) error {
			return t.Send(ctx, strings.TrimSuffix(node, "-1"), frames)
		}},
		"Receive ignores its context": {receive: func(_ context.Context, transport plugins.Transport, deliver func(plugins.Frame)) error {
			return transport.Receive(t.Context(), deliver)
		}},
		"Send ignores its context": {send: func(ctx context.Context, transport plugins.Transport, node string, frames []plugins.Frame) error {
			if strings.HasSuffix(node, "nobody") {
				<-t.Context().Done()
			}
			return transport.Send(ctx, node, frames)
		}},
		`Channel ""`: {receive: func(ctx context.Context, t plugins.Transport, deliver func(plugins.Frame)) error {
			return t.Receive(ctx, func(f plugins.Frame) {
				f.Channel = ""
				deliver(f)
			})
		}},
		"goroutines outlast Close": {receive: func(ctx context.Context, transport plugins.Transport, deliver func(plugins.Frame)) error {
			go func() { <-t.Context().Done() }()
			return transport.Receive(ctx, deliver)
		}},
	} {
		driver.wire = new(testkit.Wire)
		if got := failure(t, driver, "wire://"); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// lenient lets every Claim believe that it has won.
type lenient struct{ jetstream.Driver }

type lenientStore struct{ plugins.Store }

func (l lenient) OpenStore(ctx context.Context, options plugins.Options) (plugins.Store, error) {
	store, err := l.Driver.OpenStore(ctx, options)
	return lenientStore{store}, err
}

func (l lenientStore) Claim(ctx context.Context, v plugins.Volume, key string, value []byte) ([]byte, error) {
	_, err := l.Store.Claim(ctx, v, key, value)
	return value, err
}

func TestABrokenStoreFails(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	if got := failure(t, lenient{}, natsURL(t)); !strings.Contains(got, "Claim at once had different winners") {
		t.Errorf("got %q", got)
	}
}
