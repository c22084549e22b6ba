package jetstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/expiring"
	"github.com/weir/weir/plugins"
)

type transport struct {
	node          string
	maxAge        time.Duration
	logger        *slog.Logger
	control, data *nats.Conn
	js            natsjs.JetStream
	name          *nats.Subscription
	controls      *nats.Subscription
	acks          string // the prefix of the subjects for publish acks

	inbox    atomic.Pointer[inbox]
	distrust chan error // why the inbox should be replaced

	mu    sync.Mutex
	peers expiring.Map[string, *peer] // those heard from lately
}

// A peer is another node's inbox.
type peer struct {
	generation string
	refusal    error // of the last frame that JetStream did not store
}

func newTransport(options plugins.Options) *transport {
	t := &transport{node: options.Node, maxAge: max(options.MaxAge, time.Second), logger: options.Logger, distrust: make(chan error, 1)}
	t.peers.TTL = 10 * time.Minute
	return t
}

func (t *transport) subscribe(ctx context.Context) (err error) {
	t.acks = t.data.NewInbox() + "."
	if _, err = t.data.Subscribe(t.acks+"*", t.noteAck); err != nil {
		return err
	}
	if t.controls, err = t.control.SubscribeSync(controlSubject(t.node, "*")); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	return t.control.FlushWithContext(ctx)
}

func (t *transport) MaxFrame() int { return int(t.data.MaxPayload()) - headerAllowance }

func (t *transport) Send(ctx context.Context, node string, frames []plugins.Frame) error {
	for _, f := range frames {
		if err := ctx.Err(); err != nil {
			return err
		}
		send := t.sendData
		if f.Control {
			send = t.sendControl
		}
		switch err := send(node, f); {
		case errors.Is(err, nats.ErrMaxPayload), errors.Is(err, nats.ErrConnectionClosed):
			return plugins.Permanent(err)
		case errors.Is(err, nats.ErrReconnectBufExceeded):
			return errors.New("the connection to NATS is down")
		case err != nil:
			return err
		}
	}
	return t.takeRefusal(node)
}

func (t *transport) sendControl(node string, f plugins.Frame) error {
	m := toMessage(controlSubject(node, t.node), f)
	m.Header.Set(inboxHeader, t.inbox.Load().generation)
	return t.control.PublishMsg(m)
}

// sendData does not wait for JetStream's ack, which releases nothing: the core
// keeps the frame until the receiving node has it.
func (t *transport) sendData(node string, f plugins.Frame) error {
	t.mu.Lock()
	p, ok := t.peers.Get(node)
	t.mu.Unlock()
	if !ok {
		return errors.New("its inbox is not known yet")
	}
	m := toMessage(dataSubject(node, p.generation, f.Channel), f)
	m.Reply = t.acks + node
	return t.data.PublishMsg(m)
}

// noteAck keeps the reason why a frame was not stored, for Send to report.
func (t *transport) noteAck(m *nats.Msg) {
	refusal := refusalIn(m)
	if refusal != nil {
		refusal = fmt.Errorf("its inbox refused a frame: %w", refusal)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if p, ok := t.peers.Get(strings.TrimPrefix(m.Subject, t.acks)); ok {
		p.refusal = refusal
	}
}

func (t *transport) takeRefusal(node string) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p, ok := t.peers.Get(node); ok {
		err, p.refusal = p.refusal, nil
	}
	return err
}

func (t *transport) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.receiveControl(ctx, deliver) })
	group.Go(func() error { return t.receiveData(ctx, deliver) })
	group.Go(func() error { return t.keepTidy(ctx) })
	return group.Wait()
}

func (t *transport) receiveControl(ctx context.Context, deliver func(plugins.Frame)) error {
	for {
		m, err := t.controls.NextMsgWithContext(ctx)
		switch {
		case errors.Is(err, nats.ErrSlowConsumer):
			continue // control frames repeat
		case errors.Is(err, nats.ErrConnectionClosed), errors.Is(err, nats.ErrBadSubscription):
			return plugins.Permanent(fmt.Errorf("NATS closed the connection: %w", errors.Join(err, t.control.LastError())))
		case err != nil:
			return err
		}
		t.learn(strings.TrimPrefix(m.Subject, controlSubject(t.node, "")), m.Header.Get(inboxHeader))
		f := toFrame(m.Header, m.Data)
		f.Control = true
		deliver(f)
	}
}

// learn notes a node's inbox. The core always exchanges control frames before
// data, and goes on doing so, so nobody has to ask.
func (t *transport) learn(node, generation string) {
	if !isGeneration(generation) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	p, ok := t.peers.Get(node)
	if !ok || p.generation != generation {
		p = &peer{generation: generation}
	}
	t.peers.Put(node, p)
}

func (t *transport) Close() error {
	defer t.disconnect()
	// Whatever fails here, the server forgets the name, and others sweep the inbox.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = t.name.Unsubscribe()
	if t.control.IsConnected() {
		_ = t.control.FlushWithContext(ctx)
	}
	t.deleteStream(ctx, t.inbox.Load().stream)
	return nil
}

func (t *transport) disconnect() {
	t.control.Close()
	t.data.Close()
}
