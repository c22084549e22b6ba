//go:build long && unix && !race

package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// These use all the processor that they can get, so each has the machine to itself.
func TestTheDiagnosisAtFullSpeed(t *testing.T) {
	for _, s := range []situation{
		{name: "healthy", start: healthy(fullSpeed, fullSpeed)},
		{name: "slow-10m", start: slowReader(10_000_000), want: "slow-reader[] [2]"},
	} {
		t.Run(s.name, func(t *testing.T) { sampleDiagnoses(t, []situation{s}) })
	}
}

func TestThePagesDiagnosisIsSteady(t *testing.T) {
	sh, server, b := servePage(t)
	slowReader(50_000)(sh, "slow")
	healthy(trickle, 50_000)(sh, "healthy")
	dead := victim(3)(sh, "dead")
	b.open(server.page() + "#exchange=dead")
	b.await(`/ [1-9]\S* rows moved/.test($("#facts").innerText) && $("#findings").innerText.includes("Nothing")`)
	dead.kill()
	died := time.Now()
	b.shows("#findings", "The reader of partition 2 has been silent")
	if t.Logf("the page named the dead within %s", time.Since(died).Round(100*time.Millisecond)); time.Since(died) > 5*time.Second {
		t.Error("that is too late")
	}
	const diagnoses, want = `[...$("#running tbody").rows].map((row) => row.cells[0].innerText + ": " + row.cells[1].innerText)`, "dead: silent,slow: slow reader,healthy: healthy"
	b.await(fmt.Sprintf("%s == %q", diagnoses, want))
	var wrong []string
	for range 20 {
		b.awaitUpdate()
		if got := b.eval(diagnoses); got != want {
			wrong = append(wrong, got)
		}
	}
	if t.Logf("it was right in %d of 20", 20-len(wrong)); len(wrong) > 1 || len(wrong) > 0 && !strings.HasSuffix(wrong[0], "healthy: healthy") {
		t.Errorf("it said %q", wrong)
	}
}
