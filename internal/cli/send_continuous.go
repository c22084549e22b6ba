package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/pflag"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/files"
	"github.com/weir/weir/sinks"
)

// feedFlags are those of send that only a continuous exchange has.
type feedFlags struct {
	every  time.Duration
	resume bool
}

func (f *feedFlags) register(flags *pflag.FlagSet) {
	flags.DurationVar(&f.every, "commit-every", time.Second, "longest `time` that rows of a continuous exchange wait for their commit")
	flags.BoolVar(&f.resume, "resume", false, "pass over as many rows as this producer's last send committed (default if that did not finish, and had the same files)")
}

func (f *feedFlags) check(flags *pflag.FlagSet, continuous bool) error {
	for _, flag := range []string{"commit-every", "resume"} {
		if flags.Changed(flag) && !continuous {
			return fmt.Errorf("--%s goes with --continuous", flag)
		}
	}
	if f.every <= 0 {
		return errors.New("--commit-every takes a time such as 1s or 100ms")
	}
	return nil
}

// A filePosition is how far send has come in its input. As JSON it is the position of a commit.
type filePosition struct {
	Rows int64 `json:"rows"`
	files.Identity
	Ended bool `json:"ended,omitempty"`
}

func (p filePosition) String() string {
	text, _ := json.Marshal(p) // strings and numbers cannot fail
	return string(text)
}

// rowsToSkip returns how many of the input's first rows an earlier send has committed. Where a
// wrong guess would lose or double rows, it asks.
func (s *send) rowsToSkip(last string, input filePosition) (int64, error) {
	var was filePosition
	if json.Unmarshal([]byte(last), &was) != nil || was.String() != last {
		if last != "" {
			s.notice("the position %q of producer %d is another program's, and will be replaced", last, s.producer.Index)
		}
		return 0, nil
	}
	isAlike, rows := input.Content != "" && was.Content == input.Content, count(was.Rows, "row")
	isSame := isAlike && was.Modified == input.Modified
	switch {
	case was.Rows == 0 || s.flags.Changed("resume") && !s.feed.resume:
		return 0, nil
	case s.feed.resume || isSame && !was.Ended:
		s.notice("going on after the %s that the last send committed", rows)
		return was.Rows, nil
	case isSame:
		s.notice("the last send added the same input, and this adds it again; with --resume it would not")
	case was.Ended:
	case isAlike || input.Paths != "" && was.Paths == input.Paths:
		return 0, fmt.Errorf("the last send of these files stopped after committing %s, and they have changed since; "+
			"pass --resume to go on after that many, or --resume=false to add all", rows)
	default:
		s.notice("the last send stopped after committing %s; this input is taken as new rows, unless you pass --resume", rows)
	}
	return 0, nil
}

// feedFiles sends the rows that are not committed yet, and returns how the sink ended.
func (s *send) feedFiles(ctx context.Context, ex broker.Exchange, sink *sinks.Shuffle, table *files.Table) (err error) {
	var at filePosition
	if at.Identity, err = table.Identity(); err != nil {
		return err
	}
	last, err := sink.Position(ctx)
	if err != nil {
		return err
	}
	skip, err := s.rowsToSkip(last, at)
	if err != nil {
		return err
	}
	// Rows that have been read from a pipe cannot be read again, so an interrupt leaves time to commit them.
	ctx, cancel := withGrace(ctx)
	defer cancel()
	feeder := s.producer.NewFeeder(ex, sink, s.feed.every)
	for _, in := range table.Inputs {
		err := in.Each(func(rec arrow.Record) error {
			n, first := rec.NumRows(), max(0, skip-at.Rows)
			if at.Rows += n; first >= n {
				return nil
			}
			rest := rec.NewSlice(first, n)
			defer rest.Release()
			return feeder.Send(ctx, rest, at.String())
		})
		if err != nil {
			return cmp.Or(feeder.Commit(ctx), err)
		}
	}
	if at.Rows < skip {
		return fmt.Errorf("the input has only %s, and so is not that of the last send; leave out --resume to add it", count(at.Rows, "row"))
	}
	at.Ended = true
	return feeder.Finish(ctx, at.String())
}
