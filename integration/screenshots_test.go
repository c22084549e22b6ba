//go:build long && unix && !race

package integration

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

var screenshots = flag.String("screenshots", ".", "a folder for pictures of the status page")

// pictures takes one at a desktop's width and one at a phone's, each light and dark.
func (b *browser) pictures(name string) {
	b.sh.Helper()
	for _, width := range []int{390, 1280} {
		for _, scheme := range []string{"dark", "light"} {
			b.screen(width, scheme)
			b.await(fmt.Sprint("innerWidth == ", width, " && document.documentElement.scrollWidth <= innerWidth"))
			var height int
			testkit.Must(fmt.Sscan(b.eval("Math.min(2200, document.body.offsetHeight)"), &height))
			var picture struct{ Data []byte }
			b.call("Page.captureScreenshot", params{"captureBeyondViewport": true, "clip": params{"x": 0, "y": 0, "width": width, "height": height, "scale": 1}}, &picture)
			testkit.Check(b.sh, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture.Data, 0o666))
		}
	}
}

// TestScreenshots takes pictures of the status page, for a person to look at.
func TestScreenshots(t *testing.T) {
	t.Run("commands", func(t *testing.T) {
		sh, server, b := servePage(t)
		b.shows("#welcome", "Nothing")
		b.pictures("empty")

		sh.ok("send", "sensors", sensors, "--by", "device")
		failed := sh.liveExchange("clicks", "--peer-timeout 2s", trickle, fullSpeed)
		slowReader(2_000_000)(sh, "orders")
		b.shows("#running", "clicks")
		failed[0].kill()
		b.shows("#ended", "failed")
		b.shows("#findings", "is slow")
		for range 8 {
			b.awaitUpdate()
		}
		b.pictures("slow")

		long := strings.Repeat("a-name-of-300-characters", 13)[:300]
		dead := victim(2)(sh, long)
		writer := sh.producer("half", trickle, "--producers 4 --producer 1 --partitions 4")
		sh.producer("half", trickle, "--producers 4 --producer 2 --partitions 4")
		sh.writeOrders(500_000)
		sh.ok(words("send half in.arrows --by device --producers 4 --producer 0 --partitions 4")...)
		b.open(server.page() + "#exchange=" + long)
		b.shows("#findings", "Nothing")
		b.awaitUpdate()
		dead.kill()
		writer.kill()
		b.shows("#findings", "silent")
		b.pictures("dead")

		sh.reader("half", 10_000, "--follow --partition 1")
		b.open(server.page() + "#exchange=half")
		b.shows("#readers", "Lag")
		b.pictures("stored")

		sh.ok(words("send feed in.arrows --continuous --by device --producers 3 --producer 0 --partitions 2")...)
		sh.ok(words("recv feed --reader archive --limit 1000")...)
		sh.producer("feed", trickle, "--continuous --producers 3 --producer 1 --partitions 2")
		sh.reader("feed", fullSpeed, "--follow --reader dashboard")
		b.open(server.page() + "#exchange=feed")
		b.shows("#named", "dashboard")
		b.shows("#writers", "writing")
		b.pictures("continuous")

		b.open(server.page() + "#exchange=clicks")
		b.shows("#findings", "failed")
		testkit.Check(t, server.Process.Signal(syscall.SIGSTOP))
		b.shows("#stale", "stale")
		b.pictures("stale")
	})
	for name, shape := range map[string][2]int{"medium": {4, 8}, "large": {64, 256}} {
		t.Run(name, func(t *testing.T) {
			sh, server := slowExchange(t, "q17/by-device", shape[0], shape[1])
			b := sh.browser()
			b.open(server.page())
			b.shows("#findings", "is slow")
			b.pictures(name)
		})
	}
}
