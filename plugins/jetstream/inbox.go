package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

const (
	// inboxBytes caps an inbox. Credit keeps it far emptier; if it does fill, new
	// frames are refused and sent again.
	inboxBytes = 64 << 20
	pullBytes  = 8 << 20
	heartbeat  = time.Second

	apiTimeout = 5 * time.Second
	// openPatience covers a cluster that is electing a leader.
	openPatience = 20 * time.Second
	// After abandonedAfter without a pull, the server deletes an inbox's consumer,
	// and then any node sweeps the stream.
	abandonedAfter = time.Minute

	generationLength = 12
)

// An inbox is a stream with one consumer. Its name and subjects are never used
// again: a deleted stream can revive when its server returns, and would then
// acknowledge frames that nobody reads.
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
		err := t.newInbox(ctx)
		var refusal *natsjs.APIError
		switch {
		case err == nil:
			return nil
		case isDisabled(err):
			return errDisabled
		case errors.As(err, &refusal) && refusal.Code != 503, time.Since(start) > openPatience:
			return fmt.Errorf("cannot create this node's inbox, a memory stream of %d MiB: %w", inboxBytes>>20, err)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

var errDisabled = errors.New("JetStream is not enabled; start the server with --jetstream")

func isDisabled(err error) bool {
	return errors.Is(err, nats.ErrNoResponders) || errors.Is(err, natsjs.ErrJetStreamNotEnabled) || errors.Is(err, natsjs.ErrJetStreamNotEnabledForAccount)
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(200 * time.Millisecond):
		return nil
	}
}

func (t *transport) newInbox(ctx context.Context) error {
	in := &inbox{generation: rand.Text()[:generationLength]}
	in.stream = streamPrefix + t.node + "_" + in.generation
	creating, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	stream, err := t.js.CreateStream(creating, natsjs.StreamConfig{
		Name: in.stream, Subjects: []string{dataSubject(t.node, in.generation, ">")},
		Retention: natsjs.WorkQueuePolicy, Storage: natsjs.MemoryStorage, Replicas: 1,
		Discard: natsjs.DiscardNew, MaxBytes: inboxBytes, MaxAge: t.maxAge,
	})
	if err == nil {
		in.consumer, err = stream.CreateConsumer(creating, natsjs.ConsumerConfig{
			Name: "node", AckPolicy: natsjs.AckExplicitPolicy, MaxAckPending: -1, InactiveThreshold: abandonedAfter,
		})
	}
	if err != nil {
		// The stream may exist all the same.
		deleting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		t.deleteStream(deleting, in.stream)
		return err
	}
	t.inbox.Store(in)
	return nil
}

// deleteStream does its best. A later sweep gets what it misses.
func (t *transport) deleteStream(ctx context.Context, name string) {
	if err := t.js.DeleteStream(ctx, name); err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
		t.logger.Debug("an old inbox was not deleted", "stream", name, "error", err)
	}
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
		old := t.inbox.Load()
		err := t.consume(ctx, old, deliver)
		for err != nil {
			if t.data.IsClosed() {
				return plugins.Permanent(fmt.Errorf("NATS closed the connection: %w", errors.Join(err, t.data.LastError())))
			}
			if err := pause(ctx); err != nil {
				return err
			}
			t.logger.Info("replacing the inbox", "reason", err)
			select {
			case also := <-t.distrust:
				t.logger.Debug("the old inbox also failed otherwise", "reason", also)
			default:
			}
			deleting, cancel := context.WithTimeout(ctx, time.Second)
			t.deleteStream(deleting, old.stream)
			cancel()
			err = t.newInbox(ctx)
		}
	}
}

// consume returns why it stopped.
func (t *transport) consume(ctx context.Context, in *inbox, deliver func(plugins.Frame)) error {
	prefix := dataSubject(t.node, in.generation, "")
	consuming, err := in.consumer.Consume(
		func(m natsjs.Msg) {
			_ = m.Ack() // if this is lost the frame comes twice, which is harmless
			f := toFrame(m.Headers(), m.Data())
			f.Channel = strings.TrimPrefix(m.Subject(), prefix)
			deliver(f)
		},
		// A pull smaller than one message would never be served.
		natsjs.PullMaxBytes(max(pullBytes, 4*int(t.data.MaxPayload()))),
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

// keepTidy sweeps the inboxes that killed nodes and dead servers left behind.
func (t *transport) keepTidy(ctx context.Context) error {
	for {
		// The lister's goroutine ends only when its channel has been drained.
		var stale []string
		for info := range t.js.ListStreams(ctx, natsjs.WithStreamListSubject(dataPrefix+">")).Info() {
			name := info.Config.Name
			own := len(info.Config.Subjects) == 1 && strings.HasPrefix(info.Config.Subjects[0], dataPrefix+t.node+".")
			superseded := own && info.Created.Before(t.inbox.Load().consumer.CachedInfo().Created)
			abandoned := info.State.Consumers == 0 && info.TimeStamp.Sub(info.Created) > abandonedAfter
			if strings.HasPrefix(name, streamPrefix) && name != t.inbox.Load().stream && (superseded || abandoned) {
				stale = append(stale, name)
			}
		}
		for _, name := range stale {
			t.deleteStream(ctx, name)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(abandonedAfter):
		}
		t.mu.Lock()
		t.peers.Advance(abandonedAfter)
		t.mu.Unlock()
	}
}
