package cluster

import (
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
)

// A directJob has one consumer that announces a proxy, and one with no direct path. Its producers
// announce a proxy that leads nowhere, as if they were behind NAT.
type directJob struct {
	*job
	link    *proxy
	target  string // where that consumer listens
	watcher *broker.Node
}

// startDirectJob takes a URL that has parameters already.
func startDirectJob(t *testing.T, url string) *directJob {
	t.Helper()
	free := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	j := &directJob{link: startProxy(t), target: free.Addr().String()}
	unreachable := url + "&direct=true&direct-announce=" + startProxy(t).address
	urls := []string{unreachable, unreachable, fmt.Sprintf("%s&direct=true&direct-listen=%s&direct-announce=%s", url, j.target, j.link.address), url}
	j.watcher = testkit.Must(broker.Open(t.Context(), broker.Config{URL: url}))
	t.Cleanup(func() { testkit.Check(t, j.watcher.Close()) })
	j.link.point(j.target)
	j.job = newJob(t, "direct", false, func(task int) string { return urls[task] })
	j.Pace = scale(100*time.Millisecond, 2*time.Millisecond)
	testkit.Check(t, free.Close())
	j.start()
	return j
}

// awaitWay waits until both ends of each channel to the first consumer show a way, and rows move.
func (j *directJob) awaitWay(way string) {
	j.Helper()
	start := time.Now()
	eventually(j.T, func() error {
		snapshots, err := j.watcher.Survey(j.Context())
		ends := 0
		for _, s := range snapshots {
			for _, end := range s.Ends {
				for _, c := range end.Channels {
					if c.Way() == []string{way, "nats"}[c.Partition] {
						ends++
					}
				}
			}
		}
		if err != nil {
			return err
		}
		return wantEqual("ends of channels that go the right way", ends, 2*producers*partitions)
	})
	j.awaitRowsFrom(time.Now())
	j.Logf("rows go by %s after %s", way, time.Since(start).Round(100*time.Millisecond))
}

// survives breaks the link, and mends it, in the middle of the exchange.
func (j *directJob) survives(breakIt, mend func()) {
	j.Helper()
	for range scale(1, 3) {
		breakIt()
		j.awaitWay("nats")
		mend()
		j.awaitWay("direct")
	}
	j.wantExact()
}

// seesFrames reports whether the proxy can read what passes while rows move. If so it damages a frame.
func (j *directJob) seesFrames() bool {
	j.Helper()
	j.link.damageIn.Store(new([]byte("Checksum")))
	j.awaitRowsFrom(time.Now())
	return j.link.damageIn.Swap(nil) == nil
}

func TestADirectLinkThatIsCutGivesWayToJetStreamAndComesBack(t *testing.T) {
	t.Parallel()
	s := startAlone(t, "")
	j := startDirectJob(t, s.url()+"?prefix=weir")
	j.awaitWay("direct")

	conn := bystander(t, s.url()).Conn()
	eventually(t, func() error { // a machine that stalls for 2 s ends a good link too
		relayed := testkit.Must(conn.SubscribeSync("weir.data." + j.Exchange.Consumers[0] + ".>"))
		testkit.Check(t, conn.Flush())
		readable := j.seesFrames()
		frames, _, err := relayed.Pending()
		return errors.Join(err, relayed.Unsubscribe(), wantEqual("data frames on NATS", frames, 0), wantEqual("frames at the proxy", readable, true))
	})
	j.survives(func() {
		j.link.point("")
		j.link.cut()
	}, func() { j.link.point(j.target) })
}

func TestADirectLinkHasTLSIfNATSHasAndOutlivesABlackHole(t *testing.T) {
	t.Parallel()
	cert, key := certificate(t)
	s := startAlone(t, fmt.Sprintf("tls { cert_file: %q, key_file: %q, timeout: 60 }", cert, key))
	j := startDirectJob(t, s.url()+"?ca="+cert)
	j.awaitWay("direct")
	if j.seesFrames() {
		t.Error("the link is not encrypted")
	}
	j.survives(func() { j.link.swallowing.Store(true) }, func() { j.link.swallowing.Store(false) })
}
