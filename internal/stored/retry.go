package stored

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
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
	if idle := c.idle.Add(int64(channels)); wait == longer(wait) {
		wait = max(wait, time.Duration(idle)*pollCost)
	}
	return sleep(ctx, wait)
}

// retry repeats a call while it fails in passing, and puts its error in Weir's terms.
func (c *Client) retry(ctx context.Context, call func() error) error {
	for start, wait := time.Now(), longer(0); ; wait = longer(wait) {
		switch err := call(); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, plugins.ErrNotFound):
			return weir.ErrNotFound
		case errors.Is(err, plugins.ErrStoreFull):
			return fmt.Errorf("%w; delete exchanges, or give the server more room", weir.ErrStoreFull)
		case errors.Is(err, plugins.ErrPermanent):
			return channel.Cause(err)
		case time.Since(start) > c.timeouts.Delivery:
			return fmt.Errorf("%w: the store did not work for %s: %s", weir.ErrDeliveryTimeout, c.timeouts.Delivery, err.Error())
		default:
			c.logger.Debug("the store failed; trying again", "error", err)
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// fetch is retry for a call with a result.
func fetch[T any](ctx context.Context, c *Client, call func() (T, error)) (result T, err error) {
	err = c.retry(ctx, func() (err error) {
		result, err = call()
		return err
	})
	return result, err
}
