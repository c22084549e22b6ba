//go:build unix

package integration

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
)

// BenchmarkStoredPartitions times weir recv over all of 512 MiB, stored in one
// partition and in 256. Each read has a server that has just started, and so has
// nothing cached, with 256 MiB to stay within.
func BenchmarkStoredPartitions(b *testing.B) {
	dir, url := b.TempDir(), ""
	weir := func(args string) *exec.Cmd {
		cmd := exec.Command(testkit.Must(binary()), words(args)...)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, []string{"WEIR_URL=" + url}, os.Stderr
		return cmd
	}
	// served runs a command against a new server, and returns its time and the server's peak.
	served := func(args string) (seconds, maxrss float64) {
		server := weir("serve --json --data data --listen 127.0.0.1:0 --flight off --http off --max-memory 256MiB")
		var at addresses
		out := testkit.Must(server.StdoutPipe())
		testkit.Check(b, errors.Join(server.Start(), json.NewDecoder(out).Decode(&at)))
		url = at.NATS
		start := time.Now()
		err := weir(args).Run()
		seconds = time.Since(start).Seconds()
		testkit.Check(b, errors.Join(err, server.Process.Signal(syscall.SIGTERM), server.Wait()))
		return seconds, float64(server.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}

	file := testkit.Must(os.Create(filepath.Join(dir, "in.arrow")))
	w := bufio.NewWriter(file)
	testkit.Check(b, errors.Join(writeArrow(w, 512*miB), w.Flush(), file.Close()))
	widths := []int{1, 256}
	for _, n := range widths {
		served(fmt.Sprintf("send x%d in.arrow --by key --partitions %d --json", n, n))
	}
	times, peak := make([][]float64, 2), 0.0
	for b.Loop() {
		for i, n := range widths {
			seconds, maxrss := served(fmt.Sprint("recv x", n))
			times[i], peak = append(times[i], seconds), max(peak, maxrss)
		}
	}
	median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
	b.ReportMetric(median(times[0]), "1-s")
	b.ReportMetric(median(times[1]), "256-s")
	b.ReportMetric(median(times[1])/median(times[0]), "ratio")
	b.ReportMetric(peak, "server-maxrss")
	b.ReportMetric(0, "ns/op")
}
