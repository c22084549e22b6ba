package mesh

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
)

func TestAnAcceptorMustProveTheTokenToo(t *testing.T) {
	w := newWorld(t)
	a, l := w.open("a"), testkit.Loopback(t)
	w.addresses.Store("b", l.Addr().String())
	go func() {
		// With no token, it welcomes the dialler and echoes its proof.
		conn := testkit.Must(l.Accept())
		defer func() { _ = conn.Close() }()
		testkit.Must(readGreeting(conn))
		testkit.Must(conn.Write(append(greeting{Verdict: welcome, From: pad("b"), To: pad("a")}.bytes(), byte(welcome))))
		_, _ = io.Copy(conn, conn)
	}()
	if err := a.send("b", text("secret")); !errors.Is(err, errToken) {
		t.Errorf("got %v", err)
	}
}

func expectHangUp(t *testing.T, conn net.Conn, junk []byte) {
	t.Helper()
	defer func() { _ = conn.Close() }()
	testkit.Check(t, conn.SetDeadline(time.Now().Add(giveUp)))
	testkit.Must(conn.Write(junk))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the node did not hang up after %q", junk)
	}
}

func TestJunkEndsOnlyItsOwnConnection(t *testing.T) {
	w := newWorld(t)
	a, b := w.open("a"), w.open("b")
	a.tell(b)
	for _, junk := range [][]byte{
		[]byte("GET / HTTP/1.1\r\n\r\n"),
		bytes.Repeat([]byte{0xff}, 1000),
		append([]byte(magic), version+1),
		greeting{From: pad("../a"), To: pad("b")}.bytes(),
		append(greeting{From: pad("a"), To: pad("b")}.bytes(), make([]byte, 32)...),
	} {
		expectHangUp(t, testkit.Must(net.Dial("tcp", b.address())), junk)
	}
	stranger := &Identity{Name: "stranger", Token: secret}
	for _, junk := range [][]byte{{0xff, 0xff, 0xff, 0xff}, {1, 0, 0x10, 0}, {4, 0, 0, 0, 0, 0, 0xff, 0xff}} {
		expectHangUp(t, testkit.Must(stranger.dial(t.Context(), Contact{Address: b.address()}, lane{node: "b"})).raw, junk)
	}
	a.tell(b)
}

func TestACallerThatSaysNothingIsDropped(t *testing.T) {
	w := newWorld(t)
	w.timeout = 20 * time.Millisecond
	a := w.open("a")
	expectHangUp(t, testkit.Must(net.Dial("tcp", a.address())), nil)
}
