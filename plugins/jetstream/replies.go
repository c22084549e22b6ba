package jetstream

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// A mailbox is a subscription. The client library's SubscribeSync would take half a megabyte for each.
type mailbox struct {
	*nats.Subscription
	messages chan *nats.Msg
}

// openMailbox subscribes, with room for so many messages.
func openMailbox(conn *nats.Conn, subject string, room int) (box mailbox, err error) {
	box.messages = make(chan *nats.Msg, room)
	box.Subscription, err = conn.ChanSubscribe(subject, box.messages)
	return box, err
}

// next bounds the silence between messages. A bound on them all would never
// let a big batch through a slow link.
func (box mailbox) next(ctx context.Context, patience time.Duration) (m *nats.Msg, err error) {
	select {
	case m = <-box.messages: // most have come already, and need no timer
	default:
		select {
		case m = <-box.messages:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(patience):
			return nil, errSilent
		}
	}
	if len(m.Data) == 0 && statusOf(m) == "503" {
		return m, nats.ErrNoResponders
	}
	return m, nil
}

func (box mailbox) close() { _ = box.Unsubscribe() } // fails only once the connection is closed

// spareMailboxes is how many a connection keeps between calls. A subscription with a wildcard
// costs the server more than a small write does, as it goes through its cache of subjects.
const spareMailboxes = 8

// replies are the answers to one call. Their subjects begin with prefix, which no other call has.
type replies struct {
	conn   *connection
	box    mailbox
	prefix string
	failed bool // more may be on their way
}

// expect makes ready for up to so many answers.
func (c *connection) expect(most int) (r *replies, err error) {
	r = &replies{conn: c}
	select {
	case r.box = <-c.spare:
		if cap(r.box.messages) < most {
			r.box.close()
		}
	default:
	}
	if cap(r.box.messages) < most {
		if r.box, err = openMailbox(c.Conn, c.NewInbox()+".*", max(most, maxBatch+1)); err != nil {
			return nil, err
		}
	}
	r.prefix = strings.TrimSuffix(r.box.Subject, "*") + strconv.FormatUint(c.calls.Add(1), 10) + "-"
	return r, nil
}

// next is that of the mailbox, less any late answers to an earlier call.
func (r *replies) next(ctx context.Context, patience time.Duration) (*nats.Msg, error) {
	for {
		if m, err := r.box.next(ctx, patience); m == nil || strings.HasPrefix(m.Subject, r.prefix) {
			r.failed = err != nil
			return m, err
		}
	}
}

func (r *replies) close() {
	if !r.failed {
		select {
		case r.conn.spare <- r.box:
			return
		default:
		}
	}
	r.box.close()
}

// statusOf returns the status with which a server answers in the place of a message, or "".
func statusOf(m *nats.Msg) string {
	if m.Header.Get(nats.JSStream) != "" {
		return "" // a stored message's own header, so junk
	}
	return m.Header.Get("Status")
}
