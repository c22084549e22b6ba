//go:build unix && !race

package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/internal/testkit"
)

// A situation is an exchange between real processes, and the diagnosis that it should get.
type situation struct {
	name string
	// start may return a process to kill or stop, once rows are moving.
	start  func(sh *shell, name string) (victim *process)
	signal syscall.Signal
	want   string
	says   string // in the finding's text
	long   bool   // only under -long
}

const (
	trickle = 100_000
	// patient keeps the dead from being given up while they are sampled.
	patient = "--peer-timeout 2m"
)

func slowReader(rate int) func(*shell, string) *process {
	return func(sh *shell, name string) *process {
		sh.liveExchange(name, "", fullSpeed, fullSpeed, fullSpeed, rate, fullSpeed)
		return nil
	}
}

func healthy(rate, readers int) func(*shell, string) *process {
	return func(sh *shell, name string) *process {
		sh.liveExchange(name, "", rate, readers, readers, readers, readers)
		return nil
	}
}

func victim(i int) func(*shell, string) *process {
	return func(sh *shell, name string) *process {
		return sh.liveExchange(name, patient, trickle, fullSpeed, fullSpeed, fullSpeed)[i]
	}
}

func TestTheDiagnosisOfRealProcessesIsRightAndSteady(t *testing.T) {
	if scale(0, 1) == 0 { // the samples of -long need a machine that is not overloaded
		t.Parallel()
	}
	sampleDiagnoses(t, []situation{
		{name: "healthy-50k", start: healthy(trickle, 50_000)},
		{name: "healthy-2m", start: healthy(4_000_000, 2_000_000), long: true},
		{name: "slow-50k", start: slowReader(50_000), want: "slow-reader[] [2]", says: "`weir recv slow-50k --live --partition 2`"},
		{name: "slow-200k", start: slowReader(200_000), want: "slow-reader[] [2]", long: true},
		{name: "slow-2m", start: slowReader(2_000_000), want: "slow-reader[] [2]", long: true},
		{name: "killed-producer", start: victim(0), signal: syscall.SIGKILL, want: "silent[0] []", says: "producer 0 has been silent for"},
		{name: "killed-reader", start: victim(3), signal: syscall.SIGKILL, want: "silent[] [2]", says: "and will be given up in", long: true},
		{name: "stopped-reader", start: victim(3), signal: syscall.SIGSTOP, want: "silent[] [2]"},
		{name: "killed-writer", signal: syscall.SIGKILL, want: "silent[0] []", says: "start `weir send killed-writer` again", start: func(sh *shell, name string) *process {
			return sh.producer(name, trickle, patient)
		}},
		{name: "three-readers", want: "missing-peer[] [2]", says: "run `weir recv three-readers --live --partition 2`", start: func(sh *shell, name string) *process {
			for _, p := range []int{0, 1, 3} {
				sh.reader(name, fullSpeed, fmt.Sprint("--live --partition ", p))
			}
			sh.producer(name, fullSpeed, "--live --partitions 4")
			return nil
		}},
		{name: "one-reader-of-all", start: func(sh *shell, name string) *process {
			sh.producer(name, trickle, fmt.Sprint("--live --partitions ", scale(8, 64)))
			sh.reader(name, fullSpeed, "--live")
			return nil
		}},
		{name: "no-reader", want: fmt.Sprint("missing-peer[] ", upTo(64)), says: "no reader of partitions 0-63 has appeared; run `weir recv no-reader --live`", start: func(sh *shell, name string) *process {
			sh.producer(name, trickle, "--live --partitions 64")
			return nil
		}},
		{name: "no-producer", want: "missing-peer[0] []", says: "run `weir send no-producer --live`", start: func(sh *shell, name string) *process {
			sh.reader(name, fullSpeed, "--live --partition 1")
			return nil
		}},
		{name: "not-stored", want: "missing-peer[0] []", says: "waits for it to exist", start: func(sh *shell, name string) *process {
			sh.reader(name, fullSpeed, "")
			return nil
		}},
		{name: "half-stored", want: "missing-peer[1] []", says: "`weir send half-stored --producer 1 --producers 2`", start: func(sh *shell, name string) *process {
			sh.ok("send", name, sensors, "--producers", "2", "--producer", "0")
			sh.reader(name, fullSpeed, "")
			return nil
		}},
	})
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

// sampleDiagnoses runs situations side by side, and looks at them in three ways: through a weir top
// that has been running all along, a new one each time, and the gateway. Each must come to be right.
// Under -long, when it does not share its machine with the whole suite, it must then stay so for 20 s.
func sampleDiagnoses(t *testing.T, situations []situation) {
	t.Helper()
	samples := scale(0, 20)
	situations = slices.DeleteFunc(situations, func(s situation) bool { return s.long && samples == 0 })
	sh := newShell(t)
	server := sh.serveData()
	victims := make([]*process, len(situations))
	for i, s := range situations {
		victims[i] = s.start(sh, s.name)
	}
	top := sh.start("top", "--json")
	gateway := func() (report monitor.Report) {
		_, body := sh.get(server.HTTP + "/status.json")
		testkit.Check(t, json.Unmarshal(body, &report))
		return report
	}
	latest := func() monitor.Report {
		reports := append([]monitor.Report{{}}, top.reports()...)
		return reports[len(reports)-1]
	}
	var seen []monitor.Report
	// settle waits until a condition holds of each situation, in each of some views.
	settle := func(what string, holds func(monitor.Report, situation) bool, views ...func() monitor.Report) {
		deadline := time.Now().Add(time.Minute)
		for _, view := range views {
			for ; ; time.Sleep(100 * time.Millisecond) {
				report := view()
				seen = append(seen, report)
				wrong := slices.IndexFunc(situations, func(s situation) bool { return !holds(report, s) })
				if wrong < 0 {
					break
				} else if x, _ := find(report, situations[wrong].name); time.Now().After(deadline) {
					t.Fatalf("%s never came true of %s: %+v", what, situations[wrong].name, x.Findings)
				}
			}
		}
	}

	settle("that the victims move rows", func(report monitor.Report, s situation) bool {
		x, _ := find(report, s.name)
		return s.signal == 0 || x.Rows > 0 && len(x.Findings) == 0
	}, gateway, latest)
	for i, s := range situations {
		if s.signal != 0 {
			testkit.Check(t, victims[i].Process.Signal(s.signal))
		}
	}
	died := time.Now()
	settle("that the dead are named", func(report monitor.Report, s situation) bool { return s.signal == 0 || isRight(report, s) }, gateway, latest)
	named := time.Since(died)
	if slices.ContainsFunc(situations, func(s situation) bool { return s.signal != 0 }) {
		t.Logf("the dead were named within %s", named.Round(100*time.Millisecond))
	}
	if samples > 0 && named > 5*time.Second {
		t.Errorf("naming the dead took %s", named)
	}
	settle("that every diagnosis is right", isRight, gateway, latest, func() monitor.Report { return sh.top("--once") })

	views, before := map[string][]monitor.Report{}, len(top.reports())
	for range samples {
		views["top --once"], views["gateway"] = append(views["top --once"], sh.top("--once")), append(views["gateway"], gateway())
	}
	top.until("printed enough", func() bool { return len(top.reports()) >= before+samples })
	views["top"] = top.reports()[before:][:samples]
	for _, s := range situations {
		if samples > 0 {
			wantSteady(t, s, views)
		}
	}
	for _, report := range slices.Concat(seen, top.reports(), views["top --once"], views["gateway"]) {
		for _, x := range report.Exchanges {
			if !slices.ContainsFunc(situations, func(s situation) bool { return s.name == x.Name() }) {
				t.Fatalf("%q is not one of the user's exchanges", x.Name())
			}
		}
	}
}

func isRight(report monitor.Report, s situation) bool {
	x, _ := find(report, s.name)
	return diagnosis(report, s.name) == s.want && strings.Contains(fmt.Sprint(x.Findings), s.says)
}

// wantSteady allows one wrong sample in 20, but no false alarm.
func wantSteady(t *testing.T, s situation, views map[string][]monitor.Report) {
	t.Helper()
	var counts []string
	for _, view := range []string{"top", "top --once", "gateway"} {
		var wrong []string
		for _, report := range views[view] {
			if x, _ := find(report, s.name); !isRight(report, s) {
				wrong = append(wrong, fmt.Sprint(diagnosis(report, s.name), x.Findings))
			}
		}
		n := len(views[view])
		if counts = append(counts, fmt.Sprintf("%s %d of %d", view, n-len(wrong), n)); len(wrong) > n/20 || len(wrong) > 0 && s.want == "" {
			t.Errorf("%s, by %s: want %q with %q, but got %q", s.name, view, s.want, s.says, wrong)
		}
	}
	t.Logf("%s was right by %s", s.name, strings.Join(counts, ", "))
}

func TestWhatEndedIsRememberedAfterItsProcessesHaveExited(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	server := sh.serveData()
	sh.get(server.HTTP + "/status.json") // which waits until the gateway listens
	for range 2 {
		reader := sh.reader("twice", fullSpeed, "--live")
		sh.ok("send", "twice", sensors, "--live", "--partitions", "4", "--by", "device")
		reader.exits(0)
	}
	sh.ok("send", "kept", sensors, "--partitions", "3", "--by", "device")
	sh.received("kept")
	broken := sh.reader("broken", fullSpeed, "--live")
	sh.write("unsorted.csv", "n\n2\n1\n")
	sh.run("send", "broken", "unsorted.csv", "--live", "--sorted-by", "n")
	broken.kill()

	var got []string
	for _, e := range sh.top("--ended --interval 500ms").Ended {
		if e.Name() == "broken" && e.Outcome == weir.Failed && strings.HasPrefix(e.Cause, "producer 0: unsorted.csv: ") {
			got = append(got, "broken")
		} else if e.Name() != "broken" && time.Since(e.Began) < time.Minute && e.Ended.After(e.Began) {
			got = append(got, fmt.Sprintf("%s %s %s %d", e.Name(), e.Role, e.Outcome, e.Rows))
		}
	}
	if want := []string{"broken", "kept source finished 96", "kept sink finished 96", "twice  finished 96", "twice  finished 96"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if table := sh.ok(words("top --ended --interval 500ms")...); !strings.Contains(table, "unsorted.csv") || strings.Contains(table, "definition") {
		t.Errorf("top --ended printed %s", table)
	}
}

func TestTheRowsOfAStoredExchangeThatIsReadOnlyGrow(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	const rows = 200_000
	sh.writeOrders(rows)
	sh.ok(words("send orders in.arrows --by device --partitions 16")...)
	top := sh.start(words("top --json --interval 500ms")...)
	sh.reader("orders", 16*rows/2, "").exits(0) // in 2 s
	var seen []int64
	for _, report := range top.reports() {
		if x, ok := find(report, "orders"); ok {
			seen = append(seen, x.Rows)
		}
	}
	if !slices.IsSorted(seen) || len(seen) == 0 || seen[len(seen)-1] <= rows/8 || seen[len(seen)-1] > rows {
		t.Errorf("top showed %d rows, of %d", seen, rows)
	}
}

func TestTopSaysWhenAChannelTypeCannotBeSurveyed(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.fails(1, words("top --once --url tcp://"), "the channel type tcp cannot be surveyed")
	redis := testkit.Redis(t)
	server := sh.serve("--url", redis)
	sh.fails(1, words("top --once --interval 500ms --url "+redis), "the channel type redis cannot be surveyed")
	if _, body := sh.get(server.HTTP + "/status.json"); !strings.Contains(string(body), `"alone":true`) {
		t.Errorf("the page is given %s", body)
	}
}
