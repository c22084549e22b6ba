package repeats

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A journal is a log's lines, without their times.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), " msg=")
	j.lines = append(j.lines, text)
	return len(line), nil
}

// take returns the lines since the last call.
func (j *journal) take() []string {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	lines := j.lines
	j.lines = nil
	return lines
}

func (j *journal) want(t *testing.T, lines ...string) {
	t.Helper()
	if got := j.take(); !slices.Equal(got, lines) {
		t.Errorf("got %q, want %q", got, lines)
	}
}

func newLog() (*slog.Logger, *Handler, *journal) {
	j := new(journal)
	h := New(slog.NewTextHandler(j, nil))
	return slog.New(h), h, j
}

func TestAMessageThatRepeatsIsCountedUntilItStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, h, j := newLog()
		defer h.Flush()
		refuse := func(n int) { log.Error(fmt.Sprintf("10.0.0.1:%d - rid:%d - refused", 4000+n, n)) }
		for n := range 1000 {
			refuse(n)
		}
		j.want(t, `"10.0.0.1:4000 - rid:0 - refused"`)
		time.Sleep(interval)
		j.want(t, `"10.0.0.1:4999 - rid:999 - refused" repeats=999`)
		refuse(1)
		j.want(t)
		time.Sleep(2 * interval)
		j.want(t, `"10.0.0.1:4001 - rid:1 - refused" repeats=1`)
		refuse(2)
		j.want(t, `"10.0.0.1:4002 - rid:2 - refused"`)
	})
}

func TestNamesTellMessagesApartUnlessTheyAreRandom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, h, j := newLog()
		for _, name := range []string{"nats-1", "nats-2", "nats-2", "nats-1"} {
			log.Warn("lost", "server", name)
		}
		log.With("to", "a").Warn("slow")
		log.With("to", "b").Warn("slow")
		j.want(t, "lost server=nats-1", "lost server=nats-2", "slow to=a", "slow to=b")
		h.Flush()
		j.want(t, "lost server=nats-2 repeats=1", "lost server=nats-1 repeats=1")

		for range 10 {
			log.Warn("missing", "name", "X"+rand.Text())
		}
		h.Flush()
		if lines := j.take(); len(lines) != 2 {
			t.Errorf("got %q", lines)
		}
	})
}

func TestEverNewMessagesTakeBoundedMemoryAndLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, h, j := newLog()
		kinds := func() int {
			h.mu.Lock()
			defer h.mu.Unlock()
			return len(h.kinds)
		}
		for n := range 10 * maxKinds {
			log.Warn("refused", "user", fmt.Sprint("user", n))
		}
		if lines := len(j.take()); lines != maxKinds+1 || kinds() != maxKinds+1 {
			t.Errorf("%d lines, of %d kinds", lines, kinds())
		}
		time.Sleep(2 * interval)
		j.want(t, "refused user=user999 repeats=899")
		if kinds() > 0 {
			t.Errorf("%d kinds are remembered", kinds())
		}
	})
}
