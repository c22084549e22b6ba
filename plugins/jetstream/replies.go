package jetstream

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// replies are the answers to one call.
type replies struct {
	subject  string
	messages chan *nats.Msg
	close    func()
}

// subscribe is for up to so many messages. The client library's SubscribeSync would take
// half a megabyte each time.
func subscribe(conn *nats.Conn, subject string, most int) (replies, error) {
	messages := make(chan *nats.Msg, most)
	subscription, err := conn.ChanSubscribe(subject, messages)
	return replies{subject, messages, func() { _ = subscription.Unsubscribe() }}, err // that fails only once the connection is closed
}

// A switchboard lets calls share one subscription. One of their own, with a wildcard, would cost
// the server more than a small write does, as it goes through its cache of subjects for each.
type switchboard struct {
	prefix string
	calls  atomic.Uint64
	open   sync.Map // the messages of each call under way, by its subject
}

func (b *switchboard) start(conn *nats.Conn) error {
	b.prefix = conn.NewInbox() + "."
	subscription, err := conn.Subscribe(b.prefix+"*", b.deliver)
	if err != nil {
		return err
	}
	return subscription.SetPendingLimits(-1, -1) // the calls bound what they ask for
}

// expect makes ready for up to so many answers. Their subjects may add digits to that of the replies.
func (b *switchboard) expect(most int) replies {
	subject, messages := b.prefix+strconv.FormatUint(b.calls.Add(1), 10)+"-", make(chan *nats.Msg, most)
	b.open.Store(subject, messages)
	return replies{subject, messages, func() { b.open.Delete(subject) }}
}

// deliver drops an answer that comes late, or is one too many.
func (b *switchboard) deliver(m *nats.Msg) {
	if messages, ok := b.open.Load(strings.TrimRight(m.Subject, "0123456789")); ok {
		select {
		case messages.(chan *nats.Msg) <- m:
		default:
		}
	}
}

// next bounds the silence between replies. A bound on them all would never
// let a big batch through a slow link.
func (r replies) next(ctx context.Context, patience time.Duration) (m *nats.Msg, err error) {
	select {
	case m = <-r.messages: // most have come already, and need no timer
	default:
		select {
		case m = <-r.messages:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(patience):
			return nil, errSilent
		}
	}
	if len(m.Data) == 0 && statusOf(m) == "503" {
		return nil, nats.ErrNoResponders
	}
	return m, nil
}

// statusOf returns the status with which a server answers in the place of a message, or "".
func statusOf(m *nats.Msg) string {
	if m.Header.Get(nats.JSStream) != "" {
		return "" // a stored message's own header, so junk
	}
	return m.Header.Get("Status")
}
