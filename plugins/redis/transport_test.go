package redis_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/redis"
)

const (
	channel   = "q.x.0.0"
	dataOfB   = "weir:inbox:b:data"
	anHourOld = time.Hour + time.Second
)

func aligned(b []byte) bool { return uintptr(unsafe.Pointer(unsafe.SliceData(b)))%8 == 0 }

func TestFramesArriveWholeAndAreThenDeleted(t *testing.T) {
	url := testkit.Redis(t)
	a, b := open(t, options(url, "a")), open(t, options(url, "b"))
	arrived, _ := listen(t, b)
	var want, got []plugins.Frame
	for i := range 100 {
		want = append(want, frame(channel, byte(i), i+1))
	}
	largest := frame(channel, 1, a.MaxFrame()-frame(channel, 0, 0).Size())
	want = append(want, largest)
	send(t, a, "b", want...)
	for range want {
		got = append(got, next(t, arrived))
	}
	for i := range want { // only now, so that a reused buffer would show
		if !reflect.DeepEqual(got[i], want[i]) || !aligned(got[i].Payload) {
			t.Errorf("frame %d is changed or not aligned", i)
		}
	}
	server := admin(t, url)
	eventually(t, "the inbox is empty", func() bool { return testkit.Must(server.XLen(t.Context(), dataOfB).Result()) == 0 })

	largest.Payload = append(largest.Payload, 0)
	if err := a.Send(t.Context(), "b", []plugins.Frame{largest}); !errors.Is(err, plugins.ErrPermanent) {
		t.Errorf("a frame over the limit: %v", err)
	}
}

func TestControlFramesPassDataThatIsStuck(t *testing.T) {
	url := testkit.Redis(t)
	a, b := open(t, options(url, "a")), open(t, options(url, "b"))
	arrived := make(chan plugins.Frame, 10)
	var receiving sync.WaitGroup
	t.Cleanup(receiving.Wait)
	receiving.Go(func() {
		_ = b.Receive(t.Context(), func(f plugins.Frame) {
			if arrived <- f; !f.Control {
				<-t.Context().Done()
			}
		})
	})
	send(t, a, "b", frame(channel, 1, 8), frame(channel, 2, 8))
	next(t, arrived)
	send(t, a, "b", frame("", 3, 8))
	if f := next(t, arrived); !f.Control {
		t.Errorf("got %+v", f)
	}
}

// plant adds a frame to b's inbox as if it had been sent long ago.
func plant(t *testing.T, server *goredis.Client, age time.Duration) {
	t.Helper()
	id := fmt.Sprint(time.Now().Add(-age).UnixMilli(), "-0")
	testkit.Check(t, server.Do(t.Context(), "XADD", dataOfB, id, "frame", testkit.Must(frame(channel, 9, 8).AppendBinary(nil))).Err())
}

func TestOldFramesAndForeignEntriesAreNotDelivered(t *testing.T) {
	url := testkit.Redis(t)
	server, patient := admin(t, url), options(url, "a")
	patient.MaxAge = 24 * time.Hour // so that the receiver has to drop it
	plant(t, server, anHourOld)
	testkit.Check(t, server.Do(t.Context(), "XADD", dataOfB, "*", "other", "text").Err())
	send(t, open(t, patient), "b", frame(channel, 1, 8))
	arrived, _ := listen(t, open(t, options(url, "b")))
	if f := next(t, arrived); f.Payload[0] != 1 {
		t.Errorf("got %+v", f)
	}
}

func TestAnInboxThatNobodyReadsIsTrimmedAndExpires(t *testing.T) {
	url := testkit.Redis(t)
	server := admin(t, url)
	plant(t, server, anHourOld)
	send(t, open(t, options(url, "a")), "b", frame(channel, 1, 8))
	if n := server.XLen(t.Context(), dataOfB).Val(); n != 1 {
		t.Errorf("the inbox has %d frames", n)
	}
	brief := options(url, "c")
	brief.MaxAge = 20 * time.Millisecond
	c := open(t, brief)
	send(t, c, "b", frame(channel, 1, 8))
	send(t, c, "b", frame("", 1, 8))
	eventually(t, "no key is left", func() bool { return len(keys(t, server)) == 0 })
}

