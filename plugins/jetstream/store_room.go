package jetstream

import (
	"context"
	"errors"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

const (
	// A stream always has a cap, so that a full server refuses this exchange and
	// not every stream. The first one also makes the server choose 4 MiB file
	// blocks over 8 MiB ones, which halves what a reader of one partition loads.
	firstCap = 1 << 20
	// spareCap is left over by Shrink, for commits.
	spareCap = 64 << 10
)

// setCap may race with another node's. That is harmless: a stream that discards
// new messages evicts nothing when its cap is lowered, and a writer that finds
// the cap too low raises it again.
func (s *store) setCap(ctx context.Context, stream natsjs.Stream, spare int64) error {
	info := stream.CachedInfo()
	config := info.Config
	config.MaxBytes = int64(info.State.Bytes) + spare
	return s.conn.ask(ctx, "STREAM.UPDATE."+config.Name, apiTimeout, func(ctx context.Context) error {
		_, err := s.conn.js.UpdateStream(ctx, config)
		return err
	})
}

func (s *store) Shrink(ctx context.Context, v plugins.Volume) error {
	s.room.Delete(s.streamOf(v))
	return s.with(ctx, v, func(stream natsjs.Stream) error {
		if info := stream.CachedInfo(); info.Config.MaxBytes <= int64(info.State.Bytes)+spareCap {
			return nil
		}
		return s.setCap(ctx, stream, spareCap)
	})
}

// makeRoom grows the cap ahead of a big write that it does not expect to fit, since what
// is refused has to be sent again. It is only a guess, and the write has the last word.
func (s *store) makeRoom(ctx context.Context, v plugins.Volume, size int64) {
	known, _ := s.room.Load(s.streamOf(v))
	if room, _ := known.(int64); room >= size {
		s.room.Store(s.streamOf(v), room-size)
	} else if size >= firstCap {
		_ = s.grow(ctx, v, size)
	}
}

// grow makes room for need more bytes, and for much more if the server has it.
func (s *store) grow(ctx context.Context, v plugins.Volume, need int64) error {
	return s.withRoom(ctx, func() error {
		return s.with(ctx, v, func(stream natsjs.Stream) error {
			for extra := max(int64(stream.CachedInfo().State.Bytes)/2, 32<<20); ; extra /= 4 {
				err := s.setCap(ctx, stream, need+spareCap+extra)
				if err == nil {
					s.room.Store(s.streamOf(v), extra)
				}
				if err == nil || extra < spareCap || !errors.Is(classify(err), plugins.ErrStoreFull) {
					return err
				}
			}
		})
	})
}

// withRoom believes that the server is full only after taking back what other
// volumes have set aside. A producer that was killed never gives its room back.
func (s *store) withRoom(ctx context.Context, reserve func() error) error {
	if err := reserve(); !errors.Is(err, plugins.ErrStoreFull) {
		return err
	}
	volumes, _ := s.List(ctx)
	for _, v := range volumes {
		if v.Label != "" {
			_ = s.Shrink(ctx, v) // reserve tells whether it was enough
		}
	}
	return reserve()
}
