package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// configOf returns the configuration of a volume's stream.
func (s *store) configOf(v plugins.Volume) natsjs.StreamConfig {
	return natsjs.StreamConfig{
		Name: s.streamOf(v), Subjects: []string{s.subjectOf(v, ">")}, Metadata: map[string]string{labelKey: v.Label},
		Replicas: v.Replicas, MaxBytes: firstCap, AllowDirect: true,
		// Any such limit makes the server choose 4 MiB file blocks over 8 MiB ones, which halves
		// what the reader of one partition has it load.
		MaxMsgsPerSubject: math.MaxInt64,
	}
}

// volumeOf is the reverse of configOf, and adds what the stream holds.
func (s *store) volumeOf(info *natsjs.StreamInfo) (v plugins.Volume, ok bool) {
	subject, ok := strings.CutPrefix(strings.Join(info.Config.Subjects, " "), s.stored)
	parts := strings.Split(subject, ".")
	if !ok || len(parts) < 3 {
		return v, false
	}
	v = plugins.Volume{
		Name: parts[0], Generation: parts[1], Label: info.Config.Metadata[labelKey],
		Replicas: info.Config.Replicas, Bytes: int64(info.State.Bytes), Missing: len(missingFrom(info)),
	}
	return v, s.streamOf(v) == info.Config.Name
}

// volumeStreams returns the names of the streams of the volumes that match a pattern.
func (s *store) volumeStreams(ctx context.Context, pattern string, timeout time.Duration) ([]string, error) {
	names, err := s.conn.streamNames(ctx, s.stored+pattern, timeout)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, s.volumes) }), classify(err)
}

// describe returns the volume of an entry, or ErrNotFound if it was deleted.
func (s *store) describe(ctx context.Context, e entry, timeout time.Duration) (plugins.Volume, error) {
	stream, err := s.conn.stream(ctx, s.streamOf(e.Volume), timeout)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return s.recoverStream(ctx, e)
	} else if err != nil {
		return e.Volume, classify(err)
	}
	if v, ok := s.volumeOf(stream.CachedInfo()); ok && v.Label != "" {
		return v, nil
	}
	return s.relabel(ctx, e, stream.CachedInfo())
}

// find also returns the entry that a new volume of the name would replace.
func (s *store) find(ctx context.Context, name string) (plugins.Volume, entry, error) {
	e, err := s.entryOf(ctx, name)
	if err != nil {
		return plugins.Volume{}, e, err
	}
	if e.valid {
		if v, err := s.describe(ctx, e, apiTimeout); !errors.Is(err, plugins.ErrNotFound) {
			return v, e, err
		}
	}
	if err := s.checkVersion(); err != nil {
		return plugins.Volume{}, e, err
	}
	v, err := s.findUnregistered(ctx, name, e)
	return v, e, err
}

func (s *store) Find(ctx context.Context, name string) (plugins.Volume, error) {
	v, _, err := s.find(ctx, name)
	return v, err
}

func (s *store) Create(ctx context.Context, v plugins.Volume) (plugins.Volume, error) {
	if err := s.checkVersion(); err != nil {
		return v, err
	}
	register, err := s.openRegister(ctx, cmp.Or(v.Replicas, 3))
	if err != nil {
		return v, err
	}
	found, stale, err := s.find(ctx, v.Name)
	if errors.Is(err, plugins.ErrNotFound) {
		v.Replicas = cmp.Or(v.Replicas, register.Config.Replicas)
		if err := s.makeStream(ctx, v, register.Config.Replicas > 1); err != nil {
			return v, err
		}
		if err := s.enter(ctx, entry{Volume: v, state: stateKept, seq: stale.seq}); err != nil {
			return v, err
		}
		found, _, err = s.find(ctx, v.Name)
	}
	switch {
	case errors.Is(err, plugins.ErrNotFound): // the winner is gone again
		return v, errUndecided
	case err != nil:
		return v, err
	case found.Generation == v.Generation:
		s.copyLabel(ctx, found)
	default:
		// This try or an earlier one may have made a stream. List gets one that this misses.
		if own, err := s.conn.stream(ctx, s.streamOf(v), answerWithin); err == nil && own.CachedInfo().State.LastSeq == 0 {
			_ = s.deleteStream(ctx, v)
		}
	}
	return found, nil
}

func (s *store) makeStream(ctx context.Context, v plugins.Volume, clustered bool) error {
	info, err := s.ensure(ctx, s.configOf(v), clustered)
	switch code := codeOf(err); {
	case code == codeNoPeers:
		return fmt.Errorf("the cluster has too few servers for %d replicas; add some, or ask for fewer: %w", v.Replicas, err)
	case code == codeNoCluster, code == codeNoTier:
		return fmt.Errorf("the server or the account does not allow %d replicas; leave the number out: %w", v.Replicas, err)
	case clustered && errors.Is(err, plugins.ErrStoreFull): // it may have been made, and then refused its cap
		_ = s.deleteStream(ctx, v) // List gets it otherwise
		return err
	case err == nil && info.Config.Metadata[labelKey] != v.Label: // an old server behind a newer leaf node
		_ = s.deleteStream(ctx, v) // List gets it otherwise
		return errTooOld("an older one")
	default:
		return err
	}
}

func (s *store) deleteStream(ctx context.Context, v plugins.Volume) error {
	return classify(s.conn.deleteStream(ctx, s.streamOf(v), removeTimeout))
}

func (s *store) Delete(ctx context.Context, v plugins.Volume) error {
	e, err := s.entryOf(ctx, v.Name)
	if err != nil {
		return err
	}
	registered := e.Generation == v.Generation
	if registered && e.state != stateDeleting {
		s.announceDeletion(ctx, e)
	}
	err = s.deleteStream(ctx, v)
	if errors.Is(err, plugins.ErrNotFound) && registered {
		return s.removeRemains(ctx, e)
	} else if err == nil {
		s.removeEntry(ctx, v)
	}
	return err
}
