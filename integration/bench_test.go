//go:build !race

package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/weir/weir/internal/bench"
	"github.com/weir/weir/internal/testkit"
)

// Every arm checks the rows that it moved. How fast it was is not judged here.
func TestEveryBenchmarkRuns(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	var results []bench.Result
	testkit.Check(t, json.Unmarshal([]byte(sh.ok(words("bench --all --json --rounds 1 --round-time 2ms")...)), &results))
	for i, c := range bench.Cases {
		if r := results[i]; r.Case != c.Name || r.Weir <= 0 || !c.Extra && (r.Peer <= 0 || r.Ratio <= 0) {
			t.Errorf("%s gave %+v", c.Name, r)
		}
	}
	if table := sh.ok(words("bench --case merge --rounds 1 --round-time 2ms --profile new")...); !strings.Contains(table, "merge  M rows/s") || len(sh.list("new")) != 1 {
		t.Errorf("it printed %s, and wrote %v", table, sh.list("new"))
	}
	sh.fails(2, words("bench --case warp"), "nats-4k")
}
