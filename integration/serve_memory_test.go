//go:build unix && !race

package integration

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func TestServeHonoursGOMEMLIMITUnlessItsFlagIsGiven(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "200MiB")
	for flags, want := range map[string]float64{"": 200 * miB, "--max-memory 100MiB": 100 * miB} {
		sh := newShell(t)
		_, metrics := sh.get(sh.serveData(words(flags)...).HTTP + "/metrics")
		limit := regexp.MustCompile(`(?m)^go_gc_gomemlimit_bytes (.*)$`).FindSubmatch(metrics)
		if limit == nil || testkit.Must(strconv.ParseFloat(string(limit[1]), 64)) != want {
			t.Errorf("with %q the limit is %q, want %g", flags, limit, want)
		}
	}
}
