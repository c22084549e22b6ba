//go:build unix && !race

package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
)

// promptly reports how long something took. Only a long run requires the target.
func promptly(t *testing.T, what string, do func()) {
	t.Helper()
	const target = 4 * time.Second
	start := time.Now()
	do()
	took := time.Since(start)
	if t.Logf("%s took %.1f s", what, took.Seconds()); *long && took > target {
		t.Errorf("that is more than %s", target)
	}
}

func TestCommandsPassOverAServerThatHangs(t *testing.T) {
	t.Parallel()
	c := startCluster(t, "", pinging)
	url, hung := c.url(0), c.servers[seeded().IntN(3)]
	ex := storedExchange("x", 1)
	testkit.Check(t, connect(t, url).produce(ex, 0, 7*perMiB))
	testkit.Check(t, hung.Process.Signal(syscall.SIGSTOP))
	eventually(t, func() error { return c.reports(url, "2 of 3") }) // by when the elections are over

	for i := range scale(3, 12) {
		promptly(t, "recv", func() { runWeir(t, url, 0, "recv", "x") })
		if *long {
			promptly(t, "send", func() { send(t, url, fmt.Sprint("y", i)) })
			promptly(t, "ls", func() { runWeir(t, url, 0, "ls") })
			promptly(t, "rm", func() { runWeir(t, url, 0, "rm", fmt.Sprint("y", i)) })
		}
	}
}

// reports returns nil if weir health, and weir info of the exchange x, both say a text.
func (c *cluster) reports(url, text string) error {
	for _, args := range [][]string{{"health"}, {"info", "x", "--timeout", "3s"}} {
		if out, err := weirCommand(c.Context(), c.T, url, args...).CombinedOutput(); err != nil || !strings.Contains(string(out), text) {
			return fmt.Errorf("weir %s says %q (%w)", args[0], out, err)
		}
	}
	return nil
}

func TestALostServerShows(t *testing.T) {
	t.Parallel()
	c := startCluster(t, documentedUsers(t))
	url, lost := as("reader", c.url(0)), c.servers[1]
	send(t, as("stored", c.url(0)), "x")
	gateway := spawn(t, "gateway", weirCommand(t.Context(), t, url, "serve", "--flight", "off", "--http", "127.0.0.1:0"))
	says := func(text string) {
		t.Helper()
		eventually(t, func() error {
			return wantEqual("the gateway has said "+text, strings.Contains(gateway.stdout.String()+gateway.stderr.String(), text), true)
		})
	}
	says("http://")
	address := strings.Fields(gateway.stdout.String())[1]
	runWeir(t, url, 0, "health", "--strict", "--timeout", "1m")

	lost.stop(os.Kill)
	eventually(t, func() error { return c.reports(url, "2 of 3") })
	says(lost.name)
	listed, _ := runWeir(t, url, 0, "ls")
	wantTexts(t, listed, "2 of 3")
	for _, target := range [][]string{nil, {address}} {
		args := append([]string{"health", "--timeout", "1m"}, target...)
		out, _ := runWeir(t, url, 0, args...)
		_, complaint := runWeir(t, url, 1, append(args, "--strict")...)
		wantTexts(t, out, "2 of 3 servers", lost.name)
		wantTexts(t, complaint, "2 of 3 servers", lost.name)
	}

	lost.start()
	eventually(t, func() error { return c.reports(url, "3 of 3") })

	// With two gone nothing works, and a command says so.
	c.servers[0].stop(os.Kill)
	c.servers[1].stop(os.Kill)
	eventually(t, func() error {
		out, err := weirCommand(t.Context(), t, url, "ls", "--timeout", "2s").CombinedOutput()
		return wantEqual(fmt.Sprintf("ls fails and says what it waits for, in %q", out), err != nil && strings.Contains(string(out), "waiting for the store"), true)
	})
}

func TestANodeComesBackOnceItsPasswordIsAcceptedAgain(t *testing.T) {
	t.Parallel()
	s := startAlone(t, "authorization { user: ada, password: first, timeout: 60 }")
	demand := func(password string) {
		s.restart(func() { s.configure("authorization { user: ada, password: " + password + ", timeout: 60 }") })
	}
	secret := file(t, "password", "first")
	node, err := broker.Open(t.Context(), broker.Config{Name: "n", URL: "nats://ada@" + s.clients.address + "?password-file=" + secret})
	testkit.Check(t, err)
	defer func() { testkit.Check(t, node.Close()) }()

	for i, mend := range []func(){
		func() { demand("first") },
		func() { testkit.Check(t, os.WriteFile(secret, []byte("second\n"), 0o600)) },
	} {
		demand("second")
		// The client library would give up after two refusals.
		eventually(t, func() error {
			return wantEqual("each connection was often refused", strings.Count(s.stderr.String(), "uthentication error") > 16, true)
		})
		eventually(t, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			_, err := node.List(ctx)
			return wantEqual(fmt.Sprintf("%q says why", err), strings.Contains(fmt.Sprint(err), refused), true)
		})
		mend()
		_, live := loopBack(t.Context(), node, fmt.Sprint("live", i), false)
		_, stored := loopBack(t.Context(), node, fmt.Sprint("stored", i), true)
		testkit.Check(t, errors.Join(live, stored))
	}
}
