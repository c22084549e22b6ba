//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
)

// TestMain lets the test's own executable be the program, and so its workers too.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_STREAM") != "" {
		main()
		return
	}
	m.Run()
}

// direct computes a second's line from the events alone.
func direct(second int64) string {
	sums, events, sum := map[string]int64{}, 0, int64(0)
	for reader := range workers {
		for offset := max(0, second*1000-500); offset < (second+1)*1000; offset++ {
			if event, ok := eventAt(reader, offset); ok && event.Time/1000 == second {
				sums[event.Device] += event.Sum
				events, sum = events+1, sum+event.Sum
			}
		}
	}
	top := ""
	for device, total := range sums {
		if top == "" || total > sums[top] || total == sums[top] && device > top {
			top = device
		}
	}
	return fmt.Sprintf("%d,%d,%d,%d,%s", second, len(sums), events, sum, top)
}

type job struct {
	*testing.T
	url, dir string
	cmd      *exec.Cmd
	log      *testkit.Transcript
}

func (j *job) start(consumers int) {
	j.log = new(testkit.Transcript)
	j.cmd = exec.CommandContext(j.Context(), os.Args[0], "-url", j.url, "-state", j.dir, "-consumers", strconv.Itoa(consumers))
	j.cmd.Env, j.cmd.Stderr = append(os.Environ(), "RUN_STREAM=1", "TMPDIR="+j.dir), j.log
	testkit.Check(j, j.cmd.Start())
}

func (j *job) lines() []string {
	text, _ := os.ReadFile(filepath.Join(j.dir, "windows.csv")) // which at first is not there
	return strings.Fields(string(text))
}

func (j *job) await(what string, holds func() bool) {
	j.Helper()
	for start := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			j.Fatalf("%s never came; the log is:\n%s", what, j.log)
		}
	}
}

func (j *job) awaitMoreLines() {
	j.Helper()
	before := len(j.lines())
	j.await("further output", func() bool { return len(j.lines()) >= before+8 })
}

func (j *job) awaitLog(pattern string, times int) [][]string {
	j.Helper()
	find := func() [][]string { return regexp.MustCompile(pattern).FindAllStringSubmatch(j.log.String(), -1) }
	j.await(pattern, func() bool { return len(find()) >= times })
	return find()
}

func TestEveryWindowComesOnceThroughKillsAndARescale(t *testing.T) {
	testkit.Slow(t, "starts processes")
	for name, url := range map[string]string{"jetstream": "", "tcp": "tcp://?dir=" + t.TempDir()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := &job{T: t, url: url, dir: t.TempDir()}
			j.start(3)
			j.awaitMoreLines() // more than the idle reader has events for

			worker := testkit.Must(strconv.Atoi(j.awaitLog(`worker b is process (\d+)`, 1)[0][1]))
			testkit.Check(t, syscall.Kill(worker, syscall.SIGKILL))
			j.awaitLog(`has stopped, as worker b died`, 5) // all tasks of a and c
			j.awaitLog(`running from checkpoint [1-9]`, 1)
			j.awaitMoreLines()

			testkit.Check(t, j.cmd.Process.Kill())
			_ = j.cmd.Wait() // also for the workers, which have its stderr
			j.start(4)
			j.awaitLog(`running from checkpoint [1-9]\d*, with 4 consumers`, 1)
			j.awaitMoreLines()
			testkit.Check(t, j.cmd.Process.Signal(os.Interrupt))
			if err := j.cmd.Wait(); err != nil {
				t.Fatalf("%v: %s", err, j.log)
			}

			got := j.lines()
			want := make([]string, len(got))
			for second := range want {
				want[second] = direct(int64(second))
			}
			slices.Sort(got)
			slices.Sort(want)
			if !slices.Equal(got, want) {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}
