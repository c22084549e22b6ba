package jetstream

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

const (
	storePrefix  = "weir.store."
	volumePrefix = "WEIR_STORE_"
	labelKey     = "weir.label" // in a stream's metadata

	// A stream always has a cap, so that a full server refuses this exchange and
	// not every stream. The first one also makes the server choose 4 MiB file
	// blocks over 8 MiB ones, which halves what a reader of one partition loads.
	firstCap = 1 << 20
	// spareCap is left over by Shrink, for commits.
	spareCap = 64 << 10
)

// The codes of JetStream's errors that its client has no name for.
const (
	codeNoStorage   natsjs.ErrorCode = 10047
	codeStreamFull  natsjs.ErrorCode = 10077
	codeServerFull  natsjs.ErrorCode = 10023
	codeAccountFull natsjs.ErrorCode = 10002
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

// streamOf names a volume's stream. That is also the name of a folder, and the
// checksum keeps "a" and "A" apart where files ignore case.
func streamOf(name string) string {
	return fmt.Sprintf("%s%s_%08X", volumePrefix, name, crc32.ChecksumIEEE([]byte(name)))
}

func subjectOf(v plugins.Volume, rest string) string {
	return storePrefix + v.Name + "." + v.Generation + "." + rest
}

func volumeOf(info *natsjs.StreamInfo) (v plugins.Volume, ok bool) {
	config := info.Config
	if len(config.Subjects) != 1 {
		return v, false
	}
	parts := strings.Split(strings.TrimPrefix(config.Subjects[0], storePrefix), ".")
	if len(parts) != 3 || config.Name != streamOf(parts[0]) {
		return v, false
	}
	return plugins.Volume{
		Name: parts[0], Generation: parts[1], Label: config.Metadata[labelKey],
		Replicas: config.Replicas, Bytes: int64(info.State.Bytes),
	}, true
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

func (s *store) Create(ctx context.Context, v plugins.Volume) (plugins.Volume, error) {
	if found, err := s.Find(ctx, v.Name); !errors.Is(err, plugins.ErrNotFound) {
		return found, err
	}
	if v.Replicas == 0 && s.conn.ConnectedClusterName() != "" {
		v.Replicas = 3
	}
	creating, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	_, err := s.js.CreateStream(creating, natsjs.StreamConfig{
		Name: streamOf(v.Name), Subjects: []string{subjectOf(v, ">")}, Metadata: map[string]string{labelKey: v.Label},
		Storage: natsjs.FileStorage, Replicas: v.Replicas, Discard: natsjs.DiscardNew, MaxBytes: firstCap, AllowDirect: true,
	})
	if err != nil && !errors.Is(err, natsjs.ErrStreamNameAlreadyInUse) {
		return v, classify(err)
	}
	return s.Find(ctx, v.Name)
}

func (s *store) stream(ctx context.Context, name string) (natsjs.Stream, plugins.Volume, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, streamOf(name))
	if err != nil {
		return nil, plugins.Volume{}, classify(err)
	}
	v, ok := volumeOf(stream.CachedInfo())
	if !ok {
		return nil, v, plugins.Permanent(fmt.Errorf("the stream %s is not Weir's", streamOf(name)))
	}
	return stream, v, nil
}

func (s *store) Find(ctx context.Context, name string) (plugins.Volume, error) {
	_, v, err := s.stream(ctx, name)
	return v, err
}

// with acts on the stream of a volume, if that is still of its generation.
func (s *store) with(ctx context.Context, v plugins.Volume, act func(context.Context, natsjs.Stream) error) error {
	stream, found, err := s.stream(ctx, v.Name)
	if err != nil {
		return err
	} else if found.Generation != v.Generation {
		return plugins.ErrNotFound
	}
	ctx, cancel := context.WithTimeout(ctx, 4*apiTimeout) // removing files takes time
	defer cancel()
	return classify(act(ctx, stream))
}

func (s *store) List(ctx context.Context) ([]plugins.Volume, error) {
	var volumes []plugins.Volume
	lister := s.js.ListStreams(ctx, natsjs.WithStreamListSubject(storePrefix+">"))
	for info := range lister.Info() {
		if v, ok := volumeOf(info); ok {
			volumes = append(volumes, v)
		}
	}
	return volumes, classify(lister.Err())
}

func (s *store) Delete(ctx context.Context, v plugins.Volume) error {
	return s.with(ctx, v, func(ctx context.Context, _ natsjs.Stream) error { return s.js.DeleteStream(ctx, streamOf(v.Name)) })
}

func (s *store) Drop(ctx context.Context, v plugins.Volume, prefix string) error {
	return s.with(ctx, v, func(ctx context.Context, stream natsjs.Stream) error {
		return stream.Purge(ctx, natsjs.WithPurgeSubject(subjectOf(v, prefix+".>")))
	})
}

// setCap may race with another node's. That is harmless: a stream that discards
// new messages evicts nothing when its cap is lowered, and a writer that finds
// the cap too low raises it again.
func (s *store) setCap(ctx context.Context, stream natsjs.Stream, spare int64) error {
	info := stream.CachedInfo()
	config := info.Config
	config.MaxBytes = int64(info.State.Bytes) + spare
	_, err := s.js.UpdateStream(ctx, config)
	return err
}

func (s *store) Shrink(ctx context.Context, v plugins.Volume) error {
	return s.with(ctx, v, func(ctx context.Context, stream natsjs.Stream) error {
		if info := stream.CachedInfo(); info.Config.MaxBytes <= int64(info.State.Bytes)+spareCap {
			return nil
		}
		return s.setCap(ctx, stream, spareCap)
	})
}

// grow makes room for need more bytes, and for much more if the server has it.
func (s *store) grow(ctx context.Context, v plugins.Volume, need int64) error {
	return s.with(ctx, v, func(ctx context.Context, stream natsjs.Stream) error {
		for extra := max(int64(stream.CachedInfo().State.Bytes)/2, 32<<20); ; extra /= 4 {
			err := s.setCap(ctx, stream, need+spareCap+extra)
			if err == nil || extra < spareCap || !errors.Is(classify(err), plugins.ErrStoreFull) {
				return err
			}
		}
	})
}
