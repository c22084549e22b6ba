package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/sinks"
)

// Restore stores the exchanges of a backup. One that fails does not stop the others.
func (j *Job) Restore(ctx context.Context) (results []Result, err error) {
	lock, err := j.folder().lockToRead()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	m, err := j.folder().readManifest()
	if err != nil {
		return nil, err
	}
	if m, err = m.only(j.Names); err != nil {
		return nil, fmt.Errorf("%s: %w", j.Dir, err)
	}

	for _, o := range m.leftOut {
		results = append(results, failed(o.Name, errors.New("the backup left it out: "+o.Error)))
	}
	for _, x := range m.exchanges {
		state, err := j.restore(ctx, x)
		if errors.Is(err, weir.ErrSuperseded) { // perhaps by the last commit of a restore that was killed a moment ago
			state, err = j.restore(ctx, x)
		}
		r := x.result(state)
		switch {
		case x.expired(): // perhaps while it was being written
			r.State = Expired
		case err != nil:
			if err := j.fatal(ctx, x.name(), err); err != nil {
				return nil, err
			}
			r.State, r.Error = Failed, failed(r.Name, err).Error
		}
		results = append(results, r)
	}
	slices.SortFunc(results, func(a, b Result) int { return strings.Compare(a.Name, b.Name) })
	return results, nil
}

// only returns the part of m that has the names, or with none all of it.
func (m manifest) only(names []string) (part manifest, err error) {
	if len(names) == 0 {
		return m, nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		saved := slices.IndexFunc(m.exchanges, func(x exchange) bool { return x.name() == name })
		omitted := slices.IndexFunc(m.leftOut, func(o omission) bool { return o.Name == name })
		switch {
		case saved >= 0:
			part.exchanges = append(part.exchanges, m.exchanges[saved])
		case omitted >= 0:
			part.leftOut = append(part.leftOut, m.leftOut[omitted])
		default:
			return part, fmt.Errorf("the backup has no exchange %q", name)
		}
	}
	return part, nil
}

func (j *Job) restore(ctx context.Context, x exchange) (State, error) {
	if x.expired() {
		return Expired, nil
	}
	// This comes before any change to the store, so that a damaged copy neither
	// leaves half an exchange, nor costs the one that it was to replace.
	if err := j.folder().verify(ctx, x); err != nil {
		return Failed, err
	}
	schema, err := j.folder().read(ctx, x.Folder, x.Schema, func(arrow.Record) error { return nil })
	if err != nil {
		return Failed, err
	}

	exists, missing, err := j.prepare(ctx, x, schema)
	if err == nil && !exists && len(missing) == 0 {
		err = j.createEmpty(ctx, x, schema)
	}
	if err != nil {
		return Failed, err
	}
	for _, producer := range missing {
		if err := j.restoreProducer(ctx, x, schema, producer); err != nil {
			return Failed, err
		}
	}
	// Had somebody deleted the exchange between two producers, the later one would
	// have created it anew without complaint.
	info, err := j.lookup(ctx, x.name())
	if err == nil && slices.ContainsFunc(info.Pending, x.committed) {
		err = errors.New("it was deleted while it was being restored; restore it again")
	}
	if err != nil {
		return Failed, err
	}
	added, err := j.restoreReaders(ctx, x, info)
	if exists && len(missing) == 0 && !added {
		return Present, err
	}
	return Restored, err
}

// prepare makes sure that the store has either nothing of x's name, or x itself in
// part or whole. It returns the producers that are still to be written.
func (j *Job) prepare(ctx context.Context, x exchange, schema *arrow.Schema) (exists bool, missing []int, err error) {
	info, err := j.lookup(ctx, x.name())
	if err == nil {
		err = j.compare(ctx, x, schema, info)
	}
	inTheWay := errors.Is(err, errDiffers) || errors.Is(err, weir.ErrCorrupt) || errors.Is(err, errors.ErrUnsupported)
	switch {
	case err == nil:
		return true, slices.DeleteFunc(info.Pending, func(producer int) bool { return !x.committed(producer) }), nil
	case inTheWay && !j.Force:
		return true, nil, fmt.Errorf("%w; pass --force to replace what is stored", err)
	case !inTheWay && !errors.Is(err, weir.ErrNotFound):
		return true, nil, err
	case j.Force: // also if it was not found: an exchange whose creator died halfway holds its name
		if err := j.Node.Delete(ctx, x.name()); err != nil && !errors.Is(err, weir.ErrNotFound) {
			return true, nil, err
		}
	}
	for producer := range x.Producers {
		if x.committed(producer) {
			missing = append(missing, producer)
		}
	}
	return false, missing, nil
}

// openSink begins an attempt, and with it creates the exchange if there is none.
func (j *Job) openSink(x exchange, schema *arrow.Schema, producer int) (*sinks.Shuffle, error) {
	ex := x.definition()
	ex.Replicas, ex.Compression = j.Replicas, j.Compression
	if !x.Expires.IsZero() {
		ex.TTL = max(time.Until(x.Expires), 1) // zero would be for ever
	}
	return j.Node.Sink(ex, producer, schema, wiring.Prerouted)
}

// restoreProducer commits a producer's rows, once every file has matched its checksum again.
func (j *Job) restoreProducer(ctx context.Context, x exchange, schema *arrow.Schema, producer int) error {
	sink, err := j.openSink(x, schema, producer)
	if err != nil {
		return err
	}
	defer sink.Close()
	if err := j.checkFirstRun(ctx, x, sink, producer); err != nil {
		return err
	}
	for _, c := range x.channelsOf(producer) {
		to := sink.Channel(c.Partition)
		_, err := j.folder().read(ctx, x.Folder, c.file, func(rec arrow.Record) error {
			block := arrowblock.New(rec)
			defer block.Release()
			return to.Send(ctx, block)
		})
		if err != nil {
			return err
		}
		sink.Flush() // passes its last rows on, instead of holding them until the end
	}
	if x.Continuous != nil {
		if err := sink.Commit(ctx, x.Continuous.Positions[producer]); err != nil {
			return err
		}
	}
	return sink.Finish(ctx)
}

// createEmpty restores an exchange in which no producer had committed. Only an
// attempt creates an exchange, so it begins one and gives that up.
func (j *Job) createEmpty(ctx context.Context, x exchange, schema *arrow.Schema) error {
	sink, err := j.openSink(x, schema, 0)
	if err != nil {
		return err
	}
	defer sink.Abort(errors.New("the exchange was restored before this producer had committed"))
	for !sink.Stats().Channels[0].Matched {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-sink.Done():
			return sink.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}
