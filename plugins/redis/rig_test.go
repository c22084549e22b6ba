package redis_test

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/redis"
)

// patience only ends a test that would hang.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	if url := os.Getenv(childURL); url != "" {
		child(url)
		return
	}
	goleak.VerifyTestMain(m)
}

func options(url, node string) plugins.Options {
	return plugins.Options{URL: url, Node: node, MaxAge: time.Hour, Logger: slog.New(slog.DiscardHandler)}
}

func open(t *testing.T, o plugins.Options) plugins.Transport {
	t.Helper()
	transport, err := redis.Driver{}.Open(t.Context(), o)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, transport.Close()) })
	return transport
}

func openStore(t *testing.T, url string) plugins.Store {
	t.Helper()
	store, err := redis.Driver{}.OpenStore(t.Context(), options(url, "a"))
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, store.Close()) })
	return store
}

// admin returns a plain client, to look at the server and to change it.
func admin(t *testing.T, url string) *goredis.Client {
	t.Helper()
	o := testkit.Must(goredis.ParseURL(url))
	o.MaxRetries, o.Protocol = -1, 2
	client := goredis.NewClient(o)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func keys(t *testing.T, c *goredis.Client) []string {
	t.Helper()
	return testkit.Must(c.Keys(t.Context(), "*").Result())
}

// shutDown stops a server and returns its port.
func shutDown(t *testing.T, url string) string {
	t.Helper()
	_ = admin(t, url).ShutdownNoSave(t.Context()).Err() // a server that obeys does not answer
	address := strings.TrimPrefix(url, "redis://")
	eventually(t, "the server stops", func() bool {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
	_, port, _ := net.SplitHostPort(address)
	return port
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func next[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return v
}

// listen calls Receive as the core does, again after each error, until the test ends.
func listen(t *testing.T, transport plugins.Transport) (<-chan plugins.Frame, <-chan error) {
	t.Helper()
	frames, failures := make(chan plugins.Frame, 1000), make(chan error, 1000)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			select {
			case failures <- transport.Receive(ctx, func(f plugins.Frame) { frames <- f }):
			default:
			}
		}
	})
	t.Cleanup(running.Wait)
	return frames, failures
}

func frame(channel string, fill byte, size int) plugins.Frame {
	return plugins.Frame{
		Channel: channel, Control: channel == "", Headers: []plugins.Header{{Name: "Seq", Value: "1"}},
		Payload: bytes.Repeat([]byte{fill}, size),
	}
}

func send(t *testing.T, transport plugins.Transport, node string, frames ...plugins.Frame) {
	t.Helper()
	testkit.Check(t, transport.Send(t.Context(), node, frames))
}

// childURL makes the test binary a process that opens the node "child" there.
const childURL = "WEIR_TEST_REDIS_CHILD"

// child says whether it opened its node, and keeps it until its stdin ends.
func child(url string) {
	word := "open\n"
	if _, err := (redis.Driver{}).Open(context.Background(), options(url, "child")); err != nil {
		word = "failed\n"
	}
	_, _ = os.Stdout.WriteString(word)
	_, _ = os.Stdin.Read(make([]byte, 1))
}
