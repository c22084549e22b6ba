package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/weir/weir/internal/testkit"
	_ "github.com/weir/weir/plugins/redis" // so that the test cache sees a change to the plugin
)

// Main runs a package's tests, fails if they leave a goroutine behind, and removes
// the programs that they built.
func Main(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(programs.dir)
		os.Exit(code)
	}))
}

var programs struct {
	sync.Mutex
	dir   string           // empty until the first is built
	built map[string]error // how each build went, so that none is repeated
}

// Build returns the path of one of the programs in cmd, which it builds on first use.
// They all go into one folder.
func Build(name string) (path string, err error) {
	programs.Lock()
	defer programs.Unlock()
	if programs.dir == "" {
		if programs.dir, err = os.MkdirTemp("", "weir-test-"); err != nil {
			return "", err
		}
		programs.built = map[string]error{}
	}
	if _, tried := programs.built[name]; !tried {
		build := exec.Command("go", "build", "-ldflags=-s", "-o", programs.dir, "./cmd/"+name) // it links sooner without symbols
		build.Dir = testkit.Root()
		programs.built[name] = nil
		if out, err := build.CombinedOutput(); err != nil {
			programs.built[name] = fmt.Errorf("building %s: %w: %s", name, err, out)
		}
	}
	if err := programs.built[name]; err != nil {
		return "", err
	}
	return exec.LookPath(filepath.Join(programs.dir, name))
}

// PluginDir returns a folder with weir-channel-redis in it.
func PluginDir(tb testing.TB) string {
	tb.Helper()
	testkit.Slow(tb, "builds a plugin")
	path, err := Build("weir-channel-redis")
	testkit.Check(tb, err)
	return filepath.Dir(path)
}
