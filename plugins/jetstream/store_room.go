package jetstream

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

// Whether a stream has a cap on its bytes depends on the server.
//
// On a lone server it has none, so that its configuration never changes. The server keeps that
// in two files, and passes over a stream if it was killed between writing one and the other.
// A lone server that is full just refuses writes.
//
// In a cluster it is the other way round. The cluster's log has every configuration, so a change
// is safe. But servers that are full can elect no leader, and then nothing can be deleted. So
// each stream reserves its room with a cap, which writers raise as it fills.
//
// That is not so before version 2.14. There each replica checks the cap for itself, and hears of a
// new one at its own time. One may drop a message that the others keep, so streams have none.
//
// An account may also demand caps, and streams of the first release have them everywhere.

const (
	firstCap = 1 << 20
	// spareCap is left over by Shrink, for commits.
	spareCap = 64 << 10
	noCap    = -1
	// competeFor bounds the search for room while other writers keep taking it.
	competeFor = 15 * time.Second
)

func (s *store) wantsCaps(clustered bool) bool { return clustered && !s.isBefore(14) }

// roomIn returns how much more a stream with a cap takes.
func roomIn(info *natsjs.StreamInfo) (room int64, capped bool) {
	return info.Config.MaxBytes - int64(info.State.Bytes), info.Config.MaxBytes > 0
}

// setCap may race with another node's. That is harmless: a stream that discards
// new messages evicts nothing when its cap is lowered, and a writer that finds
// the cap too low raises it again.
func (s *store) setCap(ctx context.Context, info *natsjs.StreamInfo, bytes int64) error {
	if v, ok := s.volumeOf(info); ok && info.State.LastSeq > 0 {
		s.copyLabel(ctx, v) // the first release made no copy
	}
	config := info.Config
	config.MaxBytes = bytes
	return s.conn.updateStream(ctx, config)
}

func (s *store) Shrink(ctx context.Context, v plugins.Volume) error {
	_, err := s.shrink(ctx, s.streamOf(v), apiTimeout)
	return classify(err)
}

// shrink returns the cap that the stream had before.
func (s *store) shrink(ctx context.Context, name string, timeout time.Duration) (had int64, err error) {
	stream, err := s.conn.stream(ctx, name, timeout)
	if err != nil {
		return 0, err
	}
	info := stream.CachedInfo()
	if room, capped := roomIn(info); capped && room > spareCap {
		err = s.setCap(ctx, info, int64(info.State.Bytes)+spareCap)
	}
	return info.Config.MaxBytes, err
}

// growAhead makes room before a big write, since what is refused has to be sent again. It leaves
// some for other producers. The write has the last word.
func (s *store) growAhead(ctx context.Context, v plugins.Volume, size int64) error {
	if size < firstCap/2 {
		return nil
	}
	stream, err := s.conn.stream(ctx, s.streamOf(v), apiTimeout)
	if err != nil {
		return err
	}
	switch room, capped := roomIn(stream.CachedInfo()); {
	case capped && room < size:
		return s.grow(ctx, s.streamOf(v), size)
	case capped && room < 2*size:
		_ = s.raiseCap(ctx, s.streamOf(v), size, true) // this write fits anyway
	}
	return nil
}

// grow makes room in a stream for need more bytes.
func (s *store) grow(ctx context.Context, name string, need int64) error {
	generous := true
	return s.withRoom(ctx, name, func() error {
		err := s.raiseCap(ctx, name, need, generous)
		generous = false // since others want the room too
		return err
	})
}

// raiseCap is one try of grow. A generous one reserves much more if the server has it.
func (s *store) raiseCap(ctx context.Context, name string, need int64, generous bool) error {
	clustered, err := s.isClustered(ctx)
	if err != nil {
		return err
	}
	stream, err := s.conn.stream(ctx, name, apiTimeout)
	if err != nil {
		return classify(err)
	}
	info := stream.CachedInfo()
	if !s.wantsCaps(clustered) {
		if err := s.setCap(ctx, info, noCap); codeOf(err) != codeCapRequired {
			return classify(err)
		}
	}
	least, extra := int64(info.State.Bytes)+need+spareCap, int64(0)
	if generous {
		extra = max(int64(info.State.Bytes)/2, 3*need)
	}
	for ; least+extra > info.Config.MaxBytes; extra /= 4 {
		err := classify(s.setCap(ctx, info, least+extra))
		if extra < spareCap || !errors.Is(err, plugins.ErrStoreFull) {
			return err
		}
	}
	return nil // another writer has raised it
}

// withRoom believes that the server is full only once it has taken back the room that other
// streams have set aside, and their caps have stopped moving. A producer that was killed never
// gives its room back, and one that lives may take more at any moment.
func (s *store) withRoom(ctx context.Context, own string, reserve func() error) error {
	var caps int64
	for start, steady := time.Now(), 0; ; steady++ {
		err := reserve()
		if !errors.Is(err, plugins.ErrStoreFull) || steady == 3 || time.Since(start) > competeFor {
			return err
		}
		if now := s.shrinkOthers(ctx, own); now != caps {
			caps, steady = now, 0
		}
		// Writers that compete for the last of the room must not do so in step.
		if err := pause.For(ctx, rand.N(retryAfter)); err != nil {
			return err
		}
	}
}

// shrinkOthers shrinks the streams of all other volumes, and returns the sum of the caps that they had.
func (s *store) shrinkOthers(ctx context.Context, own string) int64 {
	names, _ := s.volumeStreams(ctx, ">", apiTimeout) // the next try tells whether it was enough
	var caps atomic.Int64
	var shrinking errgroup.Group
	shrinking.SetLimit(32)
	for _, name := range names {
		if name != own {
			shrinking.Go(func() error {
				had, _ := s.shrink(ctx, name, answerWithin)
				caps.Add(had)
				return nil
			})
		}
	}
	_ = shrinking.Wait() // none fails
	return caps.Load()
}
