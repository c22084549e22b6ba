package broker

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/channel/stored"
	"github.com/weir/weir/sources"
)

// A SourceOption adjusts how a stored exchange is read.
type SourceOption func(*sourceOptions)

type sourceOptions struct {
	stored.Reading
	from func() (stored.Start, error) // nil for the beginning
}

// Follow reads a producer's rows while it writes them, instead of waiting for its
// commit. The source fails if that attempt gives up, falls silent, or loses to
// another.
//
// In a continuous exchange it still reads only what is committed. It never ends, and
// no producer can fail it.
func Follow() SourceOption { return func(o *sourceOptions) { o.Follow = true } }

// From resumes at a cursor. If the exchange has been deleted or replaced since,
// the source fails with [weir.ErrNotFound], and if rows after the cursor have been
// trimmed, with [weir.ErrTrimmed]. Without a cursor it begins at the oldest row.
//
// To resume a [sources.Gather] or a [sources.Merge], give its cursor to each of its
// sources. They can share one option, which then reads the cursor only once.
func From(cursor sources.Cursor) SourceOption {
	if cursor == "" {
		return func(o *sourceOptions) { o.from = nil }
	}
	from := sync.OnceValues(func() (stored.Start, error) {
		bookmarks, err := stored.ParseCursor(string(cursor))
		return stored.NewStart(bookmarks), err
	})
	return func(o *sourceOptions) { o.from = from }
}

// Until ends a source of a continuous exchange at what [Info.End] returned for its partition.
// Sources that take their ends from one Info read the same commits, whenever they run. But one with no
// cursor begins at what is then the oldest row, so it lacks any commits that were trimmed since.
func Until(end []int64) SourceOption { return func(o *sourceOptions) { o.Until = end } }

// Wait has a source of a continuous exchange that finds no rows wait so long for a commit that has some.
func Wait(longest time.Duration) SourceOption { return func(o *sourceOptions) { o.Wait = longest } }

// SkipTrimmed has a source of a continuous exchange go on at the oldest row, where it would fail with
// [weir.ErrTrimmed]. It tells missed how many rows that passes over, on a goroutine of its own.
// missed may be nil.
func SkipTrimmed(missed func(rows int64)) SourceOption {
	if missed == nil {
		missed = func(int64) {}
	}
	return func(o *sourceOptions) { o.SkipTrimmed = missed }
}

func readingOf(ex Exchange, partition int, options []SourceOption) (_ stored.Reading, err error) {
	var o sourceOptions
	for _, option := range options {
		option(&o)
	}
	if o.from != nil {
		o.From, err = o.from()
	}
	switch {
	case !ex.Continuous && (o.Until != nil || o.Wait != 0 || o.SkipTrimmed != nil):
		err = errors.New("the options Until, Wait and SkipTrimmed are for a continuous exchange")
	case o.Until != nil && (len(o.Until) != len(ex.Producers) || slices.Min(o.Until) < 0):
		err = errors.New("the end that was given to Until is not one of this exchange")
	case o.from != nil && !ex.Stored:
		err = errors.New("only a stored exchange can be read from a cursor")
	case o.from != nil && err == nil && !o.From.Covers(ex.Name(), partition):
		err = fmt.Errorf("the cursor is not one of partition %d of this exchange", partition)
	}
	return o.Reading, err
}
