//go:build unix && !race

package integration

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
)

// onStores runs a test with NATS, and with Redis through its plugin.
func onStores(t *testing.T, test func(*shell)) {
	t.Helper()
	for name, start := range map[string]func(*shell){
		"nats":  func(sh *shell) { sh.serveData() },
		"redis": func(sh *shell) { sh.url = testkit.Redis(sh) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := newShell(t)
			start(sh)
			test(sh)
		})
	}
}

func TestNamedReadersOfTheCommandGoOnWhereTheyStopped(t *testing.T) {
	t.Parallel()
	onStores(t, func(sh *shell) {
		sh.write("a.csv", numbersCSV(0, 100))
		sh.write("b.csv", numbersCSV(100, 150))
		sh.ok(words("send feed a.csv --continuous --by n --retain 1h")...)
		some := sh.received(words("feed --reader r --limit 37")...)
		sh.wantNumbers(append(some, sh.received(words("feed --reader r")...)...), 0, 100)
		sh.ok(words("send feed b.csv --continuous --by n")...)
		if info := sh.ok("info", "feed"); !strings.Contains(info, "50 rows") || !strings.Contains(info, "retains 1h") {
			sh.Errorf("info says %s", info)
		}
		sh.ok(words("recv feed --reader r --out new.arrow")...)
		sh.wantNumbers(readArrow(sh, testkit.Must(os.ReadFile(sh.path("new.arrow")))), 100, 150)
		sh.wantNumbers(sh.received("feed"), 0, 150)

		// A follower saves as it goes, and an interrupt is its normal end. So it is for a producer's last rows.
		follower := sh.start(words("recv feed --reader r --follow --columns n --format csv")...)
		producer := sh.start(words("send feed --continuous --by n --commit-every 1h")...)
		producer.feed(numbersCSV(150, 151))
		producer.until("began", func() bool { return sh.isRunning("feed") })
		shutOut := producer
		producer = sh.start(words("send feed --continuous --by n --commit-every 10ms")...)
		producer.feed(numbersCSV(150, 152))
		follower.says("150")
		follower.says("151")
		follower.until("saved", func() bool { return strings.Contains(sh.ok("info", "feed"), " 0 rows") })
		testkit.Check(sh, cmp.Or(follower.Process.Signal(os.Interrupt), shutOut.stdin.Close()))
		follower.exits(0)
		shutOut.exits(1, "shut this one out", "--producer")
		if got := strings.Fields(follower.stdout.String()); len(got) != 3 || got[0] != "n" {
			sh.Errorf("the follower wrote %q", got)
		}
		sh.wantNumbers(sh.received(words("feed --reader r")...), 0, 0)

		sh.ok(words("rm feed --reader r")...)
		sh.fails(1, words("rm feed --reader r"), "no reader")
		sh.wantNumbers(sh.received(words("feed --reader r")...), 0, 152)
	})
}

func (sh *shell) isRunning(name string) bool {
	node := testkit.Must(broker.Open(sh.Context(), broker.Config{URL: sh.url, PluginDir: pluginDir(sh)}))
	defer func() { testkit.Check(sh, node.Close()) }()
	info, err := node.Lookup(sh.Context(), name)
	return err == nil && info.Commits[0].Running
}

func TestASendThatStoppedIsTakenUpWithNoRowLostOrDoubled(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	const rows = 500_000
	sh.write("big.csv", numbersCSV(0, rows))
	send := words("send feed big.csv --continuous --by n --commit-every 1ms --memory 1MiB")
	killed := sh.start(send...)
	sh.ok(words("recv feed --follow --limit 1")...)
	killed.kill()
	if got := sh.listed()[0].Rows; got == rows {
		t.Fatal("it had finished")
	}
	sh.start(send[:6]...).exits(0, "going on after")
	sh.wantNumbers(sh.received("feed", "--columns", "n"), 0, rows)

	// A file that was mended is not guessed at, and a pipe is taken up only on request.
	send = words("send mended a.csv --continuous --type n=int64")
	sh.write("a.csv", numbersCSV(0, 200_000)+"oops,w\n")
	sh.fails(1, send, "oops")
	sh.write("a.csv", numbersCSV(0, 200_001))
	sh.fails(1, send, "have changed since", "--resume")
	sh.ok(append(send, "--resume")...)
	piped := sh.start(words("send mended --continuous --resume")...)
	piped.feed(numbersCSV(0, 200_005))
	testkit.Check(t, piped.stdin.Close())
	piped.exits(0, "added 4 rows")
	sh.wantNumbers(sh.received("mended"), 0, 200_005)
	sh.start(send...).exits(0, "added 200,001 rows")
}

