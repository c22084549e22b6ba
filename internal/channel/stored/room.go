package stored

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir"
)

// roomShowsWithin is how long a store may take to notice that room was made.
const roomShowsWithin = 3 * time.Second

// withRoom runs a call that writes. It believes that the store is full only once nothing is
// left there that should give way.
func (a *attempt) withRoom(ctx context.Context, write func() error) error {
	return a.client.withRoom(ctx, write, func() (bool, error) { return a.evictEarlier(ctx) })
}

// withRoom repeats a write that finds the store full, after it has deleted the exchanges that have
// expired, and evict has removed what it can.
func (c *Client) withRoom(ctx context.Context, write func() error, evict func() (bool, error)) error {
	err := write()
	if !errors.Is(err, weir.ErrStoreFull) {
		return err
	}
	evicted, evictErr := evict()
	if errors.Is(evictErr, weir.ErrSuperseded) {
		return evictErr
	}
	expired, expireErr := c.deleteExpired(ctx)
	if failed := errors.Join(evictErr, expireErr); failed != nil {
		c.logger.Warn("room was not made in a full store", "error", failed)
	}
	if !evicted && !expired {
		return write() // another producer may have been quicker to make room
	}
	for start, wait := time.Now(), longer(0); ; wait *= 4 {
		err = write()
		if !errors.Is(err, weir.ErrStoreFull) || time.Since(start) > roomShowsWithin {
			return err
		}
		if err := sleep(ctx, min(wait, time.Second)); err != nil {
			return err
		}
	}
}

// evictEarlier drops the rows of the attempts that the producer began before this one, and
// reports whether there were any. They are dead, or else about to find the store full too.
//
// One that lives must not commit after losing its rows. So this drops its ticket and then
// looks for its Committing beat, while it writes that beat and then looks for its ticket.
// However the two overlap, at least one sees the other. Neither step here needs any room.
func (a *attempt) evictEarlier(ctx context.Context) (evicted bool, err error) {
	if a.x.Volume.Generation == "" {
		return false, nil
	}
	earlier, err := a.evictable(ctx)
	if len(earlier) == 0 {
		return false, err
	}
	for _, id := range earlier {
		if err := a.drop(ctx, ticketLogs, id); err != nil {
			return false, err
		}
	}
	// If one has committed and its beat is damaged, only the commit tells.
	if err := a.stillNeeded(ctx); err != nil {
		return false, err
	}
	still, err := a.evictable(ctx)
	for _, id := range still {
		if !slices.Contains(earlier, id) {
			continue
		}
		if err := a.drop(ctx, dataLogs, id); err != nil {
			return evicted, err
		}
		a.evicted[id], evicted = true, true
	}
	return evicted, err
}

// evictable returns the earlier attempts that heed their ticket and have not begun to commit.
func (a *attempt) evictable(ctx context.Context) (ids []string, err error) {
	committing, isLater := map[string]bool{}, false
	_, err = a.client.beats(ctx, a.x, a.producer, "", func(b beat) {
		isLater = isLater || b.Attempt == a.id
		if b.Ticket && !isLater && !slices.Contains(ids, b.Attempt) {
			ids = append(ids, b.Attempt)
		}
		committing[b.Attempt] = committing[b.Attempt] || b.Committing
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(ids, func(id string) bool { return committing[id] || a.evicted[id] }), nil
}

// deleteExpired reports whether any exchange had expired.
func (c *Client) deleteExpired(ctx context.Context) (deleted bool, err error) {
	volumes, err := fetch(ctx, c, c.store.List)
	for _, v := range volumes {
		if _, err := c.unlessExpired(ctx, v); errors.Is(err, weir.ErrNotFound) {
			deleted = true
		}
	}
	return deleted, err
}
