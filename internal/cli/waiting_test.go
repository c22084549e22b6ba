package cli

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/testkit"
)

func TestACommandSaysOnceThatItWaitsAndOnlyIfItIsStuck(t *testing.T) {
	const said = "weir: waiting for the store\n"
	for name, c := range map[string]struct {
		lasts time.Duration
		look  func() (int64, bool)
		want  string
	}{
		"stuck":                 {time.Minute, func() (int64, bool) { return 7, true }, said},
		"stuck for a moment":    {patience - time.Millisecond, func() (int64, bool) { return 0, true }, ""},
		"moving":                {time.Minute, func() (int64, bool) { return time.Now().Unix(), true }, ""},
		"held up by its output": {time.Minute, func() (int64, bool) { return 7, false }, ""},
	} {
		stderr := testkit.Must(os.Create(filepath.Join(t.TempDir(), "stderr")))
		synctest.Test(t, func(*testing.T) {
			defer Streams{Err: stderr}.sayIfStuck(theStore, c.look)()
			time.Sleep(c.lasts)
		})
		testkit.Check(t, stderr.Close())
		if got := string(testkit.Must(os.ReadFile(stderr.Name()))); got != c.want {
			t.Errorf("%s: it says %q", name, got)
		}
	}
}
