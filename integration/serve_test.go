//go:build unix && !race

package integration

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func TestWhatWasSentOutlastsTheServer(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	server := sh.serveData()
	sh.ok("send", "killed", sensors, "--by", "device")
	server.kill()

	server = sh.serveData("--fsync")
	sh.fails(1, words("serve --data data --listen 127.0.0.1:0 --flight off --http off"), "another server is using data")
	sh.ok("send", "stopped", sensors, "--by", "device")
	testkit.Check(t, server.Process.Signal(syscall.SIGTERM))
	server.exits(0)
	sh.fails(1, words("ls"), "weir serve")

	sh.serveData()
	wantCSV(t, sh.receivedParts("killed", 4), sensors, 1)
	wantCSV(t, sh.receivedParts("stopped", 4), sensors, 1)
}

func TestKillingTheServerAfterABigSendLosesNoRow(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	server := sh.serveData()
	var csv strings.Builder
	csv.WriteString("id,text\n")
	for id := range 300000 {
		fmt.Fprintf(&csv, "%d,%0100d\n", id, id)
	}
	sh.write("big.csv", csv.String())
	sh.ok(words("send big big.csv --by id --partitions 8")...)
	server.kill()
	sh.serveData()
	if rows := sh.received("big"); len(rows) != 300000 || len(slices.Compact(slices.Sorted(slices.Values(rows)))) != 300000 {
		t.Errorf("%d rows came back", len(rows))
	}
}

func TestSendingAgainAndLookingAfterExchanges(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	sh.write("a.csv", "n\n1\n2\n3\n")
	sh.write("b.csv", "word\nb\n")
	sh.ok(words("send x a.csv a.csv")...)
	sh.fails(1, words("send x a.csv"), "nothing was stored", "--if-absent", "--force")
	sh.fails(1, words("send x b.csv --if-absent"), `"word"`, "--force")
	if report := sh.ok(words("send x a.csv --if-absent --json")...); !strings.Contains(report, `"stored": false`) {
		t.Errorf("it reports %s", report)
	}
	if got := sh.received("x", "--limit", "5"); !slices.Equal(got, words("1 2 3 1 2")) {
		t.Errorf("got %v", got)
	}
	sh.ok(words("send x b.csv --force")...)
	if got := sh.ok(words("recv x --format table")...); got != "word\nb\n" {
		t.Errorf("got %q", got)
	}

	sh.ok(words("recv x --out x.arrow")...)
	sh.fails(1, words("recv x --out x.arrow"), "--force")
	sh.fails(1, words("recv x --partition 1 --out y.arrow"), "from 0 to 0")
	sh.fails(2, words("recv x --out y.xls"), "--format")
	sh.fails(2, words("send x a.csv --live --ttl 1h"), "--ttl")
	sh.fails(2, words("send x a.csv --producer 1"), "--producers")
	if got := sh.list("."); !slices.Equal(got, words("a.csv b.csv data x.arrow")) || !strings.HasPrefix(string(testkit.Must(os.ReadFile(sh.path("x.arrow")))), "ARROW1") {
		t.Errorf("the folder has %v", got)
	}

	if info := sh.ok("info", "x"); !strings.Contains(info, "complete") || !strings.Contains(info, "word") {
		t.Errorf("info says %s", info)
	}
	sh.ok("rm", "x")
	sh.fails(1, words("rm x"), `"x"`, "weir ls")
	sh.fails(1, words("info x"), `"x"`, "weir ls")
	if sh.ok(words("rm x --force")...); len(sh.listed()) > 0 {
		t.Error("it is still listed")
	}
}

func TestAFullStoreIsAClearError(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData("--max-store", "4MiB")
	sh.write("big.csv", "text\n"+strings.Repeat(strings.Repeat("x", 999)+"\n", 6000))
	sh.ok("send", "earlier", sensors, "--by", "device")
	sh.fails(1, words("send big big.csv"), "the store is full", "delete exchanges")
	wantCSV(t, sh.receivedParts("earlier", 4), sensors, 1)
}

func TestANameReachesOnlyItsOwnExchange(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	server := sh.serveData()
	names := []string{"a", "A", "a.b", "a_b", "a b", "a/b", "a%2Fb", "*", ">", "a.>", "../a", "..", "温度", "\x1b[2J", strings.Repeat("long", 200)}
	for i, name := range names {
		sh.write("row.csv", fmt.Sprintf("n\n%d\n", i))
		sh.ok("send", name, "row.csv")
	}
	sh.ok("rm", "*")
	for i, name := range names {
		status, body := sh.get(server.HTTP + "/exchanges/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E") + "/partitions/0")
		if want := []string{fmt.Sprint(i)}; name == "*" && status != http.StatusNotFound {
			t.Errorf("the deleted exchange gives %d", status)
		} else if name != "*" && (!slices.Equal(sh.received(name), want) || !slices.Equal(readArrow(t, body), want)) {
			t.Errorf("%q has another's row", name)
		}
	}
	if table := sh.ok("ls"); len(sh.listed()) != len(names)-1 || strings.Contains(table, "\x1b") {
		t.Errorf("ls prints %q", table)
	}
	sh.fails(2, []string{"send", "\xff", "row.csv"}, "UTF-8")
	sh.fails(2, []string{"recv", strings.Repeat("x", 2000)}, "1024")
}

func TestAReaderSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	server := sh.serveData()
	sh.write("a.csv", "n\n1\n")
	for args, text := range map[string]string{"recv x": "to exist", "recv x --live": "producer 0", "send x a.csv --live": "did not answer"} {
		sh.start(words(args+" --timeout 200ms")...).exits(1, "200ms", text)
	}

	reader := sh.start("recv", "x")
	reader.says(`waiting for the stored exchange "x"`)
	sh.ok(words("send x a.csv --producers 2")...)
	reader.says("waiting for producer 1")
	if status, body := sh.get(server.HTTP + "/exchanges/x/partitions/0"); status != http.StatusConflict {
		t.Errorf("an incomplete exchange gives %d: %q", status, body)
	}
	sh.ok(words("send x a.csv --producers 2 --producer 1")...)
	if reader.exits(0); len(readArrow(t, []byte(reader.stdout.String()))) != 2 {
		t.Error("it did not get both rows")
	}
}

func TestLiveCommandsStartInEitherOrder(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	send := []string{"send", "x.*", sensors, "--live", "--by", "device", "--partitions", "2"}
	producer := sh.start(send...)
	producer.says("waiting for a reader of partitions 0, 1")
	second := sh.start(words("recv x.* --live --partition 1")...)
	first := sh.received(words("x.* --live --partition 0")...)
	producer.exits(0, "96 rows")
	second.exits(0)
	wantCSV(t, [][]string{first, readArrow(t, []byte(second.stdout.String()))}, sensors, 1)

	reader := sh.start(words("recv x.* --live --out all.arrow")...)
	reader.says("waiting for 'weir send --live'")
	producer = sh.start(append(send, "--producers", "2")...)
	reader.says("waiting for producer 1")
	sh.ok(append(send, "--producers", "2", "--producer", "1")...)
	producer.exits(0)
	if reader.exits(0, "192 rows"); len(sh.listed()) > 0 {
		t.Error("a live exchange was stored")
	}
}

func TestRowsFromAPipeArriveAsTheyComeUntilTheLimit(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	producer, reader := sh.start(words("send x --live")...), sh.start(words("recv x --live --limit 3 --format table")...)
	producer.feed("word\nfirst\n")
	reader.says("first")
	producer.feed("second\nthi")
	reader.says("second")
	producer.feed("rd\n")
	reader.exits(0, "third")
	producer.exits(0) // though its input is still open

	producer, reader = sh.start(words("send y")...), sh.start(words("recv y --follow --format table")...)
	producer.feed("n\n101\n")
	reader.says("101")
	producer.feed("oops\n")
	producer.exits(1, "line 3")
	reader.exits(1, "oops")
}

func TestTheGatewayRunsAloneAndAConfigurationApplies(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("nats.conf", "authorization { token: sesame }")
	server := sh.serveData("--config", "nats.conf")
	sh.fails(1, words("ls"), "Authorization")
	sh.url = strings.Replace(server.NATS, "//", "//sesame@", 1)
	sh.ok("send", "x", sensors)
	for _, gateway := range []*served{server, sh.serve("--url", sh.url)} {
		if _, body := sh.get(gateway.HTTP + "/exchanges/x/partitions/0"); len(readArrow(t, body)) != 96 {
			t.Error("rows are missing")
		}
	}
}

func TestAPlainNATSProgramReadsAStoredPartition(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	sh.write("huge.csv", "time,device,celsius,bar,running\n2026-03-02T07:00:00Z,"+strings.Repeat("x", 3*miB)+",1.5,1.5,true\n")
	sh.ok("send", "x", sensors, "--route", "broadcast", "--producers", "2")
	sh.ok(words("send x huge.csv --route broadcast --producers 2 --producer 1")...)
	const program = "../examples/natsreader"
	if out, err := exec.Command("go", "run", program, sh.url, "x", "3").CombinedOutput(); string(out) != "97\n" {
		t.Errorf("it says %s, %v", out, err)
	}
	if linked := testkit.Must(exec.Command("go", "list", "-f", "{{.Deps}}", program).Output()); strings.Contains(string(linked), "weir") {
		t.Error("it imports Weir")
	}
}

func TestCtrlCOnAPipelineCommitsNothing(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	producer := sh.start("send", "x")
	producer.feed("n\n1\n")
	producer.until("began", func() bool { return strings.Contains(sh.ok("ls"), "incomplete") })
	// The signal and the death of the pipe's writer come together.
	testkit.Check(t, errors.Join(producer.Process.Signal(os.Interrupt), producer.stdin.Close()))
	if producer.exits(1, "interrupted"); !strings.Contains(sh.ok("ls"), "incomplete") {
		t.Error("half of the input was committed")
	}
}
