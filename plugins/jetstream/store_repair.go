package jetstream

import (
	"context"
	"errors"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

// The register and the streams can each be rebuilt from the other, and whoever finds them at odds
// does so.
//
// A lone server passes over a stream whose configuration it was writing or removing when it was
// killed, or that no longer fits its limit. The files stay, and it finds them if the stream is
// made again. The label is lost with the configuration, so the stream holds a copy.

const (
	// labelRecord is the key of that copy.
	labelRecord = labelKey
	// deleteTakes is about the longest time between the deletion of a stream and that of its entry.
	deleteTakes = 250 * time.Millisecond
	// unbornFor is how long a stream may go without its first message, before it is
	// taken for the leavings of a Create that was cut off.
	unbornFor = 10 * time.Minute
)

// copyLabel does its best. The copy is needed only if the server is killed at a bad moment.
func (s *store) copyLabel(ctx context.Context, v plugins.Volume) {
	if v.Replicas == 1 && v.Label != "" {
		_, _ = s.publish(ctx, s.recordSubject(v, labelRecord), s.record(v, labelRecord, []byte(v.Label)), answerWithin)
	}
}

// recoverStream returns the volume of an entry whose stream the server does not have.
func (s *store) recoverStream(ctx context.Context, e entry) (plugins.Volume, error) {
	e, err := s.outlastDelete(ctx, e)
	if err != nil {
		return e.Volume, err
	}
	info, err := s.reopen(ctx, e.Volume)
	switch {
	case info != nil:
		return s.relabel(ctx, e, info)
	case err == nil:
		return s.withoutFiles(ctx, e)
	case !errors.Is(err, plugins.ErrPermanent) && !errors.Is(err, plugins.ErrStoreFull):
		return e.Volume, err
	case errors.Is(err, plugins.ErrStoreFull):
		e.Fault = "the server has passed over its files, and has no room to open them; raise its limit on storage, and restart it"
	case e.state != stateKept:
		return e.Volume, plugins.ErrNotFound
	default:
		e.Fault = "the server does not have its stream, and could not be made to look for the files: " + err.Error()
	}
	return e.Volume, nil
}

// outlastDelete returns an entry as it is once any deletion under way would have removed it, or
// ErrNotFound. The server must not be sent to look for files that it is still removing.
func (s *store) outlastDelete(ctx context.Context, e entry) (entry, error) {
	for start, wait := time.Now(), time.Millisecond; ; wait *= 2 {
		now, err := s.entryOf(ctx, e.Name)
		switch {
		case err != nil:
			return e, err
		case now.Generation != e.Generation:
			return e, plugins.ErrNotFound
		case time.Since(start) > deleteTakes:
			return now, nil
		}
		if err := pause.For(ctx, wait); err != nil {
			return e, err
		}
	}
}

// reopen makes a stream again, so that the server finds its files. Until relabel, it has a
// subject that no writer uses. It returns nil in a cluster, whose servers do that by themselves.
func (s *store) reopen(ctx context.Context, v plugins.Volume) (*natsjs.StreamInfo, error) {
	if clustered, err := s.isClustered(ctx); clustered || err != nil {
		return nil, err
	}
	config := s.configOf(plugins.Volume{Name: v.Name, Generation: v.Generation, Replicas: 1})
	config.Subjects, config.Metadata = []string{s.recordSubject(v, "weir.none")}, nil
	return s.ensure(ctx, config, false)
}

// relabel returns the volume of a stream with no label, and gives the stream back its configuration.
func (s *store) relabel(ctx context.Context, e entry, info *natsjs.StreamInfo) (plugins.Volume, error) {
	v := e.Volume
	if info.State.LastSeq == 0 || e.state == stateDeleting {
		if err := s.deleteStream(ctx, v); isPassing(err) {
			return v, err
		}
		return s.withoutFiles(ctx, e)
	}
	label, err := s.Get(ctx, v, labelRecord)
	if err != nil {
		return v, err
	}
	v.Label, v.Replicas, v.Bytes = string(label), info.Config.Replicas, int64(info.State.Bytes)
	if label == nil { // the files keep the configuration that they have, which a restart may bring back
		v.Fault = "the server has its rows but not its definition; if the server's limit on storage was lowered, raise it and restart the server, or else delete the exchange"
		return v, nil
	}
	config, wanted := info.Config, s.configOf(v)
	config.Subjects, config.Metadata = wanted.Subjects, wanted.Metadata
	err = classify(s.conn.updateStream(ctx, config))
	s.conn.logger.Warn("recovering a stream that the server had passed over", "stream", config.Name, "error", err)
	if isPassing(err) {
		return v, err
	}
	return v, nil // which can be read and deleted even without the update
}

// withoutFiles returns the volume of an entry that has nothing behind it.
func (s *store) withoutFiles(ctx context.Context, e entry) (plugins.Volume, error) {
	if e.state != stateKept {
		s.removeEntry(ctx, e.Volume)
		return e.Volume, plugins.ErrNotFound
	}
	// The entry may be an old one, in a register that has lost its last messages.
	if v, err := s.findUnregistered(ctx, e.Name, e); !errors.Is(err, plugins.ErrNotFound) {
		return v, err
	}
	e.Fault = "the server has lost it; delete the exchange, and send it again or restore it from a backup"
	return e.Volume, nil
}

// removeRemains deletes a volume whose stream the server does not have, with any files that are left.
func (s *store) removeRemains(ctx context.Context, e entry) error {
	if _, err := s.outlastDelete(ctx, e); err != nil {
		return err
	}
	info, err := s.reopen(ctx, e.Volume)
	if info != nil {
		err = s.deleteStream(ctx, e.Volume)
	}
	if err == nil || errors.Is(err, plugins.ErrNotFound) {
		s.removeEntry(ctx, e.Volume)
	}
	return err
}

// findUnregistered returns a volume whose entry was lost, and enters it again in the place of stale.
func (s *store) findUnregistered(ctx context.Context, name string, stale entry) (plugins.Volume, error) {
	streams, err := s.volumeStreams(ctx, name+".>", apiTimeout)
	if err != nil && !errors.Is(err, plugins.ErrPermanent) { // a user need not be allowed to list streams
		return stale.Volume, err
	}
	for _, stream := range streams {
		v, err := s.unregistered(ctx, stream)
		if errors.Is(err, plugins.ErrNotFound) {
			continue
		} else if err != nil {
			return stale.Volume, err
		}
		if _, err := s.openRegister(ctx, v.Replicas); err == nil {
			_ = s.enter(ctx, entry{Volume: v, state: stateKept, seq: stale.seq}) // else the next to ask finds it in the same way
		}
		if _, err := s.conn.stream(ctx, stream, answerWithin); errors.Is(err, natsjs.ErrStreamNotFound) {
			s.removeEntry(ctx, v) // it had no entry because it was being deleted
			continue
		}
		now, err := s.entryOf(ctx, name)
		if err == nil && now.seq != stale.seq && now.valid && now.Generation != v.Generation {
			err = errUndecided // another has the name by now
		}
		return v, err
	}
	return stale.Volume, plugins.ErrNotFound
}

// unregistered returns the volume of a stream with no entry, if it must once have had one: that
// is, if it has ever held a message. It deletes a stream that has long been waiting for its first.
func (s *store) unregistered(ctx context.Context, name string) (plugins.Volume, error) {
	stream, err := s.conn.stream(ctx, name, answerWithin)
	if err != nil {
		return plugins.Volume{}, classify(err)
	}
	info := stream.CachedInfo()
	if v, ok := s.volumeOf(info); ok && info.State.LastSeq > 0 {
		return v, nil
	}
	if info.State.LastSeq == 0 && info.TimeStamp.Sub(info.Created) > unbornFor {
		_ = s.conn.deleteStream(ctx, name, answerWithin) // or the next time
	}
	return plugins.Volume{}, plugins.ErrNotFound
}
