package jetstream

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

const (
	// electionTime is how long a stream may take to find a leader.
	electionTime = 15 * time.Second
	// unbornFor is how long a stream may go without its first message, before it is
	// taken for the leavings of a Create that was cut off.
	unbornFor = 10 * time.Minute
)

// List asks each stream apart, so that one whose server is down spoils nothing.
func (s *store) List(ctx context.Context) ([]plugins.Volume, error) {
	entries, err := s.readRegister(ctx)
	if err != nil {
		return nil, err
	}
	var asking errgroup.Group
	asking.SetLimit(32)
	for i, v := range entries {
		asking.Go(func() (err error) {
			if entries[i], err = s.reach(ctx, v); errors.Is(err, plugins.ErrNotFound) {
				entries[i] = plugins.Volume{}
			} else if errors.Is(err, plugins.ErrPermanent) {
				return err
			}
			return nil
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	volumes := slices.DeleteFunc(entries, func(v plugins.Volume) bool { return v.Name == "" })
	s.sweep(ctx, volumes)
	return volumes, ctx.Err()
}

func (s *store) readRegister(ctx context.Context) (entries []plugins.Volume, err error) {
	for next := uint64(1); ; {
		m, err := s.askLeader(ctx, s.register, getRequest{Seq: next, NextFor: s.entries + "*"})
		if err != nil && !errors.Is(err, plugins.ErrNotFound) {
			return nil, err
		} else if m.Seq == 0 {
			return entries, nil
		}
		if v, ok := s.volumeIn(m); ok {
			entries = append(entries, v)
		}
		next = m.Seq + 1
	}
}

// reach describes a volume. A stream that is electing a leader is as silent as one
// whose only server is down, and only the first is worth waiting for.
func (s *store) reach(ctx context.Context, v plugins.Volume) (plugins.Volume, error) {
	for start := time.Now(); ; {
		found, err := s.describe(ctx, v, time.Second+time.Since(start)/4)
		answered := err == nil || errors.Is(err, plugins.ErrNotFound) || errors.Is(err, plugins.ErrPermanent)
		if answered || time.Since(start) > electionTime || v.Replicas == 1 && !s.hasServer(ctx, v) {
			return found, err
		}
		if err := pause.For(ctx, retryAfter); err != nil {
			return v, err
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

// sweep deletes the streams that were never given their name. It spares any that
// has ever held a message. The listing waits for it, so it soon gives up.
func (s *store) sweep(ctx context.Context, named []plugins.Volume) {
	keep := map[string]bool{}
	for _, v := range named {
		keep[s.streamOf(v)] = true
	}
	_ = s.conn.ask(ctx, "STREAM.NAMES", 2*time.Second, func(ctx context.Context) error {
		for name := range s.conn.js.StreamNames(ctx, natsjs.WithStreamListSubject(s.stored+">")).Name() {
			if keep[name] || !strings.HasPrefix(name, s.volumes) {
				continue
			}
			if stream, err := s.conn.stream(ctx, name, time.Second); err == nil {
				if info := stream.CachedInfo(); info.State.LastSeq == 0 && info.TimeStamp.Sub(info.Created) > unbornFor {
					_ = s.conn.deleteStream(ctx, name, time.Second)
				}
			}
		}
		return nil
	})
}
