// Package events copies the JSON events of a JetStream stream into a continuous exchange. The stream's
// sequence is the position of each commit, so every event lands once, whatever crashes.
package events

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A Stream is the events of one JetStream stream, or of some of its subjects.
type Stream struct {
	stream  jetstream.Stream
	subject string
}

// Open finds a stream. subject may have wildcards, or be empty for all.
func Open(ctx context.Context, js jetstream.JetStream, name, subject string) (*Stream, error) {
	stream, err := js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("JetStream has no stream %q; check the name, whose case matters", name)
	} else if err != nil {
		return nil, fmt.Errorf("stream %q: %w", name, err)
	}
	return &Stream{stream, subject}, nil
}

func (s *Stream) name() string { return s.stream.CachedInfo().Config.Name }

// A position is how far a stream has been copied.
type position struct {
	Stream  string    `json:"stream"`
	Created time.Time `json:"created"` // when the stream was
	Subject string    `json:"subject,omitempty"`
	// Sequence and Time are of the last event.
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
	Skipped  int64     `json:"skipped,omitempty"` // by all runs
}

func (p position) String() string {
	text, _ := json.Marshal(p) // these types cannot fail
	return string(text)
}

// ErrElsewhere means that a producer's last commit has a position that is not in this stream.
var ErrElsewhere = errors.New("the last commit is of other events")

// resume reads the position of the last commit, which may be empty.
func (s *Stream) resume(last string) (position, error) {
	info := s.stream.CachedInfo()
	at := position{Stream: s.name(), Created: info.Created, Subject: s.subject}
	var was position
	switch {
	case last == "":
		return at, nil
	case json.Unmarshal([]byte(last), &was) != nil || was.Stream != at.Stream || was.Subject != at.Subject:
		return at, fmt.Errorf("%w: its position is %s", ErrElsewhere, last)
	// Servers of a cluster may give times of creation that differ a little, so that alone is no proof.
	case !at.Created.Equal(was.Created) && at.Created.After(was.Time):
		return at, fmt.Errorf("%w: stream %q has been deleted and made again since", ErrElsewhere, at.Stream)
	default:
		return was, nil
	}
}

// An event is a message of the stream.
type event struct {
	*jetstream.MsgMetadata
	data []byte
}

// read passes on the events after a position as they come, until visit returns an error or false.
//
// The client library's ordered consumer would wait for ever for a stream that was deleted, and go on
// in another of its name. So after any trouble this checks the stream, and then makes a new consumer.
func (s *Stream) read(ctx context.Context, at position, visit func(event) (more bool, err error)) error {
	for {
		var done bool
		var failed error
		err := s.consume(ctx, at.Sequence, func(e event) bool {
			var more bool
			at.Sequence, at.Time = e.Sequence.Stream, e.Timestamp
			more, failed = visit(e)
			done = failed != nil || !more
			return !done
		})
		refusal, isRefusal := errors.AsType[*jetstream.APIError](err)
		switch {
		case done:
			return failed
		case isRefusal && refusal.Code == http.StatusBadRequest:
			return fmt.Errorf("stream %q cannot be read: %w", at.Stream, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(250 * time.Millisecond):
		}
		// If the server stays away, the sink's own timeout ends ctx.
		if _, err := s.stream.Info(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
			return fmt.Errorf("stream %q has been deleted", at.Stream)
		} else if _, err := s.resume(at.String()); err != nil && at.Sequence > 0 {
			return err
		}
	}
}

// consume reads with one consumer, until visit returns false or anything goes wrong.
func (s *Stream) consume(ctx context.Context, after uint64, visit func(event) bool) error {
	consumer, err := s.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1, FilterSubject: s.subject,
		AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: time.Minute, MemoryStorage: true, Replicas: 1,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(256), jetstream.PullExpiry(5*time.Second), jetstream.PullHeartbeat(time.Second))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for delivered := uint64(1); ; delivered++ {
		m, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		switch about, err := m.Metadata(); {
		case err != nil || about.Sequence.Consumer != delivered:
			return errors.New("an event was lost on its way")
		case about.Sequence.Stream > after && !visit(event{about, m.Data()}):
			return nil
		}
	}
}
