package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/pflag"
	"github.com/zeebo/xxh3"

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
	// First is a hash of the input's first row, which tells inputs apart even if they are pipes.
	First string `json:"first,omitempty"`
	Ended bool   `json:"ended,omitempty"`
}

func (p filePosition) String() string {
	text, _ := json.Marshal(p) // strings and numbers cannot fail
	return string(text)
}

// resumeAt returns the position of an earlier send whose input this one goes on with, or the zero
// one. Where a wrong guess would lose or double rows, it asks.
func (s *send) resumeAt(last string, input filePosition) (filePosition, error) {
	var was, start filePosition
	if json.Unmarshal([]byte(last), &was) != nil || was.String() != last {
		if last != "" {
			s.notice("the position %q of producer %d is another program's, and will be replaced", last, s.producer.Index)
		}
		return start, nil
	}
	isAlike, rows := input.Content != "" && was.Content == input.Content, count(was.Rows, "row")
	isSame := isAlike && was.Modified == input.Modified
	switch {
	case was.Rows == 0 || s.flags.Changed("resume") && !s.feed.resume:
	case s.feed.resume || isSame && !was.Ended:
		return was, nil
	case isSame:
		s.notice("the last send added the same input, and this adds it again; with --resume it would not")
	case was.Ended:
	case isAlike || input.Paths != "" && was.Paths == input.Paths:
		return start, fmt.Errorf("the last send of these files stopped after committing %s, and they have changed since; "+
			"pass --resume to go on after that many, or --resume=false to add all", rows)
	default:
		s.notice("the last send stopped after committing %s; this input is taken as new rows, unless you pass --resume", rows)
	}
	return start, nil
}

// rowsToSkip checks that the input begins as that of the send to resume did. A retry with --resume
// meets the position of the input before, if the failed try committed nothing.
func (s *send) rowsToSkip(was filePosition, first string) (int64, error) {
	switch rows := count(was.Rows, "row"); {
	case was.Rows == 0:
	case first == was.First:
		s.notice("going on after the %s that the last send committed", rows)
		return was.Rows, nil
	case was.Ended:
		s.notice("the last send finished an input that began with another row, so all of this one is new")
	default:
		return 0, fmt.Errorf("the last send stopped after committing %s of an input that began with another row; "+
			"give that input to finish it, or pass --resume=false to add all of this one", rows)
	}
	return 0, nil
}

func hashFirstRow(rec arrow.Record) string {
	var values []string
	for _, column := range rec.Columns() {
		values = append(values, column.ValueStr(0))
	}
	return fmt.Sprintf("%08x", uint32(xxh3.HashString(strings.Join(values, "\x00"))))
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
	was, err := s.resumeAt(last, at)
	if err != nil {
		return err
	}
	skip := was.Rows
	// Rows that have been read from a pipe cannot be read again, so an interrupt leaves time to commit them.
	ctx, cancel := withGrace(ctx)
	defer cancel()
	feeder := s.producer.NewFeeder(ex, sink, s.feed.every)
	for _, in := range table.Inputs {
		err := in.Each(func(rec arrow.Record) (err error) {
			if at.Rows == 0 && rec.NumRows() > 0 {
				at.First = hashFirstRow(rec)
				if skip, err = s.rowsToSkip(was, at.First); err != nil {
					return err
				}
			}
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
