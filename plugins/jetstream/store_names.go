package jetstream

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/plugins"
)

// A volume's stream has its generation in its name, because JetStream updates and
// deletes by name alone: a late request must not reach a successor. So one more
// stream, the register, says which generation has each name.
//
// A stream is made before its entry and deleted before it. An entry with no stream
// is therefore stale for good.
const (
	registerStream = "WEIR_NAMES"
	registerPrefix = "weir.names."

	// unbornFor is how long a stream may go without its first message, before it is
	// taken for the leavings of a Create that was cut off.
	unbornFor = 10 * time.Minute
)

// entryOf returns the register's entry for a name, with sequence 0 if it has none.
func (s *store) entryOf(ctx context.Context, name string) (plugins.Volume, uint64, error) {
	m, err := s.askLeader(ctx, registerStream, getRequest{LastFor: registerPrefix + name})
	if err == nil && m.Seq == 0 {
		err = plugins.ErrNotFound
	}
	return plugins.Volume{Name: name, Generation: string(m.Data)}, m.Seq, err
}

// describe fills in what a volume's stream knows.
func (s *store) describe(ctx context.Context, v plugins.Volume) (plugins.Volume, error) {
	err := s.with(ctx, v, func(_ context.Context, stream natsjs.Stream) error {
		info := stream.CachedInfo()
		v.Label, v.Replicas, v.Bytes = info.Config.Metadata[labelKey], info.Config.Replicas, int64(info.State.Bytes)
		return nil
	})
	return v, err
}

func (s *store) find(ctx context.Context, name string) (plugins.Volume, uint64, error) {
	v, entry, err := s.entryOf(ctx, name)
	if err == nil {
		v, err = s.describe(ctx, v)
	}
	return v, entry, err
}

func (s *store) Find(ctx context.Context, name string) (plugins.Volume, error) {
	v, _, err := s.find(ctx, name)
	return v, err
}

func (s *store) Create(ctx context.Context, v plugins.Volume) (plugins.Volume, error) {
	found, stale, err := s.find(ctx, v.Name)
	if !errors.Is(err, plugins.ErrNotFound) {
		if err == nil && found.Generation != v.Generation {
			_ = s.deleteStream(ctx, v) // which an earlier try may have made; List gets it otherwise
		}
		return found, err
	}
	copies := 1
	if s.conn.ConnectedClusterName() != "" {
		copies = 3
	}
	if v.Replicas == 0 {
		v.Replicas = copies
	} else if v.Replicas > 1 {
		copies = v.Replicas
	}
	err = s.ensure(ctx, natsjs.StreamConfig{
		Name: streamOf(v), Subjects: []string{subjectOf(v, ">")}, Metadata: map[string]string{labelKey: v.Label},
		Replicas: v.Replicas, MaxBytes: firstCap, AllowDirect: true,
	})
	if err != nil {
		return v, err
	}
	if err := s.register(ctx, v, stale, copies); err != nil {
		return v, err
	}
	return s.Create(ctx, v) // finds the winner, or tries again
}

// ensure makes a file stream, unless there is one of its name.
func (s *store) ensure(ctx context.Context, config natsjs.StreamConfig) error {
	config.Storage, config.Discard = natsjs.FileStorage, natsjs.DiscardNew
	return s.withRoom(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		if _, err := s.js.CreateStream(ctx, config); !errors.Is(err, natsjs.ErrStreamNameAlreadyInUse) {
			return classify(err)
		}
		return nil
	})
}

// register tries to put v in the place of an entry. It is no error to lose, or to
// have made room for the next try.
func (s *store) register(ctx context.Context, v plugins.Volume, stale uint64, copies int) error {
	m := &nats.Msg{
		Subject: registerPrefix + v.Name, Data: []byte(v.Generation),
		Header: nats.Header{natsjs.ExpectedLastSubjSeqHeader: {strconv.FormatUint(stale, 10)}},
	}
	_, err := s.publish(ctx, []*nats.Msg{m})
	if isUnheard(err) {
		err = s.ensure(ctx, natsjs.StreamConfig{
			Name: registerStream, Subjects: []string{registerPrefix + "*"}, Replicas: copies, MaxBytes: spareCap, MaxMsgsPerSubject: 1,
		})
		if err != nil {
			return err
		}
		_, err = s.publish(ctx, []*nats.Msg{m})
	}
	switch codeOf(err) {
	case codeDecided:
		return nil
	case codeDeciding:
		return errUndecided
	case codeStreamFull:
		return s.withRoom(ctx, func() error {
			ctx, cancel := context.WithTimeout(ctx, apiTimeout)
			defer cancel()
			register, err := s.js.Stream(ctx, registerStream)
			if err == nil {
				err = s.setCap(ctx, register, spareCap)
			}
			return classify(err)
		})
	default:
		return classify(err)
	}
}

func (s *store) deleteStream(ctx context.Context, v plugins.Volume) error {
	ctx, cancel := context.WithTimeout(ctx, 4*apiTimeout) // removing files takes time
	defer cancel()
	return classify(s.js.DeleteStream(ctx, streamOf(v)))
}

func (s *store) Delete(ctx context.Context, v plugins.Volume) error {
	if err := s.deleteStream(ctx, v); err != nil {
		return err
	}
	// An entry that stays is stale, and harmless.
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if named, entry, err := s.entryOf(ctx, v.Name); err == nil && named.Generation == v.Generation {
		if register, err := s.js.Stream(ctx, registerStream); err == nil {
			_ = register.DeleteMsg(ctx, entry)
		}
	}
	return nil
}

// List asks each stream apart, so that one whose server is down spoils nothing.
func (s *store) List(ctx context.Context) ([]plugins.Volume, error) {
	var entries []plugins.Volume
	for next := uint64(1); ; {
		m, err := s.askLeader(ctx, registerStream, getRequest{Seq: next, NextFor: registerPrefix + "*"})
		if err != nil && !errors.Is(err, plugins.ErrNotFound) {
			return nil, err
		} else if m.Seq == 0 {
			break
		}
		entries, next = append(entries, plugins.Volume{Name: strings.TrimPrefix(m.Subject, registerPrefix), Generation: string(m.Data)}), m.Seq+1
	}
	failures := make([]error, len(entries))
	var asking errgroup.Group
	asking.SetLimit(32)
	for i, v := range entries {
		asking.Go(func() error {
			entries[i], failures[i] = s.describe(ctx, v)
			return nil
		})
	}
	_ = asking.Wait()
	var volumes []plugins.Volume
	for i, v := range entries {
		if !errors.Is(failures[i], plugins.ErrNotFound) {
			volumes = append(volumes, v)
		}
	}
	s.sweep(ctx, volumes)
	return volumes, ctx.Err()
}

// sweep deletes the streams that were never given their name. It spares any that
// has ever held a message.
func (s *store) sweep(ctx context.Context, named []plugins.Volume) {
	keep := map[string]bool{}
	for _, v := range named {
		keep[streamOf(v)] = true
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	for name := range s.js.StreamNames(ctx, natsjs.WithStreamListSubject(storePrefix+">")).Name() {
		if keep[name] || !strings.HasPrefix(name, volumePrefix) {
			continue
		}
		if stream, err := s.js.Stream(ctx, name); err == nil {
			if info := stream.CachedInfo(); info.State.LastSeq == 0 && info.TimeStamp.Sub(info.Created) > unbornFor {
				_ = s.js.DeleteStream(ctx, name)
			}
		}
	}
}