func TestCloseRemovesTheKeysAndFreesTheName(t *testing.T) {
	url := testkit.Redis(t)
	for range 2 {
		a, err := redis.Driver{}.Open(t.Context(), options(url, "a"))
		testkit.Check(t, err)
		send(t, a, "a", frame(channel, 1, 8))
		send(t, a, "a", frame("", 1, 8))
		testkit.Check(t, a.Close())
		if left := keys(t, admin(t, url)); len(left) > 0 {
			t.Errorf("left %q", left)
		}
	}
}

func TestANameIsTakenUntilItsProcessIsKilled(t *testing.T) {
	url := testkit.Redis(t)
	process := exec.CommandContext(t.Context(), os.Args[0])
	process.Env = append(os.Environ(), childURL+"="+url)
	testkit.Must(process.StdinPipe())
	stdout := bufio.NewReader(testkit.Must(process.StdoutPipe()))
	testkit.Check(t, process.Start())
	if line, err := stdout.ReadString('\n'); line != "open\n" {
		t.Errorf("the process said %q, %v", line, err)
	}
	if _, err := (redis.Driver{}).Open(t.Context(), options(url, "child")); !errors.Is(err, plugins.ErrNameTaken) {
		t.Errorf("a second node: %v", err)
	}
	open(t, options(url+"/1", "child")) // another database has its own names
	testkit.Check(t, process.Process.Kill())
	_ = process.Wait()
	open(t, options(url, "child"))
}

func TestOneOfSeveralNodesThatOpenAtOnceGetsTheName(t *testing.T) {
	url := testkit.Redis(t)
	winners := make(chan plugins.Transport, 4)
	var opening sync.WaitGroup
	for range cap(winners) {
		opening.Go(func() {
			if a, err := (redis.Driver{}).Open(t.Context(), options(url, "a")); err == nil {
				winners <- a
			} else if !errors.Is(err, plugins.ErrNameTaken) {
				t.Error(err)
			}
		})
	}
	opening.Wait()
	if close(winners); len(winners) != 1 {
		t.Errorf("%d nodes got the name", len(winners))
	}
	for a := range winners {
		testkit.Check(t, a.Close())
	}
}

func TestBlockedCallsEndWithTheirContext(t *testing.T) {
	// The URL's timeout and the pause outlast the test, so only the context can end Send.
	url := testkit.Redis(t)
	a, server := open(t, options(url+"?read_timeout=1h", "a")), admin(t, url)
	testkit.Check(t, server.Do(t.Context(), "CLIENT", "PAUSE", time.Hour.Milliseconds(), "WRITE").Err())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 2)
	go func() { ended <- a.Receive(ctx, func(plugins.Frame) {}) }()
	go func() { ended <- a.Send(ctx, "b", []plugins.Frame{frame(channel, 1, 8)}) }()
	eventually(t, "two reads and a write are blocked", func() bool {
		return strings.Contains(server.Info(ctx, "clients").Val(), "blocked_clients:3\r")
	})
	cancel()
	for range 2 {
		if err := next(t, ended); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
	testkit.Check(t, server.Do(t.Context(), "CLIENT", "UNPAUSE").Err())
	arrived, _ := listen(t, a)
	send(t, a, "a", frame(channel, 2, 8))
	next(t, arrived)
}

func TestAnEmptyRestartIsSurvived(t *testing.T) {
	url := testkit.Redis(t)
	a, b := open(t, options(url, "a")), open(t, options(url, "b"))
	arrived, failures := listen(t, b)
	send(t, a, "b", frame(channel, 1, 8))
	next(t, arrived)

	port := shutDown(t, url)
	for _, err := range []error{next(t, failures), next(t, failures), a.Send(t.Context(), "b", []plugins.Frame{frame(channel, 2, 8)})} {
		if err == nil || errors.Is(err, plugins.ErrPermanent) {
			t.Errorf("with the server down: %v", err)
		}
	}
	testkit.Redis(t, "--port", port)
	send(t, a, "b", frame(channel, 3, 8))
	if f := next(t, arrived); f.Payload[0] != 3 {
		t.Errorf("got %+v", f)
	}
	if _, err := (redis.Driver{}).Open(t.Context(), options(url, "b")); !errors.Is(err, plugins.ErrNameTaken) {
		t.Errorf("the name was not claimed again: %v", err)
	}
}
