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

// BenchmarkBackup reports the speed of weir backup over that of weir recv --out, and of
// weir restore over that of weir send, for an exchange hashed into 16 partitions.
// Each ratio is the median of rounds that run all four commands. Unlike recv, backup
// waits for the disk. The peaks of memory should not grow with the size.
func BenchmarkBackup(b *testing.B) {
	for _, size := range []int{256, 1024} {
		b.Run(fmt.Sprint(size, "MiB"), func(b *testing.B) { benchmarkBackup(b, size*miB) })
	}
}

func benchmarkBackup(b *testing.B, size int) {
	b.Helper()
	dir := b.TempDir()
	var at addresses
	weir := func(args string) *exec.Cmd {
		cmd := exec.Command(testkit.Must(binary()), words(args)...)
		cmd.Dir, cmd.Env = dir, []string{"WEIR_URL=" + at.NATS}
		return cmd
	}
	peaks := map[string]float64{}
	seconds := func(args string) float64 {
		syscall.Sync() // so that no command pays for the writes of the one before
		cmd, start := weir(args), time.Now()
		if out, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("weir %s: %v: %s", args, err, out)
		}
		name := cmd.Args[1]
		peaks[name] = max(peaks[name], float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss))
		return time.Since(start).Seconds()
	}

	file := testkit.Must(os.Create(filepath.Join(dir, "in.arrow")))
	w := bufio.NewWriter(file)
	testkit.Check(b, errors.Join(writeArrow(w, size), w.Flush(), file.Close()))
	server := weir("serve --json --data data --listen 127.0.0.1:0 --flight off --http off")
	out := testkit.Must(server.StdoutPipe())
	testkit.Check(b, errors.Join(server.Start(), json.NewDecoder(out).Decode(&at)))
	defer func() { testkit.Check(b, errors.Join(server.Process.Signal(syscall.SIGTERM), server.Wait())) }()

	var saving, restoring []float64
	for b.Loop() {
		send := seconds("send x in.arrow --by key --partitions 16")
		recv := seconds("recv x --out out.arrows")
		testkit.Check(b, os.Remove(filepath.Join(dir, "out.arrows")))
		saving = append(saving, recv/seconds("backup copy"))
		seconds("rm x")
		restoring = append(restoring, send/seconds("restore copy"))
		seconds("rm x")
		testkit.Check(b, os.RemoveAll(filepath.Join(dir, "copy")))
	}
	median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
	b.ReportMetric(median(saving), "backup/recv")
	b.ReportMetric(median(restoring), "restore/send")
	b.ReportMetric(peaks["backup"], "backup-maxrss")
	b.ReportMetric(peaks["restore"], "restore-maxrss")
	b.ReportMetric(0, "ns/op")
}
