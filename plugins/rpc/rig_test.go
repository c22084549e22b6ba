//go:build unix

package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/rpc"
)

const (
	password  = "hunter2"
	secretURL = "echo://me:" + password + "@host"
)

func TestMain(m *testing.M) {
	if role, ok := strings.CutPrefix(filepath.Base(os.Args[0]), "weir-channel-"); ok {
		play(role)
	}
	goleak.VerifyTestMain(m)
}

func options(log io.Writer) plugins.Options {
	logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return plugins.Options{URL: secretURL, Node: "a", MaxAge: time.Minute, Logger: logger}
}

// A rig is the test binary installed as a plugin, and the log of its host.
type rig struct {
	rpc.Plugin
	t   *testing.T
	dir string

	mu  sync.Mutex
	log strings.Builder
}

// install also fails the test if a process outlasts it.
func install(t *testing.T, role string) *rig {
	t.Helper()
	r := &rig{t: t, dir: t.TempDir()}
	testkit.Check(t, os.Symlink(testkit.Must(os.Executable()), filepath.Join(r.dir, "weir-channel-"+role)))
	r.Plugin = testkit.Must(rpc.Find(r.dir, role))
	t.Cleanup(func() {
		if r.signal(syscall.SIGKILL) > 0 {
			t.Error("a process was left running")
		}
	})
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) awaitLog(text string, times int) {
	r.t.Helper()
	eventually(r.t, "the log has "+text, func() bool { return strings.Count(r.logged(), text) >= times })
}

// script says what the echo plugin does in its next calls to Open.
func (r *rig) script(words string) {
	r.t.Helper()
	testkit.Check(r.t, os.WriteFile(filepath.Join(r.dir, "open"), []byte(words), 0o600))
}

// open returns a transport that is closed when the test ends.
func (r *rig) open() plugins.Transport {
	r.t.Helper()
	transport, err := r.Open(r.t.Context(), options(r))
	testkit.Check(r.t, err)
	r.t.Cleanup(func() { testkit.Check(r.t, transport.Close()) })
	return transport
}

// signal signals the rig's live processes, and returns how many there were.
func (r *rig) signal(signal syscall.Signal) (n int) {
	for _, file := range testkit.Must(filepath.Glob(filepath.Join(r.dir, "*.pid"))) {
		pid := strings.TrimSuffix(filepath.Base(file), ".pid")
		// An orphan stays a zombie where nothing reaps it.
		stat, _ := os.ReadFile("/proc/" + pid + "/stat")
		if !strings.Contains(string(stat), ") Z ") && syscall.Kill(testkit.Must(strconv.Atoi(pid)), signal) == nil {
			n++
		} else {
			testkit.Check(r.t, os.Remove(file))
		}
	}
	return n
}

// crash kills the plugin, and waits for the host to notice.
func (r *rig) crash() {
	r.t.Helper()
	before := strings.Count(r.logged(), "signal: killed")
	r.signal(syscall.SIGKILL)
	r.awaitLog("signal: killed", before+1)
}

// wantPermanent checks that an error is permanent, names the plugin and says why.
func (r *rig) wantPermanent(err error, why string) {
	r.t.Helper()
	text := fmt.Sprint(err)
	if !errors.Is(err, plugins.ErrPermanent) || !strings.Contains(text, filepath.Base(r.Path)) ||
		!strings.Contains(text, why) || strings.Contains(text, password) {
		r.t.Errorf("got %v, want a permanent error with %q", err, why)
	}
}

// settle sends until that works or fails for good.
func settle(t *testing.T, transport plugins.Transport) (err error) {
	t.Helper()
	eventually(t, "the plugin settles", func() bool {
		err = send(t.Context(), transport, "a")
		return err == nil || errors.Is(err, plugins.ErrPermanent)
	})
	return err
}

func send(ctx context.Context, transport plugins.Transport, node string) error {
	return transport.Send(ctx, node, []plugins.Frame{{Payload: []byte("rows")}})
}

// receive runs Receive until the test ends.
func receive(t *testing.T, transport plugins.Transport, deliver func(plugins.Frame)) {
	t.Helper()
	ended := make(chan error)
	go func() { ended <- transport.Receive(t.Context(), deliver) }()
	t.Cleanup(func() {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("Receive returned %v", err)
		}
	})
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

// privateTemp gives the test a TMPDIR that is short enough for sockets, and that
// must be empty at the end.
func privateTemp(t *testing.T) {
	t.Helper()
	dir := testkit.Must(os.MkdirTemp("/tmp", "weir"))
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() { testkit.Check(t, os.Remove(dir)) })
}

func TestAPluginLinksNeitherArrowNorNATS(t *testing.T) {
	deps := string(testkit.Must(exec.Command("go", "list", "-deps", ".").Output()))
	if !strings.Contains(deps, "go-plugin") || strings.Contains(deps, "arrow") || strings.Contains(deps, "nats-io") {
		t.Errorf("it links:\n%s", deps)
	}
}
