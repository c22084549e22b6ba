package mesh

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

func TestFramesArriveWholeAlignedAndInMemoryOfTheirOwn(t *testing.T) {
	for name, newWorld := range plainAndTLS {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			a, b := w.open("a"), w.open("b")
			sizes := []int{0, 1, 7, 100, readAhead, chunkSize + 1, 512 << 10, maxFrame - numbered(7, 0).Size(), 3, 900 << 10, 5}
			var sent, got []plugins.Frame
			for i, size := range sizes {
				sent = append(sent, numbered(i, size))
			}
			testkit.Check(t, a.send("b", sent...))
			for _, f := range sent {
				clear(f.Payload)
				got = append(got, b.next())
			}
			for i, f := range got {
				if !reflect.DeepEqual(f, numbered(i, sizes[i])) {
					t.Errorf("frame %d changed", i)
				}
				if len(f.Payload) > 0 && uintptr(unsafe.Pointer(&f.Payload[0]))%8 != 0 {
					t.Errorf("frame %d is not aligned", i)
				}
			}
		})
	}
}

func TestAFrameOverTheLimitIsRefusedForGood(t *testing.T) {
	w := newWorld(t)
	a, b := w.open("a"), w.open("b")
	if err := a.send("b", numbered(0, a.MaxFrame())); !errors.Is(err, plugins.ErrPermanent) {
		t.Errorf("got %v", err)
	}
	a.tell(b)
}

func TestANodeCanSendToItself(t *testing.T) {
	w := newWorld(t)
	a := w.open("a")
	for range 3 {
		a.tell(a)
	}
	if n := len(a.connections()); n != 2 {
		t.Errorf("it has %d ends of connections, not the two of one", n)
	}
}

