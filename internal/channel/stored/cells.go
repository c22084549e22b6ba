package stored

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/plugins"
)

var errNoCells = fmt.Errorf("%w: this channel type's store cannot hold continuous exchanges; if it is a plugin, a newer version may", errors.ErrUnsupported)

// CheckContinuous returns an error unless the store can hold continuous exchanges.
func (c *Client) CheckContinuous() error {
	if c.cells == nil {
		return errNoCells
	}
	return nil
}

func (c *Client) load(ctx context.Context, x Exchange, key string) (plugins.Cell, error) {
	return fetch(ctx, c, func(ctx context.Context) (plugins.Cell, error) { return c.cells.Load(ctx, x.Volume, key) })
}

func (c *Client) keys(ctx context.Context, x Exchange, prefix string) ([]string, error) {
	return fetch(ctx, c, func(ctx context.Context) ([]string, error) { return c.cells.Keys(ctx, x.Volume, prefix) })
}

// An outcome says whether a cell was given a value.
type outcome int

const (
	refused outcome = iota // it never had it, and never will
	unsure                 // a try got no answer, and the cell does not have it now
	swapped
)

// swap returns the cell as it then is, unless it fails.
func (c *Client) swap(ctx context.Context, x Exchange, next plugins.Cell, frames []plugins.Frame) (now plugins.Cell, result outcome, err error) {
	if err := c.fits(next.Key, next.Value); err != nil {
		return now, refused, err
	}
	now, err = fetch(ctx, c, func(ctx context.Context) (plugins.Cell, error) {
		now, err := c.cells.Swap(ctx, x.Volume, next, frames)
		if err != nil && (!errors.Is(err, plugins.ErrStoreFull) || errors.Is(err, os.ErrDeadlineExceeded)) {
			result = unsure
		}
		return now, err
	})
	if errors.Is(err, weir.ErrStoreFull) && result == unsure { // perhaps with what the first try stored
		if now, _ = c.load(ctx, x, next.Key); now.Version != "" && now.Version != next.Version {
			err = nil
		}
	}
	// The value may be that of an earlier try, whose answer was lost.
	if err == nil && slices.Equal(now.Value, next.Value) {
		result = swapped
	}
	return now, result, err
}

// update gives a cell the value that next makes of it, whoever else writes it meanwhile.
func (c *Client) update(ctx context.Context, x Exchange, key string, next func(plugins.Cell) []byte) error {
	cell, err := c.load(ctx, x, key)
	for result := refused; err == nil && result != swapped; {
		value := next(cell)
		if slices.Equal(value, cell.Value) {
			break
		}
		cell, result, err = c.swap(ctx, x, plugins.Cell{Key: key, Value: value, Version: cell.Version}, nil)
	}
	return err
}