func TestResumeTellsAnotherInputByItsFirstRow(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	send := words("send feed today.csv --continuous --resume --type n=int64")
	sh.write("today.csv", numbersCSV(0, 10))
	sh.ok(send...)
	sh.write("today.csv", numbersCSV(10, 30))
	sh.start(send...).exits(0, "added 20 rows")
	sh.start(send...).exits(0, "added 0 rows")
	sh.wantNumbers(sh.received("feed"), 0, 30)

	// After a send that did not finish, either guess could be wrong.
	sh.write("today.csv", numbersCSV(30, 200_000)+"oops,w\n")
	sh.start(send...).exits(1, "oops")
	sh.write("today.csv", numbersCSV(200_000, 500_000))
	sh.fails(1, send, "began with another row", "--resume=false")
}

func TestAnInterruptedSendCommitsWhatItHasRead(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	producer := sh.start(words("send feed --continuous --commit-every 1h")...)
	producer.feed(numbersCSV(0, 10))
	node := testkit.Must(broker.Open(t.Context(), broker.Config{URL: sh.url}))
	defer func() { testkit.Check(t, node.Close()) }()
	producer.until("sent its rows", func() bool {
		snapshots, _ := node.Survey(t.Context())
		return slices.ContainsFunc(snapshots, func(s weir.Snapshot) bool { return len(s.Ends) > 0 && s.Ends[0].Channels[0].Rows == 10 })
	})
	sh.wantNumbers(sh.received("feed"), 0, 0)
	testkit.Check(t, producer.Process.Signal(os.Interrupt))
	producer.exits(1, "interrupted")
	sh.wantNumbers(sh.received("feed"), 0, 10)
}

func TestAReaderOfTheCommandHearsWhatItMissed(t *testing.T) {
	t.Parallel()
	onStores(t, func(sh *shell) {
		for i := range 4 {
			sh.write("part.csv", numbersCSV(1000*i, 1000*(i+1)))
			sh.ok(words("send feed part.csv --continuous --by n --retain 1KiB")...)
			if i == 0 {
				sh.wantNumbers(sh.received(words("feed --reader r")...), 0, 1000)
			}
		}
		sh.fails(1, words("recv feed --reader r"), "missed 2,000 rows", "--skip-trimmed")
		sh.wantNumbers(sh.received(words("feed --reader r --skip-trimmed")...), 3000, 4000)
		sh.wantNumbers(sh.received(words("feed --reader r")...), 0, 0)
	})
}

func TestContinuousOptionsThatDoNotFitAreExplained(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	for args, text := range map[string]string{
		"send x --retain 1h":                    "goes with --continuous",
		"send x --commit-every 1s":              "goes with --continuous",
		"send x --continuous --retain 10":       "like 10GiB",
		"send x --continuous --live":            "not --live",
		"send x --continuous --sorted":          "does not go with --sorted",
		"send x --continuous --commit-every 0s": "takes a time",
		"recv x --live --reader r":              "not --live",
	} {
		sh.fails(2, words(args), text)
	}
	sh.serveData()
	sh.write("a.csv", numbersCSV(0, 3))
	sh.write("b.csv", "n,word\nx,y\n")
	sh.ok(words("send feed a.csv --continuous --retain 7d,1GiB")...)
	sh.ok(words("send plain a.csv")...)
	sh.fails(1, words("send feed b.csv --continuous"), "cast", "--force to replace the exchange, which deletes the commits of producer 0")
	sh.fails(1, words("send feed a.csv --continuous --retain 1h"), "168h0m0s, up to 1.0 GiB")
	sh.fails(1, words("send feed a.csv"), "stored as a continuous exchange")
	sh.fails(1, words("recv plain --reader r"), "not one")
	sh.fails(1, words("recv plain --columns colour"), "colour", "word")
}
