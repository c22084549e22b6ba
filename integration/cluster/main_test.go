package cluster

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/weir/weir/internal/cli" // so that the test cache sees a change to the command
	"github.com/weir/weir/internal/testkit"
)

var (
	long        = flag.Bool("long", false, "inject every fault at every server, under more load, and require recovery from a killed one within 20 s")
	seed        = flag.Uint64("seed", 1, "chooses the victims of faults, junk, and the soak's queries")
	natsVersion = flag.String("nats", "", "use this `version` of nats-server, such as "+testkit.NATS210)
	soak        = flag.Duration("soak", 4*time.Second, "how long the soak runs queries")
)

// patience bounds every wait. It is far above what any needs, even on a busy machine.
const patience = 3 * time.Minute

// scale picks a test's size.
func scale[T any](quick, full T) T {
	if *long {
		return full
	}
	return quick
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(*seed, 0)) }

func TestMain(m *testing.M) {
	if text := os.Getenv(taskVariable); text != "" {
		os.Exit(play(text))
	}
	// These tests mostly wait, so more of them than cores run at once.
	// Not so with the race detector, under which the tasks and proxies need the cores.
	if built, ok := debug.ReadBuildInfo(); ok && !slices.Contains(built.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		_ = flag.Set("test.parallel", "5")
	}
	code := m.Run()
	_ = os.RemoveAll(programDir)
	os.Exit(code)
}

var programDir string

var build = sync.OnceValue(func() (err error) {
	if programDir, err = os.MkdirTemp("", "weir-test-"); err != nil {
		return err
	}
	if out, err := exec.Command("go", "build", "-ldflags=-s", "-o", programDir, "../../cmd/weir", "github.com/nats-io/nats-server/v2").CombinedOutput(); err != nil {
		return errors.Join(err, errors.New(string(out)))
	}
	return nil
})

// program returns the path of weir or nats-server.
func program(t *testing.T, name string) string {
	t.Helper()
	testkit.Slow(t, "starts servers and processes")
	if name == "nats-server" && *natsVersion != "" {
		return testkit.BuildNATS(t, *natsVersion)
	}
	testkit.Check(t, build())
	return filepath.Join(programDir, name)
}

// eventually waits for check to return nil.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	testkit.Check(t, poll(check))
}

func poll(check func() error) error { return pollUntil(time.Now().Add(patience), check) }

func pollUntil(deadline time.Time, check func() error) error {
	for ; ; time.Sleep(50 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func file(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testkit.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func wantTexts(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%q does not say %q", got, text)
		}
	}
}

// wantEqual is for [eventually].
func wantEqual[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}
