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
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// BenchmarkDoGet has pyarrow read 256 MiB from weir serve with its default settings, and from a
// pyarrow server that has mapped the same rows as a file.
func BenchmarkDoGet(b *testing.B) {
	if !haveClients() {
		testkit.Absent(b, "needs a Python with pyarrow; name it in WEIR_PYTHON")
	}
	dir := b.TempDir()
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, []string{}, os.Stderr
		return cmd
	}
	file := testkit.Must(os.Create(filepath.Join(dir, "in.arrow")))
	w := bufio.NewWriter(file)
	testkit.Check(b, errors.Join(writeArrow(w, 256*miB), w.Flush(), file.Close()))

	var at addresses
	weir := testkit.Must(binary())
	server := command(weir, words("serve --json --data data --listen 127.0.0.1:0 --flight 127.0.0.1:0 --http off")...)
	out := testkit.Must(server.StdoutPipe())
	testkit.Check(b, errors.Join(server.Start(), json.NewDecoder(out).Decode(&at)))
	defer func() { testkit.Check(b, errors.Join(server.Process.Signal(syscall.SIGTERM), server.Wait())) }()
	testkit.Check(b, command(weir, words("send x in.arrow --partitions 1 --json --url "+at.NATS)...).Run())

	var gateway, peer float64
	for b.Loop() {
		rates := testkit.Must(command(python, filepath.Join(testkit.Root(), "integration", "python", "doget_race.py"), at.Flight, "in.arrow").Output())
		testkit.Must(fmt.Sscan(string(rates), &gateway, &peer))
	}
	b.ReportMetric(gateway, "weir-MB/s")
	b.ReportMetric(peer, "pyarrow-MB/s")
	b.ReportMetric(gateway/peer, "ratio")
	b.ReportMetric(0, "ns/op")
}
