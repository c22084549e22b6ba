package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

const (
	// inboxBytes caps an inbox. Credit keeps it far emptier; if it does fill, new
	// frames are refused and sent again.
	inboxBytes    = 64 << 20
	minInboxBytes = 4 << 20
	pullBytes     = 8 << 20
	heartbeat     = time.Second

	// openPatience covers a cluster that is electing a leader.
	openPatience = 30 * time.Second
	retryAfter   = 200 * time.Millisecond

	generationLength = 12
)

// An inbox is a stream with one consumer, which drops each frame as it delivers it: the
// core has acks of its own. Its name and subjects are never used again: a deleted stream
// can revive when its server returns, and would then acknowledge frames that nobody reads.
type inbox struct {
	generation, stream string
	consumer           natsjs.Consumer
}

func isGeneration(s string) bool {
	return len(s) == generationLength && strings.Trim(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// openInbox makes the first inbox, and gives up on what waiting will not cure.
func (t *transport) openInbox(ctx context.Context) error {
	for start := time.Now(); ; {
		switch err := t.newInbox(ctx, time.Since(start)); {
		case err == nil:
			return nil
		case isDisabled(err):
			return errDisabled
		// A 2.11 cluster may not find a stream that it has just made.
		case isPermanent(err) && !errors.Is(err, natsjs.ErrStreamNotFound), time.Since(start) > openPatience:
			return fmt.Errorf("cannot create this node's inbox, a memory stream of %d MiB: %w", inboxBytes>>20, err)
		}
		if err := pause.For(ctx, retryAfter); err != nil {
			return err
		}
	}
}

// newInbox is one try, after others that took so long. A request that reaches a
// cluster with no leader is never answered, so the first tries are brief. Later
// ones allow for a server that is merely slow.
func (t *transport) newInbox(ctx context.Context, tried time.Duration) error {
	timeout := min(2*time.Second+tried/8, 2*apiTimeout)
	in := &inbox{generation: rand.Text()[:generationLength]}
	in.stream = t.inboxes + t.node + "_" + in.generation
	config := natsjs.StreamConfig{
		Name: in.stream, Subjects: []string{t.dataSubject(t.node, in.generation, ">")},
		Retention: natsjs.InterestPolicy, Storage: natsjs.MemoryStorage, Replicas: 1,
		Discard: natsjs.DiscardNew, MaxBytes: inboxBytes, MaxAge: t.maxAge,
	}
	stream, err := t.place(ctx, timeout, config)
	for codeOf(err) == codeCapTooHigh && config.MaxBytes > minInboxBytes { // the account limits each stream
		config.MaxBytes /= 2
		stream, err = t.place(ctx, timeout, config)
	}
	if err == nil {
		err = t.data.ask(ctx, "CONSUMER.CREATE."+in.stream, timeout, func(ctx context.Context) (err error) {
			in.consumer, err = stream.CreateConsumer(ctx, natsjs.ConsumerConfig{
				Name: "node", AckPolicy: natsjs.AckNonePolicy, InactiveThreshold: t.abandonedAfter,
			})
			return err
		})
	}
	if err != nil {
		t.discard(in) // the stream may exist all the same
	} else if old := t.inbox.Swap(in); old != nil {
		t.discard(old)
	}
	return err
}

// place creates a stream on this node's own server, which saves every frame a hop.
// A client cannot see a server's tags, so it asks for one that is the server's
// name, and takes any server if there is none.
func (t *transport) place(ctx context.Context, timeout time.Duration, config natsjs.StreamConfig) (natsjs.Stream, error) {
	if t.data.ConnectedClusterName() != "" {
		nearby := config
		nearby.Placement = &natsjs.Placement{Tags: []string{t.data.ConnectedServerName()}}
		if stream, err := t.data.createStream(ctx, nearby, timeout); codeOf(err) != codeNoPeers {
			return stream, err
		}
	}
	return t.data.createStream(ctx, config, timeout)
}

// discard deletes an inbox without waiting, as its server may be dead. A later
// sweep gets what it misses.
func (t *transport) discard(in *inbox) {
	t.discarding.Go(func() {
		if err := t.data.deleteStream(context.Background(), in.stream, time.Second); err != nil {
			t.logger.Debug("an old inbox was not deleted", "stream", in.stream, "error", err)
		}
	})
}

func (t *transport) distrustInbox(why error) {
	select {
	case t.distrust <- why:
	default:
	}
}

// receiveData reads the inbox, and replaces it at any doubt. That loses nothing,
// as senders keep their frames.
func (t *transport) receiveData(ctx context.Context, deliver func(plugins.Frame)) error {
	for {
		err := t.consume(ctx, t.inbox.Load(), deliver)
		for start := time.Now(); err != nil; err = t.newInbox(ctx, time.Since(start)) {
			if t.data.IsClosed() {
				return plugins.Permanent(fmt.Errorf("NATS closed the connection: %w", errors.Join(err, t.data.LastError())))
			} else if errors.Is(err, plugins.ErrPermanent) {
				return err
			}
			if err := pause.For(ctx, retryAfter); err != nil {
				return err
			}
			t.logger.Info("replacing the inbox", "reason", err)
			select {
			case also := <-t.distrust:
				t.logger.Debug("the old inbox also failed otherwise", "reason", also)
			default:
			}
		}
	}
}

// consume returns why it stopped.
func (t *transport) consume(ctx context.Context, in *inbox, deliver func(plugins.Frame)) error {
	prefix := t.dataSubject(t.node, in.generation, "")
	// A pull smaller than one message would never be served. One by bytes alone asks for
	// a million messages, which a server with max_request_batch refuses.
	bytes := max(pullBytes, 4*int(t.data.MaxPayload()))
	var pull natsjs.PullConsumeOpt = natsjs.PullMaxBytes(bytes)
	if most := in.consumer.CachedInfo().Config.MaxRequestBatch; most > 0 {
		pull = natsjs.PullMaxMessagesWithBytesLimit(most, bytes)
	}
	consuming, err := in.consumer.Consume(
		func(m natsjs.Msg) {
			f := toFrame(m.Headers(), m.Data())
			f.Channel = strings.TrimPrefix(m.Subject(), prefix)
			deliver(f)
		},
		pull,
		natsjs.PullHeartbeat(heartbeat),
		natsjs.ConsumeErrHandler(func(_ natsjs.ConsumeContext, err error) { t.distrustInbox(err) }),
	)
	if err != nil {
		return err
	}
	closed := consuming.Closed()
	defer func() {
		consuming.Stop()
		<-closed
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-t.distrust:
		return err
	}
}
