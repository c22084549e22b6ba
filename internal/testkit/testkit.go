package testkit

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/memory"
)

// Absent skips a test whose outside need is not met. Where WEIR_TEST_ALL is
// set, as in CI, it fails the test instead.
func Absent(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("WEIR_TEST_ALL") != "" {
		tb.Fatal(reason)
	}
	tb.Skip(reason)
}

// Slow skips a test under -short. It is for one that builds a program, starts a
// process or a server, or waits on the real clock.
func Slow(tb testing.TB, reason string) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("not under -short, as it " + reason)
	}
}

// Root returns the top folder of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// SharedFiles returns the public test data that matches a pattern. That data
// lies in shared/data beside the repository.
func SharedFiles(tb testing.TB, pattern string) []string {
	tb.Helper()
	files, _ := filepath.Glob(filepath.Join(Root(), "..", "shared", "data", pattern))
	if len(files) == 0 {
		Absent(tb, "no ../shared/data/"+pattern)
	}
	return files
}

// Allocator returns an allocator that fails the test if memory outlasts it.
func Allocator(tb testing.TB) *memory.CheckedAllocator {
	tb.Helper()
	mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
	tb.Cleanup(func() { mem.AssertSize(tb, 0) })
	return mem
}

// Must returns v, and panics on an error. It is for set-up that is not under test.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Check fails the test on an error.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
