//go:build unix && !race

package integration

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/testkit"
)

func TestEachEventOfAStreamLandsOnce(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	listen := "127.0.0.1:" + testkit.UnusedPort(t)
	server := sh.serve("--data", "data", "--listen", listen)
	conn := testkit.Must(nats.Connect(server.NATS, nats.ReconnectWait(20*time.Millisecond), nats.MaxReconnects(-1)))
	defer conn.Close()
	js, config := testkit.Must(natsjs.New(conn)), natsjs.StreamConfig{Name: "EVENTS", Subjects: []string{"events.*"}}
	send := words("send clicks --continuous --by n --from-stream EVENTS --subject events.click --commit-every 5ms")
	sh.fails(1, send, `no stream "EVENTS"`)
	testkit.Must(js.CreateStream(t.Context(), config))
	next := 0
	publish := func(events int) {
		for range events {
			testkit.Must(js.PublishAsync("events.other", []byte("not for Weir")))
			testkit.Must(js.PublishAsync("events.click", fmt.Appendf(nil, `{"n": %d, "page": {"path": "/"}}`, next)))
			next++
		}
		<-js.PublishAsyncComplete()
	}
	caughtUp := func(p *process) {
		p.until("caught up", func() bool { all := sh.listed(); return len(all) == 1 && all[0].Rows >= next })
	}

	// It is killed while events come, and so is the server.
	publish(1)
	for range 3 {
		copier := sh.start(send...)
		caughtUp(copier)
		publish(1500)
		copier.kill()
	}
	copier := sh.start(send...)
	publish(1) // which only this copier can copy, so it has connected by then
	caughtUp(copier)
	server.kill()
	sh.serve("--data", "data", "--listen", listen)
	copier.until("was joined", func() bool { return conn.Flush() == nil })
	publish(10)
	caughtUp(copier)

	misfit := testkit.Must(js.Publish(t.Context(), "events.click", []byte(`{"n": "many"}`))).Sequence
	publish(5)
	copier.exits(1, fmt.Sprintf(`event %d of stream "EVENTS" does not fit`, misfit), "--skip-misfits")
	sh.wantNumbers(sh.received("clicks"), 0, next-5)
	copier = sh.start(append(send, "--skip-misfits")...)
	caughtUp(copier)
	testkit.Check(t, copier.Process.Signal(os.Interrupt))
	copier.exits(0, "skipped 1 event that", "added 5 rows")
	sh.wantNumbers(sh.received("clicks"), 0, next)

	// A new stream of the same name begins its sequences again.
	copier = sh.start(send...)
	copier.until("began", func() bool { return sh.isRunning("clicks") })
	testkit.Check(t, js.DeleteStream(t.Context(), "EVENTS"))
	testkit.Must(js.CreateStream(t.Context(), config))
	publish(3)
	copier.exits(1, "deleted")
	sh.fails(1, send, "made again", "--resume=false")
	caughtUp(sh.start(append(send, "--resume=false")...))
	sh.wantNumbers(sh.received("clicks"), 0, next)
}
