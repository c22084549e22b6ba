//go:build unix

package rpc_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/rpc"
)

func TestACrashedPluginIsOpenedAgainAsBefore(t *testing.T) {
	r := install(t, "echo")
	transport := r.open()
	r.script("panic taken taken passing")
	r.crash()
	testkit.Check(t, settle(t, transport))
	if got := fmt.Sprint(send(t.Context(), transport, "options")); !strings.HasSuffix(got, "true a 1m0s") {
		t.Errorf("got %s", got)
	}
}

func TestCallsFailAsPassingDuringARestart(t *testing.T) {
	limits := rpc.Limits(t)
	limits.MinBackoff, limits.MaxBackoff = time.Hour, time.Hour // which Close must not wait out
	r := install(t, "echo")
	transport := r.open()
	r.crash()
	for _, err := range []error{send(t.Context(), transport, "a"), transport.Receive(t.Context(), func(plugins.Frame) {})} {
		if err == nil || errors.Is(err, plugins.ErrPermanent) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAPluginThatCannotComeBackFailsForGood(t *testing.T) {
	testkit.Slow(t, "starts processes")
	for why, script := range map[string]string{
		"keeps failing":        strings.Repeat("panic ", 20),
		"refused":              "permanent",
		"could not open again": strings.Repeat("taken ", 5000),
		"frames of 4096 bytes": "small",
	} {
		t.Run(why, func(t *testing.T) {
			limits := rpc.Limits(t)
			limits.MaxBackoff, limits.Crashes, limits.Open = time.Millisecond, 4, time.Second
			r := install(t, "echo")
			transport := r.open()
			r.script(script)
			r.crash()
			r.wantPermanent(settle(t, transport), why)
			r.wantPermanent(transport.Receive(t.Context(), func(plugins.Frame) {}), why)
		})
	}
}

func TestCrashesCountOnlyWhenCloseTogether(t *testing.T) {
	for steady, survives := range map[time.Duration]bool{0: true, time.Hour: false} {
		t.Run(steady.String(), func(t *testing.T) {
			limits := rpc.Limits(t)
			limits.Steady, limits.Crashes = steady, 3
			r := install(t, "echo")
			transport := r.open()
			var err error
			for range limits.Crashes {
				testkit.Check(t, err)
				r.crash()
				err = settle(t, transport)
			}
			if (err == nil) != survives {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAPluginThatHangsFailsForGood(t *testing.T) {
	testkit.Slow(t, "starts processes")
	rpc.Limits(t).Heartbeat = 50 * time.Millisecond
	r := install(t, "echo")
	transport := r.open()
	r.signal(syscall.SIGSTOP)
	// This returns only because the host gives up on the process.
	if err := transport.Receive(t.Context(), func(plugins.Frame) {}); err == nil {
		t.Error("Receive returned no error")
	}
	r.wantPermanent(settle(t, transport), "hangs")
}
