//go:build unix && !race

package integration

import (
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testkit"
)

// numberedRows returns so many mebibytes of CSV rows, from the one that comes after skip mebibytes.
func numberedRows(skip, mebibytes int) string {
	var csv strings.Builder
	for id := skip * kiB; id < (skip+mebibytes)*kiB; id++ {
		fmt.Fprintf(&csv, "%d,x%01011d\n", id, id)
	}
	return csv.String()
}

// storing starts a send of a pipe, and returns once it has stored so many mebibytes.
func (sh *shell) storing(name string, mebibytes int) *process {
	sh.Helper()
	p := sh.start("send", name)
	p.feed("id,text\n" + numberedRows(0, mebibytes))
	p.awaitStored(name, mebibytes)
	return p
}

func (p *process) awaitStored(name string, mebibytes int) {
	p.sh.Helper()
	p.until("stored its rows", func() bool {
		out, _, _ := p.sh.run("info", name, "--json")
		_, rest, _ := strings.Cut(out, `"bytes": `)
		var bytes int
		_, _ = fmt.Sscan(strings.Replace(rest, ",", " ", 1), &bytes) // zero until there is an exchange
		return bytes >= mebibytes*miB
	})
}

func redisClient(t *testing.T, address string) *goredis.Client {
	t.Helper()
	client := goredis.NewClient(testkit.Must(goredis.ParseURL(address)))
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestASendFailsIfRedisHasGoneBackToASnapshot(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	dir := t.TempDir()
	sh.url = testkit.Redis(t, "--dir", dir)
	redis, producer := redisClient(t, sh.url), sh.storing("x", 2)
	testkit.Check(t, redis.Save(t.Context()).Err())
	producer.feed(numberedRows(2, 2))
	producer.awaitStored("x", 4)

	pid := testkit.Must(strconv.Atoi(redis.InfoMap(t.Context(), "server").Item("Server", "process_id")))
	testkit.Check(t, syscall.Kill(pid, syscall.SIGKILL))
	producer.until("lost its server", func() bool { return redis.Ping(t.Context()).Err() != nil })
	testkit.Redis(t, "--dir", dir, "--port", testkit.Must(url.Parse(sh.url)).Port())
	producer.feed(numberedRows(4, 1))
	testkit.Check(t, producer.stdin.Close())
	producer.exits(1, "no longer has rows")

	sh.write("all.csv", "id,text\n"+numberedRows(0, 5))
	if sh.ok(words("send x all.csv --if-absent")...); len(sh.received("x")) != 5*kiB {
		t.Error("the second send did not store every row")
	}
}

func TestARedisThatTakesNoWritesIsNamed(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("sentinel.conf", "")
	for kind, url := range map[string]string{
		"Sentinel": testkit.RedisWith(t, []string{sh.path("sentinel.conf"), "--sentinel"}),
		"replica":  testkit.Redis(t, "--replicaof", "127.0.0.1", testkit.UnusedPort(t)),
	} {
		sh.url = url
		sh.fails(1, words("health --timeout 1m"), kind, "address of the primary")
		sh.start("send", "x", sensors).exits(1, kind, "address of the primary")
	}
}

func TestAKilledSendGivesWayToItsRetryInAFullStore(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData("--max-store", "32MiB")
	sh.storing("x", 17).kill()
	sh.write("all.csv", "id,text\n"+numberedRows(0, 20))
	if sh.ok(words("send x all.csv")...); len(sh.received("x")) != 20*kiB {
		t.Error("the retry did not store every row")
	}
}

// The first release gave every stream a cap, and a server passes over those that no longer fit.
func TestExchangesPastALoweredLimitAreListedAndComeBack(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	testkit.Check(t, os.CopyFS(sh.path("data"), os.DirFS("testdata/format-1/nats")))
	sh.write("nats.conf", "jetstream { max_file: 65540 }") // just above the cap of the register, and below all others
	sh.url = "nats://" + closedPort(t)
	server := sh.spawn(sh.other(testkit.OlderNATS(t, testkit.NATS211), "--config", "nats.conf", "--store_dir", "data", "--addr", "127.0.0.1", "--port", testkit.Must(url.Parse(sh.url)).Port()))
	server.says("Server is ready")
	if listed := fmt.Sprint(sh.listed()); len(sh.listed()) != 3 || !strings.Contains(listed, "unreadable") {
		t.Errorf("it lists %s", listed)
	}
	server.kill()
	sh.serveData()
	sh.wantTicks(sh.path("data"))
	if got := fmt.Sprint(sh.listed()); got != "[{half done incomplete 2 [1]} {pets complete 5 []} {ticks complete 600 []}]" {
		t.Errorf("it lists %s", got)
	}
}
