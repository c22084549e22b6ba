//go:build unix

package rpc_test

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/rpc"
)

func TestAPluginSaysWhetherItHasAStore(t *testing.T) {
	for role, store := range map[string]bool{"echo": false, "nats": true} {
		if got, err := install(t, role).Describe(t.Context()); err != nil || got != (rpc.Description{Protocol: 1, Store: store}) {
			t.Errorf("%s: got %+v, %v", role, got, err)
		}
	}
	r := install(t, "echo")
	if _, err := r.OpenStore(t.Context(), options(r)); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func TestABadStartIsPermanentAndExplained(t *testing.T) {
	testkit.Slow(t, "starts processes")
	for role, why := range map[string]string{
		"chatty":  `printed "connecting to echo://me:xxxxx@host" before its handshake`,
		"quitter": "exit status 3, after printing: no licence",
		"future":  "speaks protocol version 2, and this host speaks 1",
		"public":  "not on a socket in",
		"mute":    "hangs",
		"deaf":    "hangs",
	} {
		t.Run(role, func(t *testing.T) {
			r := install(t, role)
			privateTemp(t)
			if why == "hangs" {
				rpc.Limits(t).Start = 500 * time.Millisecond
			}
			_, err := r.Open(t.Context(), options(r))
			r.wantPermanent(err, why)
		})
	}
}

func TestABadOpenIsPermanentAndExplained(t *testing.T) {
	r := install(t, "echo")
	privateTemp(t)
	r.script("panic hang")
	_, err := r.Open(t.Context(), options(r))
	r.wantPermanent(err, "panic: out of cheese")
	rpc.Limits(t).Open = 200 * time.Millisecond
	_, err = r.Open(t.Context(), options(r))
	r.wantPermanent(err, "hangs")
	testkit.Check(t, os.Remove(r.Path))
	_, err = r.Open(t.Context(), options(r))
	r.wantPermanent(err, "no such file")
}

func TestOpenEndsWithItsContext(t *testing.T) {
	for _, role := range []string{"mute", "echo"} {
		r := install(t, role)
		r.script("hang")
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		_, err := r.Open(ctx, options(r))
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, plugins.ErrPermanent) {
			t.Errorf("%s: got %v", role, err)
		}
	}
}

func TestTheChecksumIsCheckedAtEveryStart(t *testing.T) {
	r := install(t, "echo")
	r.SHA256 = fmt.Sprintf("%X", sha256.Sum256(testkit.Must(os.ReadFile(r.Path))))
	transport := r.open()
	testkit.Check(t, os.Remove(r.Path))
	testkit.Check(t, os.WriteFile(r.Path, []byte("#!/bin/sh\n"), 0o700))
	r.crash()
	r.wantPermanent(settle(t, transport), "SHA-256")
	_, err := r.Describe(t.Context())
	r.wantPermanent(err, "SHA-256")
}

func TestAPluginSeesOnlyTheVariablesAllowed(t *testing.T) {
	t.Setenv("ALLOWED", "yes")
	t.Setenv("PRIVATE", "no")
	r := install(t, "echo")
	r.Env = []string{"ALLOWED", "NEVER_SET"}
	env := fmt.Sprint(send(t.Context(), r.open(), "env"))
	if !strings.Contains(env, `"ALLOWED=yes"`) || strings.Contains(env, "PRIVATE") || strings.Contains(env, "PATH=") || strings.Contains(env, "NEVER_SET") {
		t.Error(env)
	}
}

func TestALongTMPDIRDoesNoHarm(t *testing.T) {
	r := install(t, "echo")
	long := filepath.Join(t.TempDir(), strings.Repeat("x", 150))
	testkit.Check(t, os.Mkdir(long, 0o700))
	t.Setenv("TMPDIR", long)
	r.Env = []string{"TMPDIR"}
	testkit.Check(t, send(t.Context(), r.open(), "a"))
}

func TestCloseClosesTheDriver(t *testing.T) {
	r := install(t, "echo")
	privateTemp(t)
	testkit.Check(t, testkit.Must(r.Open(t.Context(), options(r))).Close())
	if _, err := os.Stat(filepath.Join(r.dir, "closed")); err != nil {
		t.Error(err)
	}
}

func TestCloseEndsAPluginThatIsStopped(t *testing.T) {
	testkit.Slow(t, "starts processes")
	r := install(t, "echo")
	privateTemp(t)
	transport := testkit.Must(r.Open(t.Context(), options(r)))
	r.signal(syscall.SIGSTOP)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := transport.Send(ctx, "a", []plugins.Frame{{Payload: make([]byte, 12<<20)}}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	start := time.Now()
	if err := transport.Close(); !strings.Contains(fmt.Sprint(err), "was killed") || time.Since(start) > 5*time.Second {
		t.Errorf("got %v after %s", err, time.Since(start))
	}
}

func TestNoPluginOutlivesAHostThatIsKilled(t *testing.T) {
	for _, state := range []string{"running", "stopped", "wrapped"} {
		t.Run(state, func(t *testing.T) {
			r := install(t, "echo")
			path := r.Path
			if state == "wrapped" {
				// The kernel kills only the script, so the plugin has its stdin to go by.
				path = filepath.Join(r.dir, "wrapper")
				testkit.Check(t, os.WriteFile(path, fmt.Appendf(nil, "#!/bin/sh\n'%s'\nexit 1\n", r.Path), 0o700))
			}
			host := exec.Command(install(t, "host").Path, path)
			privateTemp(t)
			out := bufio.NewScanner(testkit.Must(host.StdoutPipe()))
			testkit.Check(t, host.Start())
			if !out.Scan() || r.signal(0) != 1 {
				t.Error("the host did not open its plugin")
			}
			if state == "stopped" && runtime.GOOS == "linux" {
				r.signal(syscall.SIGSTOP)
			}
			testkit.Check(t, host.Process.Kill())
			_ = host.Wait()
			eventually(t, "the plugin is gone", func() bool { return r.signal(0) == 0 })
		})
	}
}
