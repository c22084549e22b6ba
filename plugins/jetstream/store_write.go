package jetstream

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// maxPublish is about the most that waits for its acks at once.
const maxPublish = 16 << 20

var errUndecided = errors.New("a claim is still being decided")

func (s *store) Append(ctx context.Context, v plugins.Volume, frames []plugins.Frame) error {
	var batch []*nats.Msg
	size := 0
	for i, f := range frames {
		batch = append(batch, toMessage(s.subjectOf(v, f.Channel), f))
		if size += f.Size(); size >= maxPublish || i == len(frames)-1 {
			s.makeRoom(ctx, v, int64(size))
			if err := s.write(ctx, v, batch); err != nil {
				return classify(err)
			}
			batch, size = nil, 0
		}
	}
	return nil
}

// write stores messages in order, and raises the stream's cap if it has to.
func (s *store) write(ctx context.Context, v plugins.Volume, messages []*nats.Msg) error {
	for {
		stored, err := s.publish(ctx, s.subjectOf(v, ""), messages)
		if isUnheard(err) {
			return s.unheard(ctx, v)
		} else if codeOf(err) != codeStreamFull || !strings.Contains(err.Error(), "maximum bytes") {
			return err
		}
		// A full stream still takes smaller messages, so all from the first that it
		// refused go again.
		messages = messages[stored:]
		need := 0
		for _, m := range messages {
			need += m.Size() + headerAllowance
		}
		if err := s.grow(ctx, v, int64(need)); err != nil {
			return err
		}
	}
}

// publish returns how many of the messages, from the first, were stored, and why
// the next was not. Their subjects all begin with under.
func (s *store) publish(ctx context.Context, under string, messages []*nats.Msg) (stored int, err error) {
	err = s.conn.watch(ctx, under, func(ctx context.Context) (err error) {
		stored, err = s.exchange(ctx, messages)
		return err
	})
	return stored, err
}

// exchange sends messages, and collects their acks.
func (s *store) exchange(ctx context.Context, messages []*nats.Msg) (int, error) {
	prefix := s.conn.NewInbox() + "."
	acks, err := s.conn.SubscribeSync(prefix + "*")
	if err != nil {
		return 0, err
	}
	defer func() { _ = acks.Unsubscribe() }()
	for i, m := range messages {
		m.Reply = prefix + strconv.Itoa(i)
		if err := s.conn.PublishMsg(m); err != nil {
			return 0, err
		}
	}
	refusals := slices.Repeat([]error{errSilent}, len(messages))
	for range messages {
		ack, err := nextReply(ctx, acks, apiTimeout)
		if err != nil {
			return 0, err
		}
		if i, err := strconv.Atoi(strings.TrimPrefix(ack.Subject, prefix)); err == nil && i >= 0 && i < len(messages) {
			refusals[i] = refusalIn(ack)
		}
	}
	if i := slices.IndexFunc(refusals, func(err error) bool { return err != nil }); i >= 0 {
		return i, refusals[i]
	}
	return len(messages), nil
}

func (s *store) Claim(ctx context.Context, v plugins.Volume, key string, value []byte) ([]byte, error) {
	m := &nats.Msg{Subject: s.recordSubject(v, key), Data: value, Header: nats.Header{natsjs.ExpectedLastSubjSeqHeader: {"0"}}}
	err := s.write(ctx, v, []*nats.Msg{m})
	if err == nil {
		return value, nil
	} else if code := codeOf(err); code != codeDecided && code != codeDeciding {
		return nil, classify(err)
	}
	if value, err = s.Get(ctx, v, key); value == nil && err == nil {
		err = errUndecided
	}
	return value, err
}
