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

// errNoAnswer is for a question that not even its own node has answered.
var errNoAnswer = errors.New("NATS does not answer")

// A survey has a connection of its own, so that neither a big answer nor a refused
// permission touches the data.
type survey struct {
	conn    *connection
	subject string
}

var _ plugins.NewsSurvey = (*survey)(nil)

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
	if err = s.serve("ask", answer); err == nil {
		err = s.conn.confirm(ctx)
	}
	if err != nil {
		s.conn.Close()
		return nil, err
	}
	return s, nil
}

func (s *survey) serve(question string, answer func() []byte) error {
	_, err := s.conn.Subscribe(s.subject+question, func(m *nats.Msg) {
		if strings.HasPrefix(m.Reply, s.subject+"answer.") {
			s.reply(m.Reply, answer)
		}
	})
	return err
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

func (s *survey) Ask(ctx context.Context) ([][]byte, error) { return s.ask(ctx, "ask") }

func (s *survey) Recall(ctx context.Context) ([][]byte, error) { return s.ask(ctx, "recall") }

func (s *survey) Remember(answer func() []byte) error { return s.serve("recall", answer) }

func (s *survey) Listen(hear func([]byte)) error {
	_, err := s.conn.Subscribe(s.subject+"news", func(m *nats.Msg) { hear(m.Data) })
	return err
}

func (s *survey) Tell(news []byte) error {
	if s.conn.isDown.Load() {
		return s.conn.down()
	}
	return s.conn.Publish(s.subject+"news", news)
}

func (s *survey) ask(ctx context.Context, question string) (answers [][]byte, err error) {
	replies, err := s.conn.SubscribeSync(s.subject + "answer." + rand.Text())
	if err != nil {
		return nil, err
	}
	defer func() { _ = replies.Unsubscribe() }()
	err = s.conn.watch(ctx, s.subject, func(ctx context.Context) error {
		if err := s.conn.PublishRequest(s.subject+question, replies.Subject, nil); err != nil {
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
		switch over := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil; {
		case over && len(answers) == 0:
			return nil, errNoAnswer
		case over:
			return answers, nil
		case err != nil:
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
