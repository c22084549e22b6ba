package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/plugins"
)

// A question goes to all nodes. Each replies at once with part 0, which is empty, so
// that the asker knows to wait for it. The rest of its answer ends with another empty part.
const (
	partHeader, answerHeader = "Part", "Answer"
	// lastCall is how long the asker waits for a node that it has not heard from.
	lastCall = 250 * time.Millisecond
)

// A survey has a connection of its own, so that neither a big answer nor a refused
// permission touches the data.
type survey struct {
	conn    *connection
	subject string
}

// OpenSurvey implements [plugins.SurveyDriver].
func (d Driver) OpenSurvey(ctx context.Context, options plugins.Options, answer func() []byte) (plugins.Survey, error) {
	config, err := configure(options.URL)
	if err != nil {
		return nil, err
	}
	s := &survey{subject: config.names.stats}
	if s.conn, err = d.connect(ctx, config, options, purpose{name: "stats"}); err != nil {
		return nil, fmt.Errorf("NATS at %s: %w", config.hosts, err)
	}
	_, err = s.conn.Subscribe(s.subject+"ask", func(m *nats.Msg) {
		if strings.HasPrefix(m.Reply, s.subject+"answer.") {
			s.reply(m.Reply, answer)
		}
	})
	if err == nil {
		err = s.conn.confirm(ctx)
	}
	if err != nil {
		s.conn.Close()
		return nil, err
	}
	return s, nil
}

func (s *survey) reply(subject string, answer func() []byte) {
	id, parts := rand.Text(), 0
	send := func(part []byte) { // one that is lost leaves a gap, which the asker sees
		_ = s.conn.PublishMsg(&nats.Msg{Subject: subject, Data: part, Header: nats.Header{answerHeader: {id}, partHeader: {strconv.Itoa(parts)}}})
		parts++
	}
	send(nil)
	for part := range slices.Chunk(answer(), int(s.conn.MaxPayload())-headerAllowance) {
		send(part)
	}
	send(nil)
}

func (s *survey) Ask(ctx context.Context) (answers [][]byte, err error) {
	replies, err := s.conn.SubscribeSync(s.subject + "answer." + rand.Text())
	if err != nil {
		return nil, err
	}
	defer func() { _ = replies.Unsubscribe() }()
	err = s.conn.watch(ctx, s.subject, func(ctx context.Context) error {
		if err := s.conn.PublishRequest(s.subject+"ask", replies.Subject, nil); err != nil {
			return err
		}
		answers, err = collect(ctx, replies)
		return err
	})
	return answers, err
}

func collect(ctx context.Context, replies *nats.Subscription) (answers [][]byte, err error) {
	coming, start := map[string][][]byte{}, time.Now()
	for {
		limit := lastCall
		if len(coming) > 0 || len(answers) == 0 {
			limit = apiTimeout
		}
		waiting, cancel := context.WithDeadline(ctx, start.Add(limit))
		m, err := replies.NextMsgWithContext(waiting)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			return answers, nil
		} else if err != nil {
			return nil, err
		}
		switch id := m.Header.Get(answerHeader); {
		case m.Header.Get(partHeader) != strconv.Itoa(len(coming[id])):
			delete(coming, id)
		case len(m.Data) > 0 || len(coming[id]) == 0:
			coming[id] = append(coming[id], m.Data)
		default:
			answers = append(answers, slices.Concat(coming[id]...))
			delete(coming, id)
		}
	}
}

func (s *survey) Close() error {
	s.conn.Close()
	return nil
}
