package jetstream

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
)

// replies is a subscription for the answers to one call. The client library's
// SubscribeSync would take half a megabyte each time.
type replies struct {
	*nats.Subscription
	messages chan *nats.Msg
}

// expect subscribes for up to so many messages.
func expect(conn *nats.Conn, subject string, most int) (r replies, err error) {
	r.messages = make(chan *nats.Msg, most)
	r.Subscription, err = conn.ChanSubscribe(subject, r.messages)
	return r, err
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

func (r replies) close() { _ = r.Unsubscribe() } // fails only once the connection is closed

// statusOf returns the status with which a server answers in the place of a message, or "".
func statusOf(m *nats.Msg) string {
	if m.Header.Get(nats.JSStream) != "" {
		return "" // a stored message's own header, so junk
	}
	return m.Header.Get("Status")
}
