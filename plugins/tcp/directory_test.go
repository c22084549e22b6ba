package tcp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

func expectTaken(t *testing.T, name, url string) {
	t.Helper()
	if _, err := (Driver{}).Open(t.Context(), options(name, url)); !errors.Is(err, plugins.ErrNameTaken) {
		t.Fatalf("a second %s: %v", name, err)
	}
}

func TestNodesFindEachOtherAndKeepTheirNames(t *testing.T) {
	for name, newURL := range map[string]func(*testing.T) string{
		"process": func(*testing.T) string { return "tcp://" },
		"folder": func(t *testing.T) string {
			t.Helper()
			return "tcp://127.0.0.1?dir=" + url.QueryEscape(t.TempDir()+"/new")
		},
		"list": func(t *testing.T) string {
			t.Helper()
			a, b := testkit.Loopback(t), testkit.Loopback(t)
			testkit.Check(t, errors.Join(a.Close(), b.Close()))
			return fmt.Sprintf("tcp://?nodes=a@%s,A@%s", a.Addr(), b.Addr())
		},
	} {
		t.Run(name, func(t *testing.T) {
			url := newURL(t)
			a := open(t, Driver{}, "a", url)
			if err := a.send("nobody", text("lost")); err == nil || errors.Is(err, plugins.ErrPermanent) {
				t.Errorf("to a node that is not there: %v", err)
			}
			b := open(t, Driver{}, "A", url)
			a.tell(b)
			expectTaken(t, "A", url)
			b.tell(a)
			b.close()
			open(t, Driver{}, "A", url).tell(a)
		})
	}
}

func TestAKilledProcessFreesItsName(t *testing.T) {
	dir := t.TempDir()
	url := "tcp://?dir=" + url.QueryEscape(dir)
	child := exec.CommandContext(t.Context(), testkit.Must(os.Executable()))
	child.Env = append(os.Environ(), childURL+"="+url)
	testkit.Must(child.StdinPipe())
	lines := bufio.NewScanner(testkit.Must(child.StdoutPipe()))
	testkit.Check(t, child.Start())
	if !lines.Scan() {
		t.Fatal("the child did not open")
	}

	a := open(t, Driver{}, "a", url)
	testkit.Check(t, a.send("child", text("hello")))
	if !lines.Scan() || lines.Text() != "hello" {
		t.Fatalf("the child got %q", lines.Text())
	}
	expectTaken(t, "child", url)

	testkit.Check(t, child.Process.Kill())
	_ = child.Wait()
	heir := open(t, Driver{}, "child", url)
	a.reach(heir, "again")

	a.close()
	heir.close()
	if left := testkit.Must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestAnOldAddressDoesNotMisroute(t *testing.T) {
	var addresses book
	d := Driver{Resolve: addresses.resolve}
	a, c := open(t, d, "a", "tcp://"), open(t, d, "c", "tcp://?token=other")
	addresses.Store("b", c.address())
	err := a.send("b", text("for b"))
	if err == nil || errors.Is(err, plugins.ErrPermanent) || !strings.Contains(err.Error(), "another node") {
		t.Errorf("got %v", err)
	}
}

func TestFailedDialsAreSpacedOut(t *testing.T) {
	lookups, unknown := 0, errors.New("unknown")
	a := open(t, Driver{Resolve: func(_ context.Context, name string) (string, error) {
		if name == "a" {
			return "127.0.0.1:0", nil
		}
		lookups++
		return "", unknown
	}}, "a", "tcp://")
	const sends = 1000
	for range sends {
		if err := a.send("b", text("lost")); !errors.Is(err, unknown) {
			t.Fatalf("got %v", err)
		}
	}
	if lookups > sends/2 {
		t.Errorf("%d sends made %d dials", sends, lookups)
	}
}

func TestANameCannotLeaveTheFolder(t *testing.T) {
	url := "tcp://?dir=" + url.QueryEscape(t.TempDir())
	if _, err := (Driver{}).Open(t.Context(), options("../a", url)); err == nil {
		t.Error("it opened")
	}
	if err := open(t, Driver{}, "a", url).send("../b", text("lost")); !errors.Is(err, plugins.ErrPermanent) {
		t.Errorf("got %v", err)
	}
}

func TestAListenerOnAllInterfacesIsPublishedByItsHostsName(t *testing.T) {
	l, hostname := testkit.Loopback(t), testkit.Must(os.Hostname())
	_, port, _ := net.SplitHostPort(l.Addr().String())
	for bind, host := range map[string]string{"0.0.0.0:0": hostname, "[::]:0": hostname, "[::1]:0": "::1", "weir.test:0": "weir.test"} {
		if got, err := advertise(bind, l); err != nil || got != net.JoinHostPort(host, port) {
			t.Errorf("%s: got %s, %v", bind, got, err)
		}
	}
}
