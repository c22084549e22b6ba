package testkit

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// The older versions of nats-server that are tested. .ci/run builds those that it finds here.
const (
	NATS29  = "v2.9.25"
	NATS210 = "v2.10.27"
	NATS211 = "v2.11.17"
)

func natsDir(version string) string {
	return filepath.Join(Must(os.UserCacheDir()), "weir-ci", "nats-server-"+version)
}

// OlderNATS returns the program of a version that has been built before, and else skips the test.
func OlderNATS(tb testing.TB, version string) string {
	tb.Helper()
	Slow(tb, "starts nats-server")
	program, err := exec.LookPath(filepath.Join(natsDir(version), "nats-server"))
	if err != nil {
		Absent(tb, "needs nats-server "+version+", which .ci/run builds, and so does the flag -nats")
	}
	return program
}

var building sync.Mutex

// BuildNATS returns the program of a version, which it builds once from the module proxy.
func BuildNATS(tb testing.TB, version string) string {
	tb.Helper()
	Slow(tb, "builds nats-server")
	building.Lock()
	defer building.Unlock()
	if built, _ := os.ReadDir(natsDir(version)); len(built) == 0 {
		install := exec.Command("go", "install", "github.com/nats-io/nats-server/v2@"+version)
		install.Env = append(os.Environ(), "GOBIN="+natsDir(version))
		if out, err := install.CombinedOutput(); err != nil {
			tb.Fatalf("%v: %s", err, out)
		}
	}
	return OlderNATS(tb, version)
}

// StartNATS runs a nats-server with JetStream on a free loopback port, until the test ends.
func StartNATS(tb testing.TB, program string) (url string) {
	tb.Helper()
	dir := tb.TempDir()
	server := exec.Command(program, "--jetstream", "--store_dir", dir, "--addr", "127.0.0.1", "--port", "-1", "--ports_file_dir", dir)
	Check(tb, server.Start())
	tb.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(5 * time.Millisecond) {
		var ports struct{ Nats []string }
		text, _ := os.ReadFile(strings.Join(Must(filepath.Glob(filepath.Join(dir, "*.ports"))), ""))
		if json.Unmarshal(text, &ports) == nil {
			return ports.Nats[0]
		}
	}
	tb.Fatal("nats-server did not start")
	return ""
}
