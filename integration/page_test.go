//go:build unix && !race

package integration

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func (s *served) page() string {
	return strings.Replace(s.HTTP, "://", "://anyone:"+pageToken+"@", 1) + "/"
}

// servePage returns a browser on the page of a new server, which wants a token.
func servePage(t *testing.T) (*shell, *served, *browser) {
	t.Helper()
	sh := newShell(t)
	sh.write("token", pageToken)
	server, b := sh.serveData("--token-file", "token"), sh.browser()
	b.open(server.page())
	return sh, server, b
}

// awaitUpdate waits until the page has been given new figures.
func (b *browser) awaitUpdate() {
	b.sh.Helper()
	b.await(`$("#state").innerText != ` + quoted(b.eval(`$("#state").innerText`)))
}

const ordersLink = `#running a[href*="=orders&"]`

func TestThePageIsUpdatedInPlaceAndFitsAPhone(t *testing.T) {
	t.Parallel()
	sh, _, b := servePage(t)
	b.shows("#welcome", "weir recv sensors --live")

	long := awkwardName + strings.Repeat("W", 300)
	sh.liveExchange("orders", "", trickle, fullSpeed, fullSpeed)
	sh.producer(long, trickle, "--live --partitions 100")
	b.shows("#findings", "No reader of partitions 0-99 has appeared")
	b.shows("#running", "healthy")
	b.wantTrue(`$("#welcome").hidden && $("#name").textContent == ` + quoted(long) + ` && !$("img") && document.title == "Weir"`)

	// Each of 100 channels can be picked, also where they share cells.
	b.screen(390, "dark")
	b.await(`getComputedStyle(document.body).backgroundColor == "rgb(20, 24, 30)" && $("#grid").clientWidth < 390`)
	b.wantTrue(`document.documentElement.scrollWidth <= 390`)
	b.keys("Tab Tab End ArrowLeft")
	b.shows("#cell", "Producer 0 to partition 98, nats, running")
	b.screen(1280, "light")

	// Focus and selection outlast an update, and so does a press.
	b.keys("Tab Tab")
	b.eval(`getSelection().selectAllChildren($("#nodes tbody tr:last-child td"))`)
	b.awaitUpdate()
	b.wantTrue(`document.activeElement == $(` + quoted(ordersLink) + `) && getSelection().toString() == "orders-producer-0"`)
	b.mouse("mousePressed", ordersLink, 5, 5)
	b.awaitUpdate()
	b.mouse("mouseReleased", ordersLink, 5, 5)
	b.shows("#name", "orders")

	// The figures under a pointer that rests go on, and are exact.
	b.mouse("mouseMoved", "#grid", 200, 60)
	b.shows("#cell", "Producer 0 to partition 1")
	b.await(`$("#cell").innerText != ` + quoted(b.eval(`$("#cell").innerText`)) + ` && / \d+,\d{3} rows,/.test($("#cell").innerText)`)
	b.eval(`$("#exact").click()`)
	b.await(`/ \d+,\d{3} rows moved/.test($("#facts").innerText)`)
}

func TestThePageSaysWhatDiedAndWhenItIsStale(t *testing.T) {
	t.Parallel()
	sh, server, b := servePage(t)
	sh.ok("send", "<b>kept</b>", sensors, "--producers", "4", "--producer", "0", "--by", "device", "--partitions", "2")
	sh.liveExchange("another", "", trickle, fullSpeed)
	feed := sh.liveExchange("orders", patient, trickle, fullSpeed)
	writer := sh.producer("half", trickle, "--producers 3 --producer 1 "+patient)
	sh.producer("half", trickle, "--producers 3 --producer 2")
	b.open(server.page() + "#exchange=half")
	b.await(`/0\s+not running\s+1\s+writing\s+\S+\s+2\s+writing/.test($("#writers").innerText)`)
	b.open(server.page() + "#exchange=<b>kept</b>")
	b.await(`/0\s+committed\s+1-3\s+not running/.test($("#writers").innerText) && $("#partitions").rows.length == 3 && !$("b")`)
	b.shows("#facts", "incomplete, with 96 rows committed")

	sh.writeOrders(200_000)
	sh.ok(words("send whole in.arrows --partitions 1")...)
	sh.reader("whole", 1, "") // which takes one block
	b.open(server.page() + "#exchange=whole")
	b.await(`((cells) => cells[2].title != "0" && cells[3].title != "0" && [2, 3].reduce((sum, i) => sum + Number(cells[i].title.replace(",", "")), 0) == 200000)($("#readers").rows[1].cells)`)

	b.open(server.page() + "#exchange=orders")
	b.shows("#name", "orders")
	b.shows("#findings", "Nothing holds it back")
	b.mouse("mouseMoved", "#grid", 60, 60)
	b.shows("#cell", "Producer 0 to partition 0")
	feed[0].kill()
	writer.kill()
	b.shows("#findings", "Producer 0 has been silent for")
	b.shows("#nodes", "given up in")
	testkit.Check(t, feed[1].Process.Signal(syscall.SIGINT))
	b.shows("#findings", "It failed at")
	b.wantTrue(`$("#name").innerText == "orders" && $("#findings").innerText.includes("the reader of partition 0: interrupt") && !$("#cell").checkVisibility()`)
	b.shows("#ended", "failed")
	b.open(server.page() + "#exchange=half")
	b.await(`/1\s+silent for/.test($("#writers").innerText)`)

	b.wantTrue(`$("#stale").hidden`)
	testkit.Check(t, server.Process.Signal(syscall.SIGSTOP))
	b.shows("#stale", "These figures are stale, since ")
	b.wantTrue(`$("#stale").innerText.includes($("#state").innerText.replace("As of", "since"))`)
	testkit.Check(t, server.Process.Signal(syscall.SIGCONT))
	b.await(`$("#stale").hidden`)
}

func TestThePageShowsAContinuousExchangeAndTheDirectPath(t *testing.T) {
	t.Parallel()
	sh, server, b := servePage(t)
	sh.liveExchange("orders", "--url "+server.NATS+"?direct=true", trickle, fullSpeed)
	const shape = "--continuous --producers 3 --partitions 2 "
	sh.writeOrders(1000)
	sh.ok(words("send feed in.arrows --by device --producer 0 " + shape)...)
	sh.ok(words("recv feed --reader behind")...)
	sh.ok(words("send feed in.arrows --by device --producer 0 " + shape)...)
	b.open(server.page() + "#exchange=feed")
	b.await(`/behind\s+2 of 2\s+1K\s+0/.test($("#named").innerText)`)
	b.shows("#facts", "continuous, with 2K rows retained")

	writer := sh.producer("feed", trickle, "--producer 1 "+shape)
	sh.reader("feed", fullSpeed, "--follow --reader keen")
	b.await(`/0\s+committed\s+\d+:.*\s+1\s+writing\s+\S+\s+\d+:.*\s+2\s+not running\s+none/.test($("#writers").innerText)`)
	b.shows("#named", "keen")
	b.shows("#findings", "Nothing holds it back")

	b.await(`/orders\s+healthy\s+direct/.test($("#running").innerText)`)
	if table := sh.ok(words("top --once --interval 500ms")...); !regexp.MustCompile(`(?s)feed +3x2 +continuous.*orders +1x1 +direct`).MatchString(table) {
		t.Errorf("top printed %s", table)
	}
	if scale(0, 1) == 1 {
		writer.kill()
		b.shows("#findings", "start weir send feed --continuous --producer 1 --producers 3 again")
		b.shows("#writers", "silent for")
	}
}
