package stored

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/support/streak"
	"github.com/weir/weir/plugins"
)

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// longer is the wait that follows d, when polling or trying again.
func longer(d time.Duration) time.Duration {
	return min(max(2*d, 5*time.Millisecond), 200*time.Millisecond)
}

// pollCost spaces the polls of idle channels, however many there are.
const pollCost = 2 * time.Millisecond

// rest waits between two polls of so many channels. Once the wait has stopped growing,
// it is stretched to pollCost for each idle channel of the node.
func (c *Client) rest(ctx context.Context, channels int, wait time.Duration) error {
	defer c.idle.Add(-int64(channels))
	idle := c.idle.Add(int64(channels))
	if wait == longer(wait) {
		wait = max(wait, time.Duration(idle)*pollCost)
	}
	return sleep(ctx, wait)
}

// retry repeats a call while it fails in passing, and puts its error in Weir's terms.
// Every call to the store goes through here, and all its tries share one deadline.
func (c *Client) retry(ctx context.Context, call func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, c.timeouts.Delivery)
	defer cancel()
	var failures streak.Streak[struct{}]
	var last error // of the last try that was not just cut short
	for wait := longer(0); limited.Err() == nil; wait = longer(wait) {
		switch err := call(limited); {
		case err == nil:
			return nil
		case limited.Err() != nil:
		case errors.Is(err, plugins.ErrNotFound):
			return weir.ErrNotFound
		case errors.Is(err, plugins.ErrStoreFull):
			return fmt.Errorf("%w (%s); delete exchanges, or give the server more room", weir.ErrStoreFull, err.Error())
		case errors.Is(err, plugins.ErrPermanent):
			return channel.Cause(err)
		default:
			last = err
			c.logger.Debug("the store failed; trying again", "error", err)
			failures.Note(c.logger, "the store", struct{}{}, err)
			_ = sleep(limited, wait) // the loop's condition sees why it ended
		}
	}
	switch {
	case ctx.Err() == nil && last == nil:
		return fmt.Errorf("%w: the store did not answer for %s", weir.ErrDeliveryTimeout, c.timeouts.Delivery)
	case ctx.Err() == nil:
		return fmt.Errorf("%w: the store did not work for %s: %s", weir.ErrDeliveryTimeout, c.timeouts.Delivery, last.Error())
	case last == nil:
		return ctx.Err()
	default:
		return fmt.Errorf("%w, while the store did not work: %s", ctx.Err(), last.Error())
	}
}

// fetch is retry for a call with a result.
func fetch[T any](ctx context.Context, c *Client, call func(context.Context) (T, error)) (result T, err error) {
	err = c.retry(ctx, func(ctx context.Context) (err error) {
		result, err = call(ctx)
		return err
	})
	return result, err
}

// sideBySide makes n calls to the store, several at a time.
func sideBySide(ctx context.Context, n int, call func(ctx context.Context, i int) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(16)
	for i := range n {
		calls.Go(func() error { return call(ctx, i) })
	}
	return calls.Wait()
}
