package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/files/cells"
	"github.com/weir/weir/internal/files/jsonl"
	"github.com/weir/weir/internal/transfer/sending"
)

const (
	// A sample ends at these, or where the stream does.
	sampleEvents, sampleBytes = 10_000, 16 << 20
	// batchBytes is about the most JSON that goes into one batch.
	batchBytes = 256 << 10
)

// Sample returns columns that suit the first events, and what a user should know about them. It waits for the first.
func (s *Stream) Sample(ctx context.Context, types map[string]cells.Kind) (*arrow.Schema, []string, error) {
	sampler := jsonl.Sampler{Types: types}
	start, _ := s.resume("") // which cannot fail
	events, bytes := 0, 0
	err := s.read(ctx, start, func(e event) (bool, error) {
		_ = sampler.Add(e.data) // one that is no JSON object is dealt with when its turn comes
		events, bytes = events+1, bytes+len(e.data)
		return e.NumPending > 0 && events < sampleEvents && bytes < sampleBytes, nil
	})
	if err != nil {
		return nil, nil, err
	}
	return sampler.Schema()
}

// ErrMisfit is what the error of an event that does not fit wraps.
var ErrMisfit = errors.New("does not fit")

// A Copy is one run of copying.
type Copy struct {
	// Builder has the exchange's columns.
	Builder *jsonl.Builder
	// SkipMisfits passes over the events that do not fit them, where the first would stop the copy.
	SkipMisfits bool
	// Notice is told of such an event, and of any that the stream no longer has.
	Notice func(format string, args ...any)
	// Skipped counts the misfits of this run.
	Skipped int64
}

// maxNotices is how many of each kind a run gives.
const maxNotices = 10

// Run sends the events after a position, until reading ends or an error stops it. ctx bounds the sending. It
// leaves the last commit to its caller.
func (c *Copy) Run(ctx, reading context.Context, s *Stream, last string, feeder *sending.Feeder) error {
	at, err := s.resume(last)
	if err != nil {
		return err
	}
	bytes, gaps := 0, 0 // the first is 0 only while all events so far have been sent
	flush := func() error {
		if bytes == 0 {
			return nil
		}
		rec := c.Builder.NewRecord()
		defer rec.Release()
		bytes = 0
		return feeder.Send(ctx, rec, at.String())
	}
	// With a subject, only the stream's first sequence shows that any may be gone.
	if first := s.stream.CachedInfo().State.FirstSeq; s.subject != "" && at.Sequence > 0 && first > at.Sequence+1 {
		c.Notice("stream %q no longer has the events %d to %d, of which some may have had this subject", at.Stream, at.Sequence+1, first-1)
	}
	err = s.read(reading, at, func(e event) (bool, error) {
		if s.subject == "" && at.Sequence > 0 && e.Sequence.Stream > at.Sequence+1 && gaps < maxNotices {
			c.Notice("stream %q no longer has the events %d to %d", at.Stream, at.Sequence+1, e.Sequence.Stream-1)
			gaps++
		}
		if err := c.Builder.Append(e.data); err != nil && !c.SkipMisfits {
			return false, fmt.Errorf("event %d of stream %q %w: %w", e.Sequence.Stream, at.Stream, ErrMisfit, err)
		} else if err != nil {
			if c.Skipped < maxNotices {
				c.Notice("skipped event %d: %v", e.Sequence.Stream, err)
			}
			c.Skipped, at.Skipped = c.Skipped+1, at.Skipped+1
		}
		at.Sequence, at.Time, bytes = e.Sequence.Stream, e.Timestamp, bytes+len(e.data)+1
		if e.NumPending > 0 && bytes < batchBytes {
			return true, nil
		}
		return true, flush()
	})
	return cmp.Or(flush(), err)
}
