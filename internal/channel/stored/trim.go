package stored

import (
	"context"
	"time"

	"github.com/weir/weir/plugins"
)

const (
	// segmentsRetained is into how many segments a retention is cut, at least. An exchange
	// holds about one of them more than it is asked to.
	segmentsRetained = 8
	// maxSegment bounds what one Drop removes, since a server does little else meanwhile.
	maxSegment = 64 << 20
)

// isRipe reports whether a segment should end, so that it can be trimmed in its turn.
func (d Definition) isRipe(s segment) bool {
	switch {
	case s.Size == 0 || !d.trims():
		return false
	case d.RetainFor > 0 && time.Since(s.First) >= d.RetainFor/segmentsRetained:
		return true
	case d.RetainBytes > 0 && s.Size >= uint64(d.RetainBytes)/uint64(segmentsRetained*d.Producers):
		return true
	default:
		return s.Size >= maxSegment
	}
}

// isAbandoned reports whether the run that has a head would have ended its segment by now, unless it
// is dead or has left rows uncommitted all this while.
func (d Definition) isAbandoned(h head) bool {
	return d.isRipe(h.segment) && time.Since(h.Last) > h.Timeout+d.RetainFor/segmentsRetained
}

// A trimmer removes the segments of an exchange that its retention no longer covers, the oldest first.
// Any number may run at once, on any nodes, and one that dies leaves what the next completes.
type trimmer struct {
	client *Client
	x      Exchange
	all    []series
	oldest []segment // of each producer: the next to go, or one of no Size if none can
}

// trim returns the series that are left, and whether it removed anything. If it could load them,
// it returns them with any error.
func (c *Client) trim(ctx context.Context, x Exchange) (all []series, trimmed bool, err error) {
	if all, err = c.loadAllSeries(ctx, x); err != nil {
		return nil, false, err
	} else if !x.trims() {
		return all, false, nil
	}
	t := trimmer{c, x, all, make([]segment, len(all))}
	err = sideBySide(ctx, len(all), t.findOldest)
	for err == nil {
		producer, due := t.next()
		if !due {
			break
		}
		trimmed, err = true, t.remove(ctx, producer)
	}
	return all, trimmed, err
}

func (t *trimmer) findOldest(ctx context.Context, producer int) (err error) {
	s, oldest := t.all[producer], &t.oldest[producer]
	if s.floor.Number+1 >= s.head.Number {
		*oldest = segment{} // a run may have rows there that it has yet to commit
		if s.head.Run == "" || t.x.isAbandoned(s.head) {
			*oldest = s.head.segment
		}
		return nil
	}
	var found bool
	if *oldest, found, err = t.client.ended(ctx, t.x, producer, s.floor.Number+1); found || err != nil {
		return err
	}
	// Another trimmer may have gone past it. With the old floor, this one would count rows that are gone.
	if err := t.reload(ctx, producer); err != nil || t.all[producer].floor.Number == s.floor.Number {
		return err
	}
	return t.findOldest(ctx, producer)
}

func (t *trimmer) reload(ctx context.Context, producer int) error {
	now, err := t.client.loadSeries(ctx, t.x, producer)
	if err == nil {
		t.all[producer] = now
	}
	return err
}

// next returns the producer of the oldest segment, and whether that is due. For its size it is due
// only if the rest are enough, so that the newest rows stay however large their commit was.
func (t *trimmer) next() (producer int, due bool) {
	var first segment
	for i, s := range t.oldest {
		if s.Size > 0 && (first.Size == 0 || s.Last.Before(first.Last)) {
			producer, first = i, s
		}
	}
	var kept uint64
	for i, s := range t.all {
		// Older rows that cannot go yet, as their run has not ended, must not push out newer ones.
		if t.oldest[i].Size > 0 || !s.head.Last.Before(first.Last) {
			kept += s.head.allBytes() - s.floor.allBytes()
		}
	}
	tooOld := t.x.RetainFor > 0 && time.Since(first.Last) > t.x.RetainFor
	tooMuch := t.x.RetainBytes > 0 && kept >= first.Size+uint64(t.x.RetainBytes)
	return producer, first.Size > 0 && (tooOld || tooMuch)
}

// remove takes one step with a producer's oldest segment: it ends that, or drops it.
func (t *trimmer) remove(ctx context.Context, producer int) (err error) {
	c, s, old := t.client, t.all[producer], t.oldest[producer]
	if next := s.head; next.Number == old.Number {
		end := next.roll(producer)
		next.Run = ""
		_, _, err = c.swapHead(ctx, t.x, producer, next, end) // if it loses, a run has written
	} else {
		// The rows go first, as a full store has no room for a new floor. The end of the floor's
		// segment stays, so that all this can be done again until the floor has moved.
		err = c.drop(ctx, t.x, rowsPrefix(producer, old.Number))
		if err == nil {
			err = c.drop(ctx, t.x, endPrefix(producer, s.floor.Number))
		}
		if err == nil {
			_, _, err = c.swap(ctx, t.x, plugins.Cell{Key: floorKey(producer), Value: encode(old), Version: s.floor.version}, nil) // if it loses, another has moved it
		}
	}
	if err == nil {
		err = t.reload(ctx, producer)
	}
	if err != nil {
		return err
	}
	return t.findOldest(ctx, producer)
}
