package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// maxPublish is about the most that waits for its acks at once.
const maxPublish = 16 << 20

var errUndecided = errors.New("a write is still being decided")

func (s *store) Append(ctx context.Context, v plugins.Volume, frames []plugins.Frame) error {
	var batch []*nats.Msg
	size := 0
	for i, f := range frames {
		batch = append(batch, toMessage(s.subjectOf(v, f.Channel), f))
		size += f.Size() + headerAllowance
		if size >= maxPublish || i == len(frames)-1 {
			if err := s.growAhead(ctx, v, int64(size)); err != nil {
				return classify(err)
			}
			if _, err := s.write(ctx, v, batch); err != nil {
				return classify(err)
			}
			batch, size = nil, 0
		}
	}
	return nil
}

// write stores messages in order, and returns the sequence of the last. It raises the stream's cap if it has to.
func (s *store) write(ctx context.Context, v plugins.Volume, messages []*nats.Msg) (uint64, error) {
	for {
		stored, err := s.publish(ctx, s.subjectOf(v, ""), messages, apiTimeout)
		switch {
		case err == nil:
			return stored[len(stored)-1], nil
		case isUnheard(err):
			return 0, s.unheard(ctx, v)
		case errors.Is(err, errSilent) && s.cannotWrite(ctx, s.streamOf(v), s.recordSubject(v, "weir.probe")):
			return 0, errCannotWrite
		case !isAtCap(err):
			return 0, err
		}
		// A full stream still takes smaller messages, so all from the first that it refused go again.
		messages = messages[len(stored):]
		need := 0
		for _, m := range messages {
			need += m.Size() + headerAllowance
		}
		if err := s.grow(ctx, s.streamOf(v), int64(need)); err != nil {
			return 0, err
		}
	}
}

// errCannotWrite is only an inference from silence, so the write may yet be made.
var errCannotWrite = fmt.Errorf("%w on the server's disk, or it cannot write there (%w); a stock nats-server then takes "+
	"nothing more for this exchange until it is restarted, or the exchange deleted", plugins.ErrStoreFull, os.ErrDeadlineExceeded)

// cannotWrite reports whether a stream's only server answers questions, and yet neither stores
// an empty message on a subject nor refuses it. That is the only sign that it gives of a write
// that failed, after which the stream takes no other.
func (s *store) cannotWrite(ctx context.Context, stream, subject string) bool {
	before, err := s.conn.stream(ctx, stream, answerWithin)
	if err != nil || before.CachedInfo().Config.Replicas > 1 {
		return false
	}
	if _, err := s.publish(ctx, subject, []*nats.Msg{{Subject: subject}}, 2*answerWithin); !errors.Is(err, errSilent) {
		return false
	}
	after, err := s.conn.stream(ctx, stream, answerWithin)
	if err != nil {
		return false
	}
	was, is := before.CachedInfo(), after.CachedInfo()
	return is.Created.Equal(was.Created) && is.State.LastSeq == was.State.LastSeq
}

// publish sends messages whose subjects all begin with under. It returns the sequences of those,
// from the first, that were stored, and why the next was not.
func (s *store) publish(ctx context.Context, under string, messages []*nats.Msg, patience time.Duration) (stored []uint64, err error) {
	err = s.conn.watch(ctx, under, func(ctx context.Context) error {
		acks := s.answers.expect(len(messages))
		defer acks.close()
		for i, m := range messages {
			m.Reply = acks.subject + strconv.Itoa(i)
			if err := s.conn.PublishMsg(m); err != nil {
				return err
			}
		}
		sequences, refusals := make([]uint64, len(messages)), slices.Repeat([]error{errSilent}, len(messages))
		for range messages {
			ack, err := acks.next(ctx, patience)
			if err != nil {
				return err
			}
			if i, err := strconv.Atoi(strings.TrimPrefix(ack.Subject, acks.subject)); err == nil && i >= 0 && i < len(messages) {
				sequences[i], refusals[i] = parseAck(ack.Data)
			}
		}
		for len(stored) < len(messages) && refusals[len(stored)] == nil {
			stored = sequences[:len(stored)+1]
		}
		return cmp.Or(refusals...)
	})
	return stored, err
}

// record returns the message that writes a record, unless there is one.
func (s *store) record(v plugins.Volume, key string, value []byte) []*nats.Msg {
	return []*nats.Msg{{Subject: s.recordSubject(v, key), Data: value, Header: nats.Header{natsjs.ExpectedLastSubjSeqHeader: {"0"}}}}
}

func (s *store) Claim(ctx context.Context, v plugins.Volume, key string, value []byte) ([]byte, error) {
	_, err := s.write(ctx, v, s.record(v, key, value))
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
