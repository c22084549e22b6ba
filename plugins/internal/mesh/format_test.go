package mesh

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

// These tests spell out version 1 of what a connection says. Nodes of different
// releases must understand each other, so other bytes need another version.

var (
	annName = "ann" + strings.Repeat("\x00", 61)
	bobName = "bob" + strings.Repeat("\x00", 61)

	// The magic and the version, a verdict, the control flag, from, to and the run.
	// A nonce of 16 bytes follows.
	annDials   = "weirtcp\x01" + "\x00" + "\x01" + annName + bobName + "ann-run!"
	bobAccepts = "weirtcp\x01" + "\x01" + "\x01" + bobName + annName + "bob-run!"

	helloFrame = plugins.Frame{Control: true, Payload: []byte("hello")}
)

const (
	annNonce, bobNonce = "a nonce from ann", "a nonce from bob"

	// The length, and then the frame's binary form.
	helloBytes = "\x0d\x00\x00\x00" + "\x01\x00\x00\x00\x00\x00\x00\x00" + "hello"
	pingBytes  = "\x00\x00\x00\x00"
)

// A script is the far end of a node's connection, played byte by byte.
type script struct {
	t    *testing.T
	conn net.Conn
}

func newScript(t *testing.T, conn net.Conn) script {
	t.Helper()
	t.Cleanup(func() { _ = conn.Close() })
	testkit.Check(t, conn.SetDeadline(time.Now().Add(giveUp)))
	return script{t, conn}
}

func (s script) say(text string) { testkit.Must(io.WriteString(s.conn, text)) }

func (s script) read(n int) string {
	b := make([]byte, n)
	testkit.Must(io.ReadFull(s.conn, b))
	return string(b)
}

func (s script) expect(want string) {
	s.t.Helper()
	if got := s.read(len(want)); got != want {
		s.t.Fatalf("the node said\n%q, not\n%q", got, want)
	}
}

// expectHello passes over pings, which may come at any time.
func (s script) expectHello() {
	s.t.Helper()
	length := s.read(4)
	for length == pingBytes {
		length = s.read(4)
	}
	if got := length + s.read(len(helloBytes)-4); got != helloBytes {
		s.t.Fatalf("the node said %q, not %q", got, helloBytes)
	}
}

func signed(author, other string) string {
	mac := hmac.New(sha256.New, []byte("secret"))
	mac.Write([]byte(author + other))
	return string(mac.Sum(nil))
}

func TestWhatADiallerSaysIsFixed(t *testing.T) {
	listener, w := testkit.Loopback(t), newWorld(t)
	w.addresses.Store("bob", listener.Addr().String())
	ann, sent := w.open("ann"), make(chan error, 1)
	go func() { sent <- ann.send("bob", helloFrame) }()

	bob := newScript(t, testkit.Must(listener.Accept()))
	bob.expect(annDials)
	theirs, ours := annDials+bob.read(16), bobAccepts+bobNonce
	bob.say(ours)
	bob.expect(signed(theirs, ours))
	bob.say("\x01" + signed(ours, theirs))
	bob.expectHello()
	testkit.Check(t, <-sent)
	bob.expect(pingBytes)
}

func TestWhatAnAcceptorSaysIsFixed(t *testing.T) {
	bob := newWorld(t).open("bob")
	ann, ours := newScript(t, testkit.Must(net.Dial("tcp", bob.address()))), annDials+annNonce
	ann.say(ours)
	ann.expect(bobAccepts)
	theirs := bobAccepts + ann.read(16)
	ann.say(signed(ours, theirs))
	ann.expect("\x01" + signed(theirs, ours))

	ann.say(pingBytes + helloBytes)
	got := bob.next()
	if !reflect.DeepEqual(got, helloFrame) {
		t.Errorf("got %+v", got)
	}
	testkit.Check(t, bob.send("ann", helloFrame))
	ann.expectHello()
}

func TestTheProofAndTheVerdictsAreFixed(t *testing.T) {
	ann := testkit.Must(readGreeting(strings.NewReader(annDials + annNonce)))
	bob := testkit.Must(readGreeting(strings.NewReader(bobAccepts + bobNonce)))
	if got := hex.EncodeToString(proof("secret", ann, bob)); got != "d3b44f2e49a71c766a5af8073f190c5db4c44a453bc941d59869fb7f8fc65e40" {
		t.Errorf("the proof is %s", got)
	}
	for v, want := range map[verdict]byte{welcome: 1, notUnderstood: 2, needsTLS: 3, wrongNode: 4, wrongToken: 5} {
		if byte(v) != want {
			t.Errorf("verdict %d has become %d", want, v)
		}
	}
}
