package jetstream

import (
	"context"
	"errors"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// ensure makes a file stream, unless there is one of its name. It leaves out the cap
// where that is neither wanted nor demanded.
func (s *store) ensure(ctx context.Context, config natsjs.StreamConfig, clustered bool) (info *natsjs.StreamInfo, err error) {
	config.Storage, config.Discard = natsjs.FileStorage, natsjs.DiscardNew
	err = s.withRoom(ctx, config.Name, func() (err error) {
		info, err = s.createOrFind(ctx, config)
		if err == nil && s.wantsCaps(clustered) && info.Config.MaxBytes == noCap {
			err = s.setCap(ctx, info, int64(info.State.Bytes)+config.MaxBytes)
		}
		return classify(err)
	})
	if err != nil {
		if codeOf(err) == 0 && !errors.Is(err, plugins.ErrStoreFull) {
			s.cutShort.Store(config.Name, true)
		}
		return nil, err
	}
	// A lone server builds on any files that it finds, and mends their configuration only in an
	// update. Without one it would pass over them again when it next starts.
	_, triedBefore := s.cutShort.Load(config.Name)
	if !clustered && (triedBefore || config.Name == s.register && info.State.LastSeq > 0) {
		if err := s.conn.updateStream(ctx, info.Config); err != nil {
			return nil, classify(err)
		}
	}
	s.cutShort.Delete(config.Name)
	return info, nil
}

// createOrFind makes the stream with no cap if it may. A cluster checks a new stream's cap only against
// figures that may be ten seconds old, and once it has reserved too much it refuses even to lower a
// cap. One that is set afterwards is checked against the true figures.
func (s *store) createOrFind(ctx context.Context, config natsjs.StreamConfig) (*natsjs.StreamInfo, error) {
	uncapped := config
	uncapped.MaxBytes = noCap
	stream, err := s.conn.createStream(ctx, uncapped, apiTimeout)
	if codeOf(err) == codeCapRequired {
		stream, err = s.conn.createStream(ctx, config, apiTimeout)
	}
	if errors.Is(err, natsjs.ErrStreamNameAlreadyInUse) {
		stream, err = s.conn.stream(ctx, config.Name, apiTimeout)
	}
	if err != nil {
		return nil, err
	}
	return stream.CachedInfo(), nil
}
