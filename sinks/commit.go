package sinks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/weir/weir"
)

// MaxPositionSize is the most bytes that the position of a commit may have.
const MaxPositionSize = 1 << 10

var errNotContinuous = errors.New("only a continuous exchange has commits with positions: set Exchange.Continuous")

// Commit makes all rows sent so far visible to the readers of a continuous exchange, in every partition
// at once, and waits until the store has them. The goroutine that sends calls it.
//
// position is UTF-8 text of the producer's own, such as an offset in its input, and is stored with the
// rows. A producer that starts again goes on from [Shuffle.Position], and so neither loses nor doubles
// a row. That also settles a Commit that failed, or whose ctx ended: it may have been made all the same.
//
// Finish commits what is left, unless the last commit had a position. Then it fails if any rows are left.
func (s *Shuffle) Commit(ctx context.Context, position string) error {
	switch {
	case s.committer == nil:
		return errNotContinuous
	case len(position) > MaxPositionSize:
		return fmt.Errorf("%w: a position of %d bytes is over the limit of %d", weir.ErrTooLarge, len(position), MaxPositionSize)
	case !utf8.ValidString(position):
		return errors.New("a position is UTF-8 text")
	case ctx.Err() != nil:
		return ctx.Err()
	}
	committed, err := s.askToCommit(position)
	if err != nil {
		return err
	}
	return s.awaitStore(ctx, committed)
}

func (s *Shuffle) askToCommit(position string) (<-chan struct{}, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	if s.state != weir.Running {
		return nil, cmp.Or(s.refusal(), weir.ErrClosed)
	}
	s.flush()
	return s.committer.Commit(position), nil
}

// Position returns that of the producer's last commit in a continuous exchange, or "" if it has made none.
// It first waits until earlier runs of the producer are shut out, so that none of them can commit any more.
func (s *Shuffle) Position(ctx context.Context) (string, error) {
	if s.committer == nil {
		return "", errNotContinuous
	}
	if err := s.awaitStore(ctx, s.committer.Begun()); err != nil {
		return "", err
	}
	return s.committer.Position(), nil
}

// awaitStore waits for what the store is to do, unless the sink ends first.
func (s *Shuffle) awaitStore(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
	case <-s.done:
	case <-ctx.Done():
	}
	switch {
	case fired(event):
		return nil
	case fired(s.done):
		return cmp.Or(s.err, weir.ErrClosed)
	default:
		return fmt.Errorf("waiting for the store: %w", ctx.Err())
	}
}
