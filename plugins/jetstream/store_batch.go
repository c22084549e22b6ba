package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// maxBatch is the most messages that one read returns.
const maxBatch = 1024

// directGet returns the subject on which every replica of a volume answers.
func (s *store) directGet(v plugins.Volume) string { return s.conn.api + "DIRECT.GET." + s.streamOf(v) }

// getBatch waits so long for a batch to begin. It returns what came before any error.
func (s *store) getBatch(ctx context.Context, v plugins.Volume, request getRequest, maxBytes int, patience time.Duration) (entries []plugins.Entry, err error) {
	request.Batch, request.MaxBytes = maxBatch, max(maxBytes, 1)
	err = s.conn.watch(ctx, s.directGet(v), func(ctx context.Context) (err error) {
		entries, err = s.collect(ctx, v, request, patience)
		return err
	})
	return entries, err
}

func (s *store) collect(ctx context.Context, v plugins.Volume, request getRequest, patience time.Duration) (entries []plugins.Entry, err error) {
	answers := s.answers.expect(maxBatch + 1)
	defer answers.close()
	ask := func() error { return s.conn.PublishRequest(s.directGet(v), answers.subject, request.encode()) }
	if err := ask(); err != nil {
		return nil, err
	}
	// Each message of a batch names the one before it.
	for previous := "0"; ; {
		m, err := answers.next(ctx, patience)
		if err != nil {
			return entries, err
		}
		before := serverHeader(m, natsjs.LastSequenceHeader)
		switch status := statusOf(m); {
		case status == "204" || status == "404": // the end of the batch, or of the log
			return entries, nil
		case status != "":
			return entries, fmt.Errorf("JetStream answered %s %s", status, m.Header.Get("Description"))
		case before != "" && before != previous:
			return entries, errors.New("part of a batch was lost on its way")
		}
		position := serverHeader(m, natsjs.SequenceHeader)
		entries = append(entries, toEntry(serverHeader(m, natsjs.SubjectHeader), m.Header, m.Data, position))
		if before != "" {
			previous, patience = position, apiTimeout
			continue
		}

		// A server of version 2.10 knows no batches, and has sent one message.
		seq, err := strconv.ParseUint(position, 10, 63)
		request.Seq, request.Batch, request.MaxBytes = seq+1, request.Batch-1, request.MaxBytes-len(m.Data)
		if err != nil || request.Batch == 0 || request.MaxBytes <= 0 {
			return entries, err
		}
		if err := ask(); err != nil {
			return entries, err
		}
	}
}

// serverHeader returns a header that the server adds to a stored message, after any that
// junk of the same name has.
func serverHeader(m *nats.Msg, name string) string {
	if values := m.Header[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}
