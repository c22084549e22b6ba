package jetstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

// electionTime is how long a stream may take to find a leader.
const electionTime = 15 * time.Second

// List asks each stream apart, so that one whose server is down spoils nothing.
func (s *store) List(ctx context.Context) ([]plugins.Volume, error) {
	entries, err := s.allEntries(ctx)
	if err == nil && len(entries) == 0 && s.checkVersion() == nil {
		entries, err = s.reopenRegister(ctx)
	}
	if err != nil {
		return nil, err
	}
	volumes := make([]plugins.Volume, len(entries))
	var asking errgroup.Group
	asking.SetLimit(32)
	for i, e := range entries {
		asking.Go(func() error {
			v, err := s.reach(ctx, e)
			if errors.Is(err, plugins.ErrPermanent) {
				return err
			} else if !errors.Is(err, plugins.ErrNotFound) {
				volumes[i] = v
			}
			return nil
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	volumes = slices.DeleteFunc(volumes, func(v plugins.Volume) bool { return v.Name == "" })
	return s.withUnregistered(ctx, volumes), ctx.Err()
}

// reopenRegister returns the entries of a register that the server had passed over, if there is
// one. A user who may not make streams, or a cluster that cannot just now, finds none.
func (s *store) reopenRegister(ctx context.Context) ([]entry, error) {
	brief, cancel := context.WithTimeout(ctx, 2*answerWithin)
	defer cancel()
	register, err := s.openRegister(brief, 3)
	if errors.Is(err, plugins.ErrStoreFull) {
		return nil, fmt.Errorf("%w to open the register of names", err)
	} else if err != nil || register.State.Msgs == 0 {
		return nil, nil
	}
	return s.allEntries(ctx)
}

// reach describes a volume. A stream that is electing a leader is as silent as one
// whose only server is down, and only the first is worth waiting for.
func (s *store) reach(ctx context.Context, e entry) (plugins.Volume, error) {
	for start := time.Now(); ; {
		found, err := s.describe(ctx, e, time.Second+time.Since(start)/4)
		answered := err == nil || errors.Is(err, plugins.ErrNotFound) || errors.Is(err, plugins.ErrPermanent)
		if answered || time.Since(start) > electionTime || e.Replicas == 1 && !s.hasServer(ctx, e.Volume) {
			return found, err
		}
		if err := pause.For(ctx, retryAfter); err != nil {
			return e.Volume, err
		}
	}
}

// hasServer reports whether the one server that holds a volume answers.
func (s *store) hasServer(ctx context.Context, v plugins.Volume) bool {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	_, err := s.conn.RequestWithContext(ctx, s.directGet(v), getRequest{LastFor: s.subjectOf(v, "none")}.encode())
	return !errors.Is(err, nats.ErrNoResponders) && ctx.Err() == nil
}

// withUnregistered adds the volumes whose entries were lost. It does not wait for a cluster
// with no leader, as there seldom are any.
func (s *store) withUnregistered(ctx context.Context, volumes []plugins.Volume) []plugins.Volume {
	listed := map[string]bool{}
	for _, v := range volumes {
		listed[s.streamOf(v)] = true
	}
	streams, _ := s.volumeStreams(ctx, ">", 2*answerWithin)
	for _, stream := range streams {
		if listed[stream] {
			continue
		}
		if v, err := s.unregistered(ctx, stream); err == nil {
			_, _ = s.Find(ctx, v.Name) // which enters it again
			volumes = append(volumes, v)
		}
	}
	return volumes
}
