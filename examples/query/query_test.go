package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestMain lets the test's own executable be the program, and so its workers too.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_QUERY") != "" {
		main()
		return
	}
	m.Run()
}

// direct answers the query in one loop, with no exchange.
func direct(limit int) []string {
	sums, counts := map[string]int64{}, map[string]int64{}
	for time := history.from; time < history.to; time++ {
		r := readingAt(time)
		sums[r.device] += r.value
		counts[r.device]++
	}
	lines := []string{"time,device,value,mean"}
	for time := live.from; len(lines) <= limit; time++ {
		r := readingAt(time)
		if mean := float64(sums[r.device]) / float64(counts[r.device]); float64(r.value) > 1.9*mean {
			lines = append(lines, fmt.Sprintf("%d,%s,%d,%v", r.time, r.device, r.value, mean))
		}
	}
	return lines
}

func TestTheAnswerIsThatOfADirectComputation(t *testing.T) {
	const limit = 10_000 // enough for every device, and for many blocks from each worker
	want := direct(limit)
	for name, url := range map[string]string{"jetstream": "", "tcp": "tcp://?dir=" + filepath.ToSlash(t.TempDir())} {
		t.Run(name, func(t *testing.T) {
			var messages strings.Builder
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-url", url, "-limit", fmt.Sprint(limit))
			cmd.Env, cmd.Stderr = append(os.Environ(), "RUN_QUERY=1"), &messages
			out, err := cmd.Output()
			if err != nil {
				t.Fatalf("%v: %s", err, &messages)
			}
			got := strings.Fields(string(out))
			if len(got) != len(want) {
				t.Fatalf("%d lines, want %d", len(got), len(want))
			}
			for i := range want {
				if got[i] != want[i] {
					t.Fatalf("line %d is %s, want %s", i, got[i], want[i])
				}
			}
			if stopped := strings.Count(messages.String(), "rows of live"); stopped != len(workers) {
				t.Errorf("%d endless scans ended by themselves: %s", stopped, &messages)
			}
		})
	}
}
