package stored

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/support/english"
)

// A tail fetches the channels of a Reader from a continuous exchange, on the Reader's goroutine.
type tail struct {
	*Reader
	x        Exchange
	channels []*tailChannel
	watch    *watch // nil until it first has to wait
	// unsettled says that it began with no cursor and has fetched nothing. Where the
	// oldest rows are is then of no concern to anybody, and may still change.
	unsettled bool
}

type tailChannel struct {
	*logReader
	series
	// segment is the one that it is in, as far as that is committed.
	segment segment
	hasEnd  bool  // that is all of it
	heard   *head // the last that the watch had
}

func newTail(r *Reader, x Exchange) *tail {
	t := &tail{Reader: r, x: x, unsettled: true}
	for _, in := range r.logReaders {
		in.committed, t.unsettled = true, t.unsettled && in.at.Segment == 0
		t.channels = append(t.channels, &tailChannel{logReader: in})
	}
	return t
}

// run fetches what is committed and then, if it follows, each further commit.
func (t *tail) run(ctx context.Context, schema []byte) error {
	defer func() { t.client.watches.leave(t.watch) }()
	if err := t.locate(ctx); err != nil {
		return err
	}
	t.deliverSchema(schema)

	var giveUp <-chan time.Time
	waits := t.reading.Follow
	if !waits && t.reading.Wait > 0 {
		waits, giveUp = true, time.After(t.reading.Wait)
	}
	for {
		var news <-chan struct{}
		if waits && t.watch != nil { // otherwise it has its end
			var err error
			if news, err = t.hear(ctx); err != nil {
				return err
			}
		}
		moved, ended := false, true
		for _, c := range t.channels {
			frames := c.at.Frames
			more, err := t.step(ctx, c)
			if err != nil {
				return err
			}
			moved, ended = moved || more, ended && c.at.Rows >= c.until
			waits = waits && (t.reading.Follow || c.at.Frames == frames)
		}
		switch {
		case moved:
			continue
		case ended || !waits:
			for _, c := range t.channels {
				c.deliver(nil, 0, true)
			}
			return nil
		case t.watch == nil:
			t.watch, t.unsettled = t.client.watches.enter(t.client, t.x), false
			continue
		}
		select {
		case <-news:
		case <-giveUp:
			waits = false
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// hear takes the heads that the watch has, and returns what is closed when it has others.
func (t *tail) hear(ctx context.Context) (news <-chan struct{}, err error) {
	heads, news, err := t.watch.state()
	for _, c := range t.channels {
		h := heads[c.at.Producer]
		if err != nil || h == c.heard {
			continue
		}
		if c.heard = h; h.Serial > c.head.Serial {
			c.head = *h
		} else if h.version != c.head.version { // the watch lags, or else the store has gone back
			c.head, err = t.client.loadHead(ctx, t.x, c.at.Producer)
		}
	}
	return news, err
}

// locate loads each producer's series, and moves the channels that are behind its floor up to that.
func (t *tail) locate(ctx context.Context) error {
	err := sideBySide(ctx, len(t.channels), func(ctx context.Context, i int) error {
		return t.client.reading.do(ctx, func() (err error) {
			t.channels[i].series, err = t.client.loadSeries(ctx, t.x, t.channels[i].at.Producer)
			return err
		})
	})
	if err != nil {
		return err
	}
	var missed uint64
	for _, c := range t.channels {
		missed += missedBy(c.at, c.floor)
	}
	switch {
	case missed == 0 || t.unsettled:
	case t.reading.SkipTrimmed != nil:
		t.reading.SkipTrimmed(int64(missed))
	default:
		if err := t.awaitEmpty(ctx); err != nil { // or those rows would be missed too
			return err
		}
		return fmt.Errorf("%w: the reader missed %s of this partition, as the exchange retains %s", weir.ErrTrimmed,
			humanize.Comma(int64(missed)), english.Retention(t.x.RetainFor, t.x.RetainBytes))
	}
	for _, c := range t.channels {
		if c.at.Segment <= c.floor.Number {
			c.moveAbove(c.floor.segment)
		}
		if c.at.Missed > 0 { // which is only so before anything is fetched
			c.at.Missed = 0
			c.skipTo(c.at)
		}
	}
	return nil
}

// rowsBefore returns how many of a channel's rows lie before a bookmark.
func rowsBefore(m channel.Bookmark) uint64 { return m.Rows + uint64(m.Skip) }

// missedBy returns how many rows were trimmed that a bookmark has yet to pass. One with no segment
// stands for the oldest rows, whichever they are.
func missedBy(m channel.Bookmark, f floor) uint64 {
	if trimmed := f.Rows[m.Partition]; m.Segment > 0 && trimmed > rowsBefore(m) {
		return m.Missed + trimmed - rowsBefore(m)
	}
	return m.Missed
}

// moveAbove puts the channel at the beginning of the segment after one.
func (c *tailChannel) moveAbove(s segment) {
	end := s.totalsOf(c.at.Partition)
	c.at.Skip = max(0, int64(rowsBefore(c.at))-int64(end.rows))
	c.at.Segment, c.at.Attempt, c.at.Position, c.lastFrame = s.Number+1, "", "", ""
	c.at.Frames, c.at.Rows, c.at.Bytes = end.frames, end.rows, end.bytes
	if c.partial.Size > 0 { // the rest of that block was trimmed
		c.deliver(nil, -c.partial.Size, false)
		c.partial = channel.Delivery{}
	}
	// Even a reader that has had no rows now has a cursor, which will tell if any are trimmed unread.
	c.skipTo(c.at)
}

// step fetches one batch or goes on to the next segment, and reports whether there was either.
func (t *tail) step(ctx context.Context, c *tailChannel) (bool, error) {
	if c.at.Rows >= c.until {
		return false, nil
	}
	if found, err := t.findSegment(ctx, c); err != nil {
		return false, err
	} else if !found {
		return true, t.recover(ctx, c)
	}
	c.total = c.segment.totalsOf(c.at.Partition)
	if c.at.Segment > c.head.Number || c.at.Frames > c.total.frames || c.at.Attempt != "" && c.at.Attempt != c.segment.ID {
		return false, t.blame(c.logReader, fmt.Errorf("%w: this reader has read rows that are no longer committed", errWentBack))
	}
	if c.hasAll() {
		if err := c.checkTotals(); err != nil {
			return false, t.blame(c.logReader, err)
		} else if c.at.Segment == c.head.Number {
			return false, nil
		}
		c.moveAbove(c.segment)
		return true, nil
	}
	c.at.Attempt = c.segment.ID
	found, err := c.fetch(ctx, t.x, t.client.reading, logName(c.segment.logs(c.at.Producer), c.at.Partition))
	if err != nil {
		return false, err
	} else if !found {
		return true, t.recover(ctx, c)
	}
	t.unsettled = false
	return true, nil
}

// findSegment sets the channel's segment. It reports false if the store does not say where that ended.
func (t *tail) findSegment(ctx context.Context, c *tailChannel) (found bool, err error) {
	if c.at.Segment >= c.head.Number {
		c.segment, c.hasEnd = c.head.segment, false
		return true, nil
	} else if c.hasEnd && c.segment.Number == c.at.Segment {
		return true, nil
	}
	err = t.client.reading.do(ctx, func() (err error) {
		c.segment, c.hasEnd, err = t.client.ended(ctx, t.x, c.at.Producer, c.at.Segment)
		return err
	})
	return c.hasEnd, err
}

// trimShowsWithin is how long a floor may take to move, after the rows above it were dropped.
const trimShowsWithin = 3 * time.Second

// recover is for a channel that lacks what is committed. It returns nil if its segment has been
// trimmed, and the reader can go on after that.
func (t *tail) recover(ctx context.Context, c *tailChannel) error {
	lacking := c.at
	for start, wait := time.Now(), longer(0); ; wait = longer(wait) {
		if err := t.client.stillThere(ctx, t.x); err != nil {
			return err
		}
		_, _, _ = t.client.trim(ctx, t.x) // in case a trimmer died halfway; a reader may not be allowed to
		if err := t.locate(ctx); err != nil || c.at.Segment > lacking.Segment {
			return err
		}
		if !t.x.trims() || time.Since(start) > trimShowsWithin {
			return t.blame(c.logReader, fmt.Errorf("%w: committed rows are missing from the store or damaged, from frame %d in segment %d",
				weir.ErrCorrupt, lacking.Frames, lacking.Segment))
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}
