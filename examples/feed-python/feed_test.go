//go:build unix && !race

package feed_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/broker"
	_ "github.com/weir/weir/internal/cli" // so that the test cache sees a change to the server
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
)

var (
	length = flag.Duration("for", 6*time.Second, "how long processes are killed; from 5m on, the server must also level off")
	seed   = flag.Uint64("seed", 1, "the seed of the kills")
	python = cmp.Or(os.Getenv("WEIR_PYTHON"), "python3")
)

// A member is a process of the feed, which is started again each time that it is killed.
type member struct {
	t      *testing.T
	dir    string
	args   []string
	cmd    *exec.Cmd
	ended  chan struct{}
	stderr testkit.Transcript
}

func (m *member) start() {
	cmd, ended := exec.CommandContext(m.t.Context(), m.args[0], m.args[1:]...), make(chan struct{})
	cmd.Dir, cmd.Stderr, cmd.Env = m.dir, &m.stderr, append(os.Environ(), "no_proxy=127.0.0.1")
	testkit.Check(m.t, cmd.Start())
	m.cmd, m.ended = cmd, ended
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
}

func (m *member) kill() {
	_ = m.cmd.Process.Kill() // a producer may have finished
	if <-m.ended; m.cmd.ProcessState.ExitCode() > 0 {
		said := m.stderr.String()
		m.t.Fatalf("%q failed by itself: %s", m.args, said[max(0, len(said)-2000):])
	}
}

type feed struct {
	*testing.T
	dir, url           string
	server             *member
	producers, workers []*member
	node               *broker.Node
}

func (f *feed) spawn(args ...string) *member {
	m := &member{t: f.T, dir: f.dir, args: args}
	m.start()
	f.Cleanup(m.kill)
	return m
}

func (f *feed) members() []*member { return slices.Concat(f.producers, f.workers) }

// until waits for a state of the exchange.
func (f *feed) until(what string, holds func(broker.Info) bool) {
	f.Helper()
	var info broker.Info
	var err error
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if info, err = f.node.Lookup(f.Context(), "feed"); err == nil && holds(info) {
			return
		}
	}
	for _, m := range f.members() {
		f.Logf("%q said: %s", m.args, m.stderr.String())
	}
	f.Fatalf("never %s: %+v, %v", what, info, err)
}

func startFeed(t *testing.T, readings int) *feed {
	t.Helper()
	address, flight := "127.0.0.1:"+testkit.UnusedPort(t), "127.0.0.1:"+testkit.UnusedPort(t)
	f := &feed{T: t, dir: t.TempDir(), url: "nats://" + address}
	f.server = f.spawn(testkit.Must(rig.Build("weir")), "serve", "--data", "data", "--listen", address, "--flight", flight, "--http", "off")
	script := func(name string, i int) []string {
		return []string{python, testkit.Must(filepath.Abs(name)), strconv.Itoa(i), "--gateway", "grpc://" + flight}
	}
	for i := range 3 {
		f.producers = append(f.producers, f.spawn(append(script("producer.py", i), "--readings", strconv.Itoa(readings))...))
	}
	for i := range 4 {
		f.workers = append(f.workers, f.spawn(script("worker.py", i)...))
	}
	for deadline := time.Now().Add(time.Minute); f.node == nil; time.Sleep(100 * time.Millisecond) {
		var err error
		if f.node, err = broker.Open(t.Context(), broker.Config{URL: f.url}); err != nil && time.Now().After(deadline) {
			t.Fatalf("%v: %s", err, f.server.stderr.String())
		}
	}
	t.Cleanup(func() { testkit.Check(t, f.node.Close()) })
	return f
}

