package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// A getRequest asks JetStream for stored messages.
type getRequest struct {
	Seq      uint64 `json:"seq,omitempty"`
	NextFor  string `json:"next_by_subj,omitempty"`
	LastFor  string `json:"last_by_subj,omitempty"`
	Batch    int    `json:"batch,omitempty"`
	MaxBytes int    `json:"max_bytes,omitempty"`
}

func (r getRequest) encode() []byte {
	text, _ := json.Marshal(r) // strings and numbers cannot fail
	return text
}

// A storedMessage has the sequence 0 if there is none.
type storedMessage struct {
	Subject string
	Seq     uint64
	Data    []byte
	Header  []byte `json:"hdrs"`
}

// askLeader returns one message. The client library would ask any replica, which
// may be behind.
func (s *store) askLeader(ctx context.Context, stream string, request getRequest) (storedMessage, error) {
	reply, err := query[struct{ Message storedMessage }](ctx, s.conn, "STREAM.MSG.GET."+stream, request.encode())
	s.noteSilence(err)
	if codeOf(err) == natsjs.JSErrCodeMessageNotFound {
		err = nil
	}
	return reply.Message, classify(err)
}

// Get takes the first message of a record's subject, so that junk published there
// later cannot undo a commit.
func (s *store) Get(ctx context.Context, v plugins.Volume, key string) ([]byte, error) {
	m, err := s.askLeader(ctx, s.streamOf(v), getRequest{Seq: 1, NextFor: s.recordSubject(v, key)})
	return m.Data, err
}

func (s *store) Read(ctx context.Context, v plugins.Volume, log, after string, maxBytes int) ([]plugins.Entry, error) {
	return s.readOn(ctx, v, s.subjectOf(v, ""), log, after, maxBytes)
}

func (s *store) Scan(ctx context.Context, v plugins.Volume, prefix, after string, maxBytes int) ([]plugins.Entry, error) {
	return s.readOn(ctx, v, s.recordSubject(v, ""), prefix+".>", after, maxBytes)
}

func (s *store) Count(ctx context.Context, v plugins.Volume, prefix string) (map[string]uint64, error) {
	state, err := s.countSubjects(ctx, s.streamOf(v), s.subjectOf(v, prefix+".>"))
	logs := make(map[string]uint64, len(state.Subjects))
	for subject, n := range state.Subjects {
		logs[strings.TrimPrefix(subject, s.subjectOf(v, ""))] = n
	}
	return logs, err
}

// countSubjects asks a stream's leader how many messages each subject has that matches a filter.
func (s *store) countSubjects(ctx context.Context, stream, filter string) (natsjs.StreamState, error) {
	request, _ := json.Marshal(map[string]string{"subjects_filter": filter}) // strings cannot fail
	info, err := query[natsjs.StreamInfo](ctx, s.conn, "STREAM.INFO."+stream, request)
	return info.State, classify(err)
}

// readOn returns the next messages whose subjects are base followed by what matches pattern,
// with that as their Channel. It uses direct gets, which need no consumer. A position is the
// stream's sequence number.
func (s *store) readOn(ctx context.Context, v plugins.Volume, base, pattern, after string, maxBytes int) ([]plugins.Entry, error) {
	last, err := strconv.ParseUint(after, 10, 63)
	if err != nil && after != "" {
		return nil, plugins.Permanent(fmt.Errorf("%q is not a position in JetStream", after))
	}
	select {
	case s.reading <- struct{}{}:
		defer func() { <-s.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	entries, err := s.readAny(ctx, v, getRequest{Seq: last + 1, NextFor: base + pattern}, maxBytes)
	for i := range entries {
		entries[i].Channel = strings.TrimPrefix(entries[i].Channel, base)
	}
	if len(entries) > 0 {
		return entries, nil
	}
	return nil, classify(err)
}

// waryFor is how long reads allow for a dead replica after a server did not answer.
// A cluster takes over a minute to notice a server that hangs, and meanwhile gives
// it its share of the direct gets.
const waryFor = time.Minute

// readAny reads a batch from any replica. If that one is behind or silent, it makes
// do with one message from the leader. It returns what came before any error.
func (s *store) readAny(ctx context.Context, v plugins.Volume, request getRequest, maxBytes int) ([]plugins.Entry, error) {
	patience := apiTimeout
	if v.Replicas > 1 {
		patience = answerWithin
	}
	if silence := s.silence.Load(); v.Replicas > 1 && silence != nil && time.Since(*silence) < waryFor {
		start := time.Now()
		first, err := s.readLeader(ctx, v, request)
		if len(first) == 0 {
			return nil, err
		}
		// The leader has shown how long an answer takes.
		if batch, err := s.getBatch(ctx, v, request, maxBytes, 100*time.Millisecond+4*time.Since(start)); len(batch) > 0 || isPermanent(err) {
			return batch, err
		}
		return first, nil
	}
	batch, err := s.getBatch(ctx, v, request, maxBytes, patience)
	s.noteSilence(err)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, s.unheard(ctx, v)
	case err == nil && len(batch) == 0 && v.Replicas > 1:
		return s.readLeader(ctx, v, request)
	default:
		return batch, err
	}
}

func (s *store) noteSilence(err error) {
	if errors.Is(err, errSilent) {
		s.silence.Store(new(time.Now()))
	}
}

func (s *store) readLeader(ctx context.Context, v plugins.Volume, request getRequest) ([]plugins.Entry, error) {
	m, err := s.askLeader(ctx, s.streamOf(v), request)
	if err != nil || m.Seq == 0 {
		return nil, err
	}
	header, _ := nats.DecodeHeadersMsg(m.Header) // junk may have none, and the core passes over it
	return []plugins.Entry{toEntry(m.Subject, header, m.Data, strconv.FormatUint(m.Seq, 10))}, nil
}

func toEntry(subject string, header nats.Header, payload []byte, position string) plugins.Entry {
	entry := plugins.Entry{Frame: toFrame(header, payload), Position: position}
	entry.Channel = subject
	return entry
}
