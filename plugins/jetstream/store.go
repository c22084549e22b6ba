package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

const (
	labelKey = "weir.label" // in a stream's metadata

	// removeTimeout is longer than apiTimeout, since removing files takes time.
	removeTimeout = 3 * apiTimeout
)

// A store keeps each volume in a file stream, whose subjects begin with the
// volume's name and generation.
type store struct {
	*names
	conn    *connection
	answers switchboard // for reads and writes
	// reading bounds the batches that are on their way at once, and with that the
	// file blocks that the server has loaded for them.
	reading chan struct{}
	silence atomic.Pointer[time.Time] // when a server last failed to answer
	// cutShort has the names of the streams whose creation got no answer: see ensure.
	cutShort sync.Map

	stopSweeping context.CancelFunc
	sweeping     sync.WaitGroup
}

// OpenStore implements [plugins.StoreDriver].
func (d Driver) OpenStore(ctx context.Context, options plugins.Options) (plugins.Store, error) {
	config, err := configure(options.URL)
	if err != nil {
		return nil, err
	}
	s := &store{names: &config.names, reading: make(chan struct{}, 4)}
	if s.conn, err = d.connect(ctx, config, options, purpose{name: "store"}); err == nil {
		if err = cmp.Or(s.answers.start(s.conn.Conn), s.probe(ctx)); err != nil {
			s.conn.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("NATS at %s: %w", config.hosts, err)
	}

	// A gateway has no inbox, and may be the only node that is left to sweep them.
	life, cancel := context.WithCancel(context.Background())
	s.stopSweeping = cancel
	s.sweeping.Go(func() {
		for age := abandonedAfter(options); pause.For(life, age) == nil; {
			sweepInboxes(life, s.conn, s.names, age, func(*natsjs.StreamInfo) bool { return false })
		}
	})
	return mending{s}, nil
}

// probe finds what waiting will not cure. Silence may be an election, so it passes.
func (s *store) probe(ctx context.Context) error {
	err := s.conn.ask(ctx, "INFO", 2*time.Second, func(ctx context.Context) error {
		_, err := s.conn.js.AccountInfo(ctx)
		return err
	})
	if isDisabled(err) {
		return errDisabled
	} else if errors.Is(err, plugins.ErrPermanent) {
		return err
	}
	return nil
}

// MaxFrame leaves room for the headers that a direct get adds.
func (s *store) MaxFrame() int { return int(s.conn.MaxPayload()) - 2*headerAllowance }

// JetStream is for 'weir send --from-stream', which reads other streams with the same login.
func (s *store) JetStream() natsjs.JetStream { return s.conn.js }

func (s *store) Close() error {
	s.stopSweeping()
	s.sweeping.Wait()
	s.conn.Close()
	return nil
}

// with acts on the stream of a volume.
func (s *store) with(ctx context.Context, v plugins.Volume, act func(natsjs.Stream) error) error {
	stream, err := s.conn.stream(ctx, s.streamOf(v), apiTimeout)
	if err == nil {
		err = act(stream)
	}
	return classify(err)
}

// unheard explains why no server took a message for a volume: it is gone, its stream has yet to get
// its subjects back from relabel, or else it has no leader at the moment.
func (s *store) unheard(ctx context.Context, v plugins.Volume) error {
	stream, err := s.conn.stream(ctx, s.streamOf(v), 2*time.Second)
	if err != nil {
		return classify(err)
	} else if stream.CachedInfo().Config.Metadata[labelKey] == "" && v.Label != "" {
		return plugins.ErrNotFound
	}
	return errNoResponders
}

func (s *store) Drop(ctx context.Context, v plugins.Volume, prefix string) error {
	return s.purge(ctx, v, s.subjectOf(v, prefix+".>"), 0)
}

// purge removes the messages of the subjects that match a filter: those before a sequence, or with 0 all.
func (s *store) purge(ctx context.Context, v plugins.Volume, filter string, before uint64) error {
	return s.with(ctx, v, func(stream natsjs.Stream) error {
		return s.conn.ask(ctx, "STREAM.PURGE."+s.streamOf(v), removeTimeout, func(ctx context.Context) error {
			return stream.Purge(ctx, natsjs.WithPurgeSubject(filter), natsjs.WithPurgeSequence(before))
		})
	})
}
