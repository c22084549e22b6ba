package stored

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
)

// poll looks for the commits that channels wait for and, when following, for how their
// attempts are doing.
func (r *Reader) poll(ctx context.Context, x Exchange, logReaders []*logReader) (err error) {
	if !slices.ContainsFunc(logReaders, func(in *logReader) bool { return !in.committed }) {
		return nil
	}
	if r.look, err = r.commits.update(ctx, r.look); err != nil {
		return err
	}
	for _, in := range logReaders {
		err := in.adoptCommit()
		if err == nil && !in.committed && r.reading.Follow {
			err = in.follow(ctx, x)
		}
		if err != nil {
			return r.blame(in, err)
		}
	}
	return nil
}

// adoptCommit turns to the attempt that has committed, if one has.
func (in *logReader) adoptCommit() error {
	attempt, total := in.r.commits.channel(in.at.Producer, in.at.Partition)
	if attempt == "" {
		return nil
	} else if attempt != in.at.Attempt && in.at.Begun() {
		return fmt.Errorf("the rows read so far do not count: %w", weir.ErrSuperseded)
	}
	in.switchTo(attempt)
	in.committed, in.total = true, total
	return nil
}

// follow reads the producer's beats, and fails if the channel's attempt has stopped with no commit.
func (in *logReader) follow(ctx context.Context, x Exchange) error {
	commits, askedAt := in.r.commits, time.Now()
	err := commits.reading.do(ctx, func() (err error) {
		in.status, err = in.r.client.beats(ctx, x, in.at.Producer, in.status, in.hear)
		return err
	})
	if err != nil {
		return err
	}
	var stopped error
	switch {
	case in.beat.Failure != "":
		stopped = fmt.Errorf("%w: the producer gave up: %s", weir.ErrAborted, in.beat.Failure)
	case in.beat.Timeout > 0 && askedAt.Sub(in.heardAt) > in.beat.Timeout:
		stopped = fmt.Errorf("%w: the producer was silent for %s", weir.ErrPeerLost, in.beat.Timeout)
	default:
		return nil
	}
	// It may have stopped because of a commit, its own or another's, since the last look.
	if _, err := commits.update(ctx, commits.lastBegun()); err != nil {
		return err
	}
	if err := in.adoptCommit(); err != nil || in.committed {
		return err
	}
	return stopped
}

// hear follows the attempt that was last alive, until it has read from one.
func (in *logReader) hear(b beat) {
	if !in.at.Begun() && (b.Failure == "" || in.at.Attempt == "") {
		in.switchTo(b.Attempt)
	}
	if b.Attempt == in.at.Attempt {
		in.beat, in.heardAt = b, time.Now()
	}
}

func (in *logReader) switchTo(attempt string) {
	if attempt != in.at.Attempt {
		in.at.Attempt, in.at.Position, in.lastFrame = attempt, "", ""
	}
}