func TestNodesThatDialAtOnceKeepOneConnectionAndLoseNothing(t *testing.T) {
	for round := range 20 {
		// Neither learns the other's address until both have decided to dial.
		var lookups atomic.Int64
		w, both := newWorld(t), make(chan struct{})
		w.lookingUp = func() {
			switch lookups.Add(1) {
			case 1:
				<-both
			case 2:
				close(both)
			}
		}
		a, b := w.open("a"), w.open("b")

		const frames = 50
		var sending sync.WaitGroup
		for from, to := range map[*node]string{a: "b", b: "a"} {
			sending.Go(func() {
				for i := range frames {
					if err := from.send(to, numbered(i, 1000)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		sending.Wait()
		for range frames {
			a.next()
			b.next()
		}
		testkit.Eventually(t, "one connection is left in round "+strconv.Itoa(round), func() bool {
			ofA, ofB := a.connections(), b.connections()
			return len(ofA) == 1 && len(ofB) == 1 && !ofA[0].out.isRetired() &&
				ofA[0].raw.LocalAddr().String() == ofB[0].raw.RemoteAddr().String()
		})
		a.close()
		b.close()
	}
}

// congest sends numbered frames to a deaf node until Send blocks, and says how many went.
func congest(t *testing.T, from *node, to string) int {
	t.Helper()
	testkit.Check(t, from.send(to, numbered(0, 512<<10)))
	out := from.connections()[0].out
	for sent := 1; sent < 500; {
		ctx, cancel := context.WithTimeout(from.ctx, 100*time.Millisecond)
		err := from.Send(ctx, to, []plugins.Frame{numbered(sent, 512<<10)})
		cancel()
		out.mu.Lock()
		waiting, full := out.backlog.size, out.drained != nil
		out.mu.Unlock()
		switch {
		case waiting > out.limits.High+maxFrame:
			t.Fatalf("%d bytes wait", waiting)
		case err == nil:
			sent++
		case !errors.Is(err, context.DeadlineExceeded):
			t.Fatal(err)
		case full:
			return sent
		}
	}
	t.Fatal("Send never blocked")
	return 0
}

func expectNumbered(t *testing.T, n *node, count int) {
	t.Helper()
	for i := range count {
		if !reflect.DeepEqual(n.next(), numbered(i, 512<<10)) {
			t.Fatalf("frame %d of %d is not what was sent", i, count)
		}
	}
}

func TestASlowPeerBlocksSendAndLosesNothing(t *testing.T) {
	for name, newWorld := range plainAndTLS {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			a, b := w.open("a"), w.openDeaf("b")
			sent := congest(t, a, "b")
			b.listen()
			testkit.Check(t, a.send("b", numbered(sent, 512<<10)))
			expectNumbered(t, b, sent+1)
		})
	}
}

func TestControlFramesPassDataThatIsStuck(t *testing.T) {
	w := newWorld(t)
	a, b := w.open("a"), w.openDeaf("b")
	b.receiving.Go(func() {
		_ = b.Receive(b.ctx, func(f plugins.Frame) {
			if f.Control {
				b.frames <- f
			} else {
				<-b.ctx.Done()
			}
		})
	})
	congest(t, a, "b")
	testkit.Check(t, a.send("b", plugins.Frame{Control: true, Payload: []byte("ack")}))
	if f := b.next(); string(f.Payload) != "ack" {
		t.Errorf("got %+v", f)
	}
}

func TestCloseFlushes(t *testing.T) {
	for name, newWorld := range plainAndTLS {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			a, b := w.open("a"), w.open("b")
			testkit.Check(t, a.send("b", numbered(0, 512<<10), numbered(1, 512<<10)))
			a.close()
			expectNumbered(t, b, 2)
		})
	}
}

func TestCloseGivesUpOnAPeerThatDoesNotRead(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	w := newWorld(t)
	a := w.open("a")
	w.openDeaf("b")
	congest(t, a, "b")
	a.close()
	if left := a.connections(); len(left) > 0 {
		t.Errorf("%d connections are left", len(left))
	}
}

func TestFramesWaitForTheNextReceive(t *testing.T) {
	w := newWorld(t)
	a, b := w.open("a"), w.openDeaf("b")
	for _, word := range []string{"first", "second"} {
		testkit.Check(t, a.send("b", text(word)))
		var got []string
		ctx, cancel := context.WithCancel(b.ctx)
		err := b.Receive(ctx, func(f plugins.Frame) {
			got = append(got, string(f.Payload))
			cancel()
		})
		if !errors.Is(err, context.Canceled) || !slices.Equal(got, []string{word}) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestOfferNeverDialsAndGivesBackWhatItCannotSend(t *testing.T) {
	w := newWorld(t)
	a, b := w.open("a"), w.open("b")
	frames := []plugins.Frame{text("one"), text("two")}
	if rest := a.Offer(a.ctx, "b", frames); len(rest) != 2 || len(a.connections()) > 0 {
		t.Fatalf("with no connection it kept %d frames back", len(rest))
	}
	testkit.Check(t, b.Connect(b.ctx, "a"))
	testkit.Eventually(t, "the acceptor has both connections", func() bool {
		data, control := a.Connected("b")
		return data && control
	})
	if rest := a.Offer(a.ctx, "b", frames); len(rest) > 0 || string(b.next().Payload)+string(b.next().Payload) != "onetwo" {
		t.Fatalf("with a connection it kept %d frames back", len(rest))
	}
	a.Drop("b")
	if rest := a.Offer(a.ctx, "b", frames); len(rest) != 2 {
		t.Fatalf("after Drop it kept %d frames back", len(rest))
	}
}

func TestBackoffDoublesToItsCapAndForgets(t *testing.T) {
	b, now, refused := backoff{}, time.Now(), errors.New("refused")
	for pause := firstPause; pause < 4*longestPause; pause *= 2 {
		b.fail("b", refused, now)
		want := min(pause, longestPause)
		if !errors.Is(b.check("b", now.Add(want/2)), refused) || b.check("b", now.Add(want)) != nil || b.check("c", now) != nil {
			t.Fatalf("the pause is %s, not about %s", b["b"].until.Sub(now), want)
		}
	}
	b.fail("c", refused, now.Add(2*forgetAfter))
	if len(b) != 1 {
		t.Errorf("it remembers %v", b)
	}
}
