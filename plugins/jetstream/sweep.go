package jetstream

import (
	"context"
	"strings"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

// abandonedAfter is how long an inbox may go without a pull. Then the server
// deletes its consumer, and any node sweeps the stream. A node that was only
// paused loses nothing by that, and makes a new one.
func abandonedAfter(options plugins.Options) time.Duration {
	return min(max(options.MaxAge, apiTimeout), time.Minute)
}

// sweepInboxes deletes what killed nodes and dead servers left behind: the inboxes
// older than age that have no consumer, and those that are known to be superseded.
// It does its best, and the next sweep gets what it misses.
func sweepInboxes(ctx context.Context, c *connection, n *names, age time.Duration, superseded func(*natsjs.StreamInfo) bool) {
	var stale []string
	_ = c.ask(ctx, "STREAM.LIST", 2*apiTimeout, func(ctx context.Context) error {
		// The lister's goroutine ends only when its channel has been drained.
		for info := range c.js.ListStreams(ctx, natsjs.WithStreamListSubject(n.frames+">")).Info() {
			abandoned := info.State.Consumers == 0 && info.TimeStamp.Sub(info.Created) > age
			if strings.HasPrefix(info.Config.Name, n.inboxes) && (abandoned || superseded(info)) {
				stale = append(stale, info.Config.Name)
			}
		}
		return nil
	})
	for _, name := range stale {
		_ = c.deleteStream(ctx, name, time.Second)
	}
}

// keepTidy sweeps inboxes, and forgets the nodes that have long been silent.
func (t *transport) keepTidy(ctx context.Context) error {
	for {
		current := t.inbox.Load().consumer.CachedInfo()
		sweepInboxes(ctx, t.data, t.names, t.abandonedAfter, func(info *natsjs.StreamInfo) bool {
			own := len(info.Config.Subjects) == 1 && strings.HasPrefix(info.Config.Subjects[0], t.frames+t.node+".")
			return own && info.Config.Name != current.Stream && info.Created.Before(current.Created)
		})
		if err := pause.For(ctx, t.abandonedAfter); err != nil {
			return err
		}
		t.mu.Lock()
		t.peers.Advance(t.abandonedAfter)
		t.forbidden.Advance(t.abandonedAfter)
		t.mu.Unlock()
	}
}
