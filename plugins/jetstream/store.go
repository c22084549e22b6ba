package jetstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

const (
	storePrefix  = "weir.store."
	volumePrefix = "WEIR_STORE_"
	labelKey     = "weir.label" // in a stream's metadata
)

// The codes of JetStream's errors that its client has no name for.
const (
	codeNoStorage   natsjs.ErrorCode = 10047
	codeStreamFull  natsjs.ErrorCode = 10077
	codeServerFull  natsjs.ErrorCode = 10023
	codeAccountFull natsjs.ErrorCode = 10002
	// These two refuse an expected sequence. The second, in a cluster, says that
	// another message is being decided.
	codeDecided                   = natsjs.JSErrCodeStreamWrongLastSequence
	codeDeciding natsjs.ErrorCode = 10164
)

// A store keeps each volume in a file stream, whose subjects begin with the
// volume's name and generation.
type store struct {
	conn *nats.Conn
	js   natsjs.JetStream
	// reading bounds the batches that are on their way at once, and with that the
	// file blocks that the server has loaded for them.
	reading chan struct{}
}

// OpenStore implements [plugins.StoreDriver].
func (d Driver) OpenStore(ctx context.Context, options plugins.Options) (plugins.Store, error) {
	servers, err := describe(options.URL)
	if err != nil {
		return nil, err
	}
	s := &store{reading: make(chan struct{}, 4)}
	if s.conn, err = d.connect(ctx, options, "store"); err == nil {
		s.js, err = natsjs.New(s.conn)
	}
	if err == nil {
		asking, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		if _, probe := s.js.AccountInfo(asking); isDisabled(probe) {
			err = errDisabled
		}
	}
	if err != nil {
		s.conn.Close()
		return nil, fmt.Errorf("NATS at %s: %w", servers, err)
	}
	return s, nil
}

// MaxFrame leaves room for the headers that a direct get adds.
func (s *store) MaxFrame() int { return int(s.conn.MaxPayload()) - 2*headerAllowance }

func (s *store) Close() error {
	s.conn.Close()
	return nil
}

func streamOf(v plugins.Volume) string { return volumePrefix + v.Name + "_" + v.Generation }

func subjectOf(v plugins.Volume, rest string) string {
	return storePrefix + v.Name + "." + v.Generation + "." + rest
}

func codeOf(err error) natsjs.ErrorCode {
	if refusal := new(natsjs.APIError); errors.As(err, &refusal) {
		return refusal.ErrorCode
	}
	return 0
}

// classify marks what is not worth repeating.
func classify(err error) error {
	refusal := new(natsjs.APIError)
	switch code := codeOf(err); {
	case errors.Is(err, natsjs.ErrStreamNotFound):
		return plugins.ErrNotFound
	case code == codeNoStorage, code == codeServerFull, code == codeAccountFull:
		return plugins.ErrStoreFull
	case errors.Is(err, nats.ErrReconnectBufExceeded):
		return errors.New("the connection to NATS is down")
	case errors.As(err, &refusal) && refusal.Code != 503, errors.Is(err, nats.ErrMaxPayload), errors.Is(err, nats.ErrConnectionClosed):
		return plugins.Permanent(err)
	default:
		return err
	}
}

// with acts on the stream of a volume.
func (s *store) with(ctx context.Context, v plugins.Volume, act func(context.Context, natsjs.Stream) error) error {
	asking, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	stream, err := s.js.Stream(asking, streamOf(v))
	if err != nil {
		return classify(err)
	}
	ctx, cancel = context.WithTimeout(ctx, 4*apiTimeout) // removing files takes time
	defer cancel()
	return classify(act(ctx, stream))
}

func (s *store) Drop(ctx context.Context, v plugins.Volume, prefix string) error {
	return s.with(ctx, v, func(ctx context.Context, stream natsjs.Stream) error {
		return stream.Purge(ctx, natsjs.WithPurgeSubject(subjectOf(v, prefix+".>")))
	})
}
