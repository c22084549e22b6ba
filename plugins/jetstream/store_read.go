package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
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
	var reply struct {
		Error   *natsjs.APIError
		Message storedMessage
	}
	api := "STREAM.MSG.GET." + stream
	m, err := insist(ctx, s.conn, api, apiTimeout, func(ctx context.Context) (*nats.Msg, error) {
		return s.conn.RequestWithContext(ctx, natsjs.DefaultAPIPrefix+api, request.encode())
	})
	if err == nil {
		err = json.Unmarshal(m.Data, &reply)
	}
	s.noteSilence(err)
	if err == nil && reply.Error != nil && reply.Error.ErrorCode != natsjs.JSErrCodeMessageNotFound {
		err = reply.Error
	}
	return reply.Message, classify(err)
}

// Get takes the first message of a record's subject, so that junk published there
// later cannot undo a commit.
func (s *store) Get(ctx context.Context, v plugins.Volume, key string) ([]byte, error) {
	m, err := s.askLeader(ctx, s.streamOf(v), getRequest{Seq: 1, NextFor: s.recordSubject(v, key)})
	return m.Data, err
}

// Read uses a batched direct get, which needs no consumer. A position is the
// stream's sequence number.
func (s *store) Read(ctx context.Context, v plugins.Volume, log, after string, maxBytes int) ([]plugins.Entry, error) {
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
	request := getRequest{Seq: last + 1, NextFor: s.subjectOf(v, log)}
	entries, err := s.readAny(ctx, v, request, maxBytes)
	for i := range entries {
		entries[i].Channel = log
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
	batch, err := s.getBatch(ctx, v, request, maxBytes, apiTimeout)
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
	return []plugins.Entry{{Frame: toFrame(header, m.Data), Position: strconv.FormatUint(m.Seq, 10)}}, nil
}

// directGet returns the subject on which every replica of a volume answers.
func (s *store) directGet(v plugins.Volume) string {
	return natsjs.DefaultAPIPrefix + "DIRECT.GET." + s.streamOf(v)
}

// getBatch waits so long for a batch to begin. It returns what came before any error.
func (s *store) getBatch(ctx context.Context, v plugins.Volume, request getRequest, maxBytes int, patience time.Duration) (entries []plugins.Entry, err error) {
	request.Batch, request.MaxBytes = 4096, max(maxBytes, 1)
	err = s.conn.watch(ctx, s.directGet(v), func(ctx context.Context) (err error) {
		entries, err = s.collect(ctx, v, request, patience)
		return err
	})
	return entries, err
}

func (s *store) collect(ctx context.Context, v plugins.Volume, request getRequest, patience time.Duration) (entries []plugins.Entry, err error) {
	replies, err := s.conn.SubscribeSync(s.conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = replies.Unsubscribe() }()
	if err := s.conn.PublishRequest(s.directGet(v), replies.Subject, request.encode()); err != nil {
		return nil, err
	}
	for previous := "0"; ; patience = apiTimeout {
		m, err := nextReply(ctx, replies, patience)
		if err != nil {
			return entries, err
		}
		status := m.Header.Get("Status")
		if m.Header.Get(natsjs.StreamHeader) != "" {
			status = "" // a stored message's own header, so junk
		}
		switch {
		case status == "204" || status == "404": // the end of the batch, or of the log
			return entries, nil
		case status != "":
			return entries, fmt.Errorf("JetStream answered %s %s", status, m.Header.Get("Description"))
		case m.Header.Get(natsjs.LastSequenceHeader) != previous:
			return entries, errors.New("part of a batch was lost on its way")
		}
		previous = m.Header.Get(natsjs.SequenceHeader)
		entries = append(entries, plugins.Entry{Frame: toFrame(m.Header, m.Data), Position: previous})
	}
}