func TestTheTotalsAreExactWhoeverIsKilled(t *testing.T) {
	testkit.Slow(t, "runs Python")
	if exec.Command(python, "-c", "import duckdb, pyarrow.flight").Run() != nil {
		testkit.Absent(t, "needs a Python with pyarrow's Flight and DuckDB; name it in WEIR_PYTHON")
	}
	// A producer sends up to 5,000 a second, so it has some left when the kills end.
	readings := 5000 * int((*length + 2*time.Second).Seconds())
	f, rng := startFeed(t, readings), rand.New(rand.NewPCG(*seed, 0))
	f.until("began", func(info broker.Info) bool { return len(info.Readers) == 4 })

	// A server that keeps starting anew could not show growth, so in a long run it is spared after a while.
	levels, kills := *length >= 5*time.Minute, map[string]int{}
	var samples []sample
	for start, round := time.Now(), 0; time.Since(start) < *length || round < 3; round++ {
		kind, victim := "producer", f.producers[rng.IntN(3)]
		if round%3 == 1 {
			kind, victim = "worker", f.workers[rng.IntN(4)]
		} else if round%9 == 2 && (!levels || time.Since(start) < *length*3/10) {
			kind, victim = "server", f.server
		}
		time.Sleep(time.Duration(rng.Int64N(int64(min(*length/6, 4*time.Second)))))
		victim.kill()
		victim.start()
		if kills[kind]++; levels && time.Since(start) > *length*4/10 {
			samples = append(samples, f.sample())
		}
	}
	t.Log("killed", kills)

	f.until("caught up", func(info broker.Info) bool {
		return !slices.ContainsFunc(info.Commits, func(c broker.Commit) bool { return c.Position != strconv.Itoa(readings) }) &&
			!slices.ContainsFunc(info.Readers, func(r broker.NamedReader) bool { return r.Lag+r.Missed > 0 })
	})
	for _, m := range f.members() {
		m.kill()
	}
	compare := exec.CommandContext(t.Context(), python, "-B", "-c", comparison, f.dir, strconv.Itoa(readings))
	if out, err := compare.CombinedOutput(); err != nil || strings.TrimSpace(string(out)) != strconv.Itoa(3*readings) {
		t.Errorf("%v: %s", err, out)
	}
	if levels {
		wantLevel(t, samples)
	}
}

// comparison prints the workers' number of readings, if their totals are those of one process.
const comparison = `
import sys, duckdb, pyarrow as pa, producer
rows = pa.Table.from_batches(producer.readings(i, 0, int(sys.argv[2])) for i in range(3))
want = duckdb.sql("SELECT device, count(*), sum(value) FROM rows GROUP BY device").fetchall()
got = [row for p in range(4) for row in duckdb.connect(f"{sys.argv[1]}/totals-{p}.duckdb").sql("FROM totals").fetchall()]
assert sorted(got) == sorted(want), set(got) ^ set(want)
print(sum(readings for _, readings, _ in got))`

// A sample is what the server holds, by the name of each figure.
type sample map[string]int64

func (f *feed) sample() sample {
	s := sample{}
	_ = filepath.WalkDir(filepath.Join(f.dir, "data"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil { // the server may just have removed it
				s["bytes on disk"] += info.Size()
			}
		}
		return nil
	})
	resident := testkit.Must(exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(f.server.cmd.Process.Pid)).Output())
	s["KiB of memory"] = testkit.Must(strconv.ParseInt(strings.TrimSpace(string(resident)), 10, 64))

	conn := testkit.Must(nats.Connect(f.url))
	defer conn.Close()
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	streams := testkit.Must(jetstream.New(conn)).ListStreams(ctx)
	for info := range streams.Info() {
		s["streams and consumers"] += 1 + int64(info.State.Consumers)
		s["subjects"] += int64(info.State.NumSubjects)
		s["messages"] += int64(info.State.Msgs)
	}
	testkit.Check(f, streams.Err())
	return s
}

// wantLevel compares the means of the first and the last third. Anything that grew with
// the commits would be 1.8 times as much.
func wantLevel(t *testing.T, samples []sample) {
	t.Helper()
	third := len(samples) / 3
	for figure := range samples[0] {
		var early, late int64
		for i := range third {
			early, late = early+samples[i][figure], late+samples[len(samples)-1-i][figure]
		}
		report := fmt.Sprintf("%s: %d, and then %d", figure, early/int64(third), late/int64(third))
		if t.Log(report); late > early*5/4 {
			t.Error("it has grown")
		}
	}
}
