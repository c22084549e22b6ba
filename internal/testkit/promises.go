package testkit

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Kept compares what the code offers, one thing a line, with a file in api/. A line that is
// gone breaks users. A new one has to be recorded, which WEIR_RECORD=1 does; that never removes one.
func Kept(tb testing.TB, name string, offered []string) {
	tb.Helper()
	path := filepath.Join(Root(), "api", name)
	recorded := strings.FieldsFunc(string(Must(os.ReadFile(path))), func(r rune) bool { return r == '\n' })
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(recorded, offered))))
	record := os.Getenv("WEIR_RECORD") != ""
	for _, line := range all {
		if !slices.Contains(offered, line) {
			tb.Errorf("an incompatible change: this was released, and is gone:\n%s", line)
		} else if !record && !slices.Contains(recorded, line) {
			tb.Errorf("this is new; if it is to stay for good, run the test with WEIR_RECORD=1:\n%s", line)
		}
	}
	if record {
		Check(tb, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o666))
	}
}
