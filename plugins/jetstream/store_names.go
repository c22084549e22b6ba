package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// A volume's stream has its generation in its name, because JetStream updates and
// deletes by name alone: a late request must not reach a successor. So one more
// stream, the register, says which generation has each name.
//
// A stream is made before its entry and deleted before it. An entry with no stream
// is therefore stale for good.

// entryOf returns the register's entry for a name, with sequence 0 if it has none.
func (s *store) entryOf(ctx context.Context, name string) (plugins.Volume, uint64, error) {
	m, err := s.askLeader(ctx, s.register, getRequest{LastFor: s.entries + name})
	v, ok := s.volumeIn(m)
	if err == nil && !ok {
		err = plugins.ErrNotFound
	}
	return v, m.Seq, err
}

// replicasHeader, on an entry, tells what a stream that is down cannot.
const replicasHeader = "Replicas"

// What a stream's name is made of.
var validPart = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

// volumeIn reads an entry. Junk counts as a stale one, and must not get into a subject.
func (s *store) volumeIn(entry storedMessage) (v plugins.Volume, ok bool) {
	v = plugins.Volume{Name: strings.TrimPrefix(entry.Subject, s.entries), Generation: string(entry.Data)}
	if header, err := nats.DecodeHeadersMsg(entry.Header); err == nil {
		v.Replicas, _ = strconv.Atoi(header.Get(replicasHeader)) // zero if it is not known
	}
	return v, validPart.MatchString(v.Name) && validPart.MatchString(v.Generation)
}

// describe fills in what a volume's stream knows.
func (s *store) describe(ctx context.Context, v plugins.Volume, timeout time.Duration) (plugins.Volume, error) {
	stream, err := s.conn.stream(ctx, s.streamOf(v), timeout)
	if err == nil {
		info := stream.CachedInfo()
		v.Label, v.Replicas, v.Bytes = info.Config.Metadata[labelKey], info.Config.Replicas, int64(info.State.Bytes)
	}
	return v, classify(err)
}

func (s *store) find(ctx context.Context, name string) (plugins.Volume, uint64, error) {
	v, entry, err := s.entryOf(ctx, name)
	if err == nil {
		v, err = s.describe(ctx, v, apiTimeout)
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
	v.Replicas = cmp.Or(v.Replicas, copies)
	err = s.ensure(ctx, natsjs.StreamConfig{
		Name: s.streamOf(v), Subjects: []string{s.subjectOf(v, ">")}, Metadata: map[string]string{labelKey: v.Label},
		Replicas: v.Replicas, MaxBytes: firstCap, AllowDirect: true,
	})
	if codeOf(err) == codeNoPeers {
		return v, fmt.Errorf("the cluster has too few servers for %d replicas; add some, or ask for fewer: %w", v.Replicas, err)
	} else if err != nil {
		return v, err
	}
	if err := s.enter(ctx, v, stale, copies); err != nil {
		return v, err
	}
	return s.Create(ctx, v) // finds the winner, or tries again
}

// ensure makes a file stream, unless there is one of its name.
func (s *store) ensure(ctx context.Context, config natsjs.StreamConfig) error {
	config.Storage, config.Discard = natsjs.FileStorage, natsjs.DiscardNew
	return s.withRoom(ctx, func() error {
		if _, err := s.conn.createStream(ctx, config, apiTimeout); !errors.Is(err, natsjs.ErrStreamNameAlreadyInUse) {
			return classify(err)
		}
		return nil
	})
}

// enter tries to put v in the place of an entry. It is no error to lose, or to
// have made room for the next try.
func (s *store) enter(ctx context.Context, v plugins.Volume, stale uint64, copies int) error {
	m := &nats.Msg{
		Subject: s.entries + v.Name, Data: []byte(v.Generation),
		Header: nats.Header{natsjs.ExpectedLastSubjSeqHeader: {strconv.FormatUint(stale, 10)}, replicasHeader: {strconv.Itoa(v.Replicas)}},
	}
	_, err := s.publish(ctx, m.Subject, []*nats.Msg{m})
	if isUnheard(err) {
		config := natsjs.StreamConfig{Name: s.register, Subjects: []string{s.entries + "*"}, Replicas: copies, MaxBytes: spareCap, MaxMsgsPerSubject: 1}
		if err = s.ensure(ctx, config); codeOf(err) == codeNoPeers && v.Replicas == 2 { // a cluster of two
			config.Replicas = 2
			err = s.ensure(ctx, config)
		}
		if err != nil {
			return err
		}
		_, err = s.publish(ctx, m.Subject, []*nats.Msg{m})
	}
	switch codeOf(err) {
	case codeDecided:
		return nil
	case codeDeciding:
		return errUndecided
	case codeStreamFull:
		return s.withRoom(ctx, func() error {
			register, err := s.conn.stream(ctx, s.register, apiTimeout)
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
	return classify(s.conn.deleteStream(ctx, s.streamOf(v), removeTimeout))
}

func (s *store) Delete(ctx context.Context, v plugins.Volume) error {
	s.room.Delete(s.streamOf(v))
	if err := s.deleteStream(ctx, v); err != nil {
		return err
	}
	// An entry that stays is stale, and harmless.
	if named, entry, err := s.entryOf(ctx, v.Name); err == nil && named.Generation == v.Generation {
		if register, err := s.conn.stream(ctx, s.register, apiTimeout); err == nil {
			_ = s.conn.ask(ctx, "STREAM.MSG.DELETE."+s.register, apiTimeout, func(ctx context.Context) error { return register.DeleteMsg(ctx, entry) })
		}
	}
	return nil
}
