package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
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

func directRanking() []string {
	type row struct {
		site        string
		value, time int64
	}
	sites := map[string]string{}
	for n := range devices {
		device, site := deviceAt(n)
		sites[device] = site
	}
	var rows []row
	for time := range int64(splits * splitRows) {
		r := alarmAt(time)
		rows = append(rows, row{sites[r.device], r.value, r.time})
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(b.site, a.site), cmp.Compare(b.value, a.value), cmp.Compare(a.time, b.time))
	})
	lines := []string{"site,value,time"}
	for _, r := range rows {
		lines = append(lines, fmt.Sprintf("%s,%d,%d", r.site, r.value, r.time))
	}
	return lines
}

// overBoth runs a query over JetStream and TCP, wants its answer, and shows check its messages.
func overBoth(t *testing.T, query string, want []string, check func(messages string) error) {
	t.Helper()
	testkit.Slow(t, "starts processes")
	for name, url := range map[string]string{"jetstream": "", "tcp": "tcp://?dir=" + filepath.ToSlash(t.TempDir())} {
		t.Run(name, func(t *testing.T) {
			var messages strings.Builder
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-url", url, "-query", query, "-limit", fmt.Sprint(len(want)-1))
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
			if err := check(messages.String()); err != nil {
				t.Errorf("%v: %s", err, &messages)
			}
		})
	}
}

func TestTheAnswerIsThatOfADirectComputation(t *testing.T) {
	const limit = 10_000 // enough for every device, and for many blocks from each worker
	overBoth(t, "outliers", direct(limit), func(messages string) error {
		if stopped := strings.Count(messages, "rows of live"); stopped != len(workers) {
			return fmt.Errorf("%d endless scans ended by themselves", stopped)
		}
		return nil
	})
}

func TestTheRankingIsExactAndItsJoinIsEven(t *testing.T) {
	overBoth(t, "ranking", directRanking(), func(messages string) error {
		var joined []int
		for _, match := range regexp.MustCompile(`joined (\d+) rows`).FindAllStringSubmatch(messages, -1) {
			joined = append(joined, testkit.Must(strconv.Atoi(match[1])))
		}
		if mean := float64(splits*splitRows) / float64(len(workers)); len(joined) != len(workers) || float64(slices.Max(joined)) > 1.2*mean {
			return fmt.Errorf("the workers joined %v rows", joined)
		}
		return nil
	})
}
