//go:build unix

package integration

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
)

// BenchmarkFiles splits 3 million rows like TPC-H's lineitem with weir shuffle, DuckDB and Polars in
// turn. It reports their median times, Weir's speed as a ratio of each, and the size of its output
// as a ratio of the smaller of theirs.
func BenchmarkFiles(b *testing.B) {
	if !haveClients() {
		testkit.Absent(b, "needs a Python with Polars and DuckDB; name it in WEIR_PYTHON")
	}
	const rows = "3000000"
	dir := b.TempDir()
	out := filepath.Join(dir, "out")
	run := func(b *testing.B, program string, args ...string) (stdout string, state *os.ProcessState, seconds float64) {
		b.Helper()
		testkit.Check(b, os.RemoveAll(out))
		syscall.Sync() // or else each would wait for the files of the one before
		cmd, start := exec.Command(program, args...), time.Now()
		cmd.Dir = dir
		printed, err := cmd.Output()
		testkit.Check(b, err)
		return strings.TrimSpace(string(printed)), cmd.ProcessState, time.Since(start).Seconds()
	}
	script := filepath.Join(testkit.Root(), "integration", "python", "files_peers.py")
	run(b, python, script, "make", rows)

	for _, job := range []struct{ from, to, partitions, peers string }{
		{"csv", "parquet", "16", "duckdb polars"},
		{"parquet", "parquet", "16", "duckdb polars"},
		{"parquet", "parquet", "256", "duckdb polars"},
		{"arrow", "arrow", "16", "polars"},
	} {
		b.Run(fmt.Sprintf("%s-to-%s-%s", job.from, job.to, job.partitions), func(b *testing.B) {
			input, weir, times := "lineitem."+job.from, testkit.Must(binary()), map[string][]float64{}
			var size, peak float64
			var sizes []float64
			for b.Loop() {
				report, state, seconds := run(b, weir, "shuffle", input, "--by", "orderkey", "--partitions", job.partitions, "--format", job.to, "--out", out, "--json")
				if !strings.Contains(report, `"rows": `+rows) {
					b.Fatalf("it reported %.200s", report)
				}
				times["weir"], size = append(times["weir"], seconds), sizeOfFolder(b, out)
				peak = max(peak, float64(state.SysUsage().(*syscall.Rusage).Maxrss))
				for _, peer := range words(job.peers) {
					printed, _, _ := run(b, python, script, peer, input, job.to, job.partitions, out)
					times[peer], sizes = append(times[peer], testkit.Must(strconv.ParseFloat(printed, 64))), append(sizes, sizeOfFolder(b, out))
				}
			}
			median := func(name string) float64 { return slices.Sorted(slices.Values(times[name]))[len(times[name])/2] }
			for _, peer := range words(job.peers) {
				b.ReportMetric(median(peer), peer+"-s")
				b.ReportMetric(median(peer)/median("weir"), "of-"+peer)
			}
			b.ReportMetric(median("weir"), "weir-s")
			b.ReportMetric(size/slices.Min(sizes), "size-ratio")
			b.ReportMetric(peak, "maxrss")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func sizeOfFolder(b *testing.B, dir string) (size float64) {
	b.Helper()
	testkit.Check(b, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			size += float64(testkit.Must(entry.Info()).Size())
		}
		return err
	}))
	return size
}
