//go:build unix

package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/jetstream"
	"github.com/weir/weir/plugins/rpc"
)

// play makes the test binary the program that its name asks for. That name is a
// link in a folder of the test's, where the program leaves and finds notes.
func play(role string) {
	// So that a test can signal the process, and see that it has gone.
	leave(strconv.Itoa(os.Getpid())+".pid", nil)
	switch role {
	case "echo":
		rpc.Serve(echoDriver{})
	case "nats":
		rpc.Serve(jetstream.Driver{})
	case "chatty":
		fmt.Println("connecting to " + secretURL)
		rpc.Serve(echoDriver{})
	case "quitter":
		fmt.Fprintln(os.Stderr, "no licence for "+secretURL)
		os.Exit(3)
	case "future":
		fmt.Println("1|2|unix|nowhere|grpc")
	case "public":
		fmt.Printf("1|1|tcp|%s|grpc\n", testkit.Must(net.Listen("tcp", "127.0.0.1:0")).Addr())
	case "deaf":
		listener := testkit.Must(net.Listen("unix", filepath.Join(os.Getenv("PLUGIN_UNIX_SOCKET_DIR"), "s")))
		fmt.Printf("1|1|unix|%s|grpc\n", listener.Addr())
		defer func() { _ = listener.Close() }()
	case "mute":
	case "host":
		testkit.Must(rpc.Plugin{Path: os.Args[1]}.Open(context.Background(), options(io.Discard)))
		fmt.Println("open")
	}
	time.Sleep(time.Hour)
}

func note(name string) string { return filepath.Join(filepath.Dir(os.Args[0]), name) }

// failures are what the echo plugin returns from a Send to a node of that name.
var failures = map[string]error{
	"passing":   errors.New("no route to " + secretURL + " \xff"),
	"permanent": plugins.Permanent(errors.New("refused")),
	"taken":     plugins.Permanent(plugins.ErrNameTaken),
	"absent":    fmt.Errorf("looking: %w", plugins.ErrNotFound),
	"full":      plugins.ErrStoreFull,
}

// An echoDriver's transports deliver what they send to themselves. Some names of
// nodes are commands.
type echoDriver struct{}

func (echoDriver) Open(ctx context.Context, options plugins.Options) (plugins.Transport, error) {
	// The note has a word for each of the next calls.
	script, _ := os.ReadFile(note("open"))
	word, rest, _ := bytes.Cut(script, []byte(" "))
	leave("open", rest)
	e := &echo{Options: options, frames: make(chan plugins.Frame, 1024), failed: make(chan error, 1), maxFrame: 16 << 20}
	switch string(word) {
	case "":
	case "panic":
		panic("out of cheese")
	case "hang":
		<-ctx.Done()
		return nil, ctx.Err()
	case "small":
		e.maxFrame = plugins.MinFrame
	default:
		return nil, failures[string(word)]
	}
	return e, nil
}

type echo struct {
	plugins.Options
	frames   chan plugins.Frame
	failed   chan error
	maxFrame int
	calls    atomic.Int32
	jam      sync.Mutex
}

func (e *echo) Send(ctx context.Context, node string, frames []plugins.Frame) error {
	e.calls.Add(1)
	defer e.calls.Add(-1)
	switch {
	case node == "options":
		return fmt.Errorf("%t %s %s", e.URL == secretURL, e.Node, e.MaxAge)
	case node == "env":
		return fmt.Errorf("%q", os.Environ())
	case node == "log":
		e.Logger.Debug("dialing "+e.URL, "try", 3, "error", errors.New("bad "+e.URL))
		fmt.Fprintln(os.Stderr, "on stderr", e.URL)
		fmt.Println("on stdout", e.URL)
	case strings.HasPrefix(node, "receive-"):
		e.failed <- failures[strings.TrimPrefix(node, "receive-")]
	case node == "jammed" && !frames[0].Control:
		if !e.jam.TryLock() {
			return errors.New("two calls overlap")
		}
		defer e.jam.Unlock()
		e.Logger.Info("jammed")
		<-ctx.Done()
		time.Sleep(50 * time.Millisecond) // the host's next call comes meanwhile
		return ctx.Err()
	case failures[node] != nil:
		return failures[node]
	default:
		for _, f := range frames {
			f.Payload = bytes.Clone(f.Payload)
			e.frames <- f
		}
	}
	return nil
}

func (e *echo) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-e.failed:
			return err
		case f := <-e.frames:
			deliver(f)
		}
	}
}

func (e *echo) MaxFrame() int { return e.maxFrame }

func (e *echo) Close() error {
	if e.calls.Load() > 0 {
		return errors.New("closed during a call")
	}
	return os.WriteFile(note("closed"), nil, 0o600)
}

func leave(name string, text []byte) {
	if err := os.WriteFile(note(name), text, 0o600); err != nil {
		panic(err)
	}
}
