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
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/support/expiring"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/direct"
)

type transport struct {
	*names
	node                   string
	maxAge, abandonedAfter time.Duration
	logger                 *slog.Logger
	control, data          *connection
	name                   *nats.Subscription
	incoming               *nats.Subscription // of control frames
	acks                   string             // the prefix of the subjects for publish acks
	// direct, if the URL asks for it, wraps this transport, which carries its announcements.
	direct    *direct.Transport
	directTLS bool

	inbox      atomic.Pointer[inbox]
	distrust   chan error // why the inbox should be replaced
	barred     chan error // a refusal that keeps this node from receiving
	discarding sync.WaitGroup

	mu        sync.Mutex
	peers     expiring.Map[string, *peer] // those heard from lately
	forbidden expiring.Map[string, error] // by node: a refusal that Send has yet to report
}

// askEvery spaces out publish acks, which serve only to explain a timeout.
const askEvery = 100 * time.Millisecond

// A peer is another node's inbox.
type peer struct {
	generation string
	askedAt    time.Time // for a publish ack
	refusal    error     // of the last frame that JetStream did not store
}

func newTransport(names *names, options plugins.Options) *transport {
	t := &transport{
		names: names, node: options.Node, maxAge: max(options.MaxAge, time.Second), abandonedAfter: abandonedAfter(options),
		logger: options.Logger, distrust: make(chan error, 1), barred: make(chan error, 1),
	}
	t.peers.TTL, t.forbidden.TTL = 10*time.Minute, time.Minute
	return t
}

func (t *transport) subscribe(ctx context.Context) (err error) {
	t.acks = t.data.NewInbox() + "."
	if _, err = t.data.Subscribe(t.acks+"*", t.noteAck); err != nil {
		return err
	}
	if t.incoming, err = t.control.SubscribeSync(t.controlSubject(t.node, "*")); err != nil {
		return err
	}
	return t.control.confirm(ctx)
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
		case errors.Is(err, nats.ErrReconnectBufExceeded) && f.Control:
			return t.control.down()
		case errors.Is(err, nats.ErrReconnectBufExceeded):
			return t.data.down()
		case err != nil:
			return err
		}
	}
	return t.takeRefusal(node)
}

func (t *transport) sendControl(node string, f plugins.Frame) error {
	m := toMessage(t.controlSubject(node, t.node), f)
	m.Header.Set(inboxHeader, t.inbox.Load().generation)
	if t.offersDirect() {
		m.Header.Set(directHeader, t.direct.Announce(node))
	}
	return t.control.PublishMsg(m)
}

// sendData does not wait for JetStream's ack, which releases nothing: the core
// keeps the frame until the receiving node has it.
func (t *transport) sendData(node string, f plugins.Frame) error {
	t.mu.Lock()
	p, ok := t.peers.Get(node)
	ask := ok && time.Since(p.askedAt) > askEvery
	if ask {
		p.askedAt = time.Now()
	}
	t.mu.Unlock()
	if !ok {
		return errors.New("its inbox is not known yet")
	}
	m := toMessage(t.dataSubject(node, p.generation, f.Channel), f)
	if ask {
		m.Reply = t.acks + node
	}
	return t.data.PublishMsg(m)
}

// noteAck keeps the reason why a frame was not stored, for Send to report.
func (t *transport) noteAck(m *nats.Msg) {
	refusal := errorIn(m.Data)
	if refusal != nil {
		refusal = fmt.Errorf("its inbox refused a frame: %w", refusal)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if p, ok := t.peers.Get(strings.TrimPrefix(m.Subject, t.acks)); ok {
		p.refusal = refusal
	}
}

// noteRefusal routes the refusal of what no call is waiting on: to Send if it
// concerns one other node, and to Receive if it keeps frames from arriving.
func (t *transport) noteRefusal(r *refusal) {
	under := func(prefix string) bool { return strings.HasPrefix(r.subject, prefix) }
	switch {
	case r.action == subscribing, under("$JS.") && strings.Contains(r.subject, ".API.CONSUMER.MSG.NEXT."):
		select {
		case t.barred <- r:
		default:
		}
	case under(t.frames), under(t.controls):
		t.mu.Lock()
		defer t.mu.Unlock()
		t.forbidden.Put(strings.Split(r.subject, ".")[2], r)
	}
}

func (t *transport) takeRefusal(node string) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err, _ = t.forbidden.Get(node); err != nil {
		t.forbidden.Put(node, nil)
		return err
	}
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
	group.Go(func() error {
		select {
		case err := <-t.barred:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return group.Wait()
}

func (t *transport) receiveControl(ctx context.Context, deliver func(plugins.Frame)) error {
	for {
		m, err := t.incoming.NextMsgWithContext(ctx)
		switch {
		case errors.Is(err, nats.ErrSlowConsumer):
			continue // control frames repeat
		case errors.Is(err, nats.ErrNoResponders): // junk that looks like the server's answer to a request
			m = new(nats.Msg)
		case errors.Is(err, nats.ErrConnectionClosed), errors.Is(err, nats.ErrBadSubscription):
			return plugins.Permanent(fmt.Errorf("NATS closed the connection: %w", errors.Join(err, t.control.LastError())))
		case err != nil:
			return err
		}
		from := strings.TrimPrefix(m.Subject, t.controlSubject(t.node, ""))
		t.learn(from, m.Header.Get(inboxHeader))
		if t.offersDirect() {
			t.direct.Hear(from, m.Header.Get(directHeader))
		} else if t.direct != nil {
			t.direct.Hear(from, "") // which ends the link
		}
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
	if err := t.data.deleteStream(ctx, t.inbox.Load().stream, time.Second); errors.Is(err, plugins.ErrPermanent) {
		return fmt.Errorf("cannot delete this node's inbox: %w", err)
	}
	return nil
}

func (t *transport) disconnect() {
	t.discarding.Wait()
	for _, c := range []*connection{t.control, t.data} {
		if c != nil {
			c.Close()
		}
	}
}
