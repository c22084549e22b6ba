package stored

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// A Summary is an exchange with what has been committed to it.
type Summary struct {
	Exchange
	// Schema is an IPC stream of no rows.
	Schema []byte
	// Rows has the committed rows of each partition, and Pending the producers with no commit.
	Rows    []int64
	Pending []int
	// A continuous exchange has these in the place of Pending. Its Rows are those that it retains.
	Commits []Commit
	Readers []NamedReader
	// Err, in a list, says why the exchange cannot be read. Only the Name is then sure to be set.
	Err error
}

var errUnborn = fmt.Errorf("%w yet: its first producer has not finished creating it", weir.ErrNotFound)

// Lookup returns the exchange with a name, or weir.ErrNotFound.
func (c *Client) Lookup(ctx context.Context, name string) (Summary, error) {
	return whileOpen(ctx, c, func(ctx context.Context) (Summary, error) {
		v, err := c.volume(ctx, name)
		if err != nil {
			return Summary{}, err
		}
		return c.summarize(ctx, v)
	})
}

// List returns every exchange, also those that cannot be read.
func (c *Client) List(ctx context.Context) ([]Summary, error) {
	return whileOpen(ctx, c, func(ctx context.Context) ([]Summary, error) {
		volumes, err := fetch(ctx, c, c.store.List)
		if err != nil {
			return nil, err
		}
		// Several at once, so that a slow exchange does not use up its neighbours' time.
		all := make([]Summary, len(volumes))
		var asking errgroup.Group
		asking.SetLimit(8)
		for i, v := range volumes {
			asking.Go(func() error {
				summary, err := c.summarize(ctx, v)
				all[i], all[i].Err = summary, err
				return ctx.Err()
			})
		}
		err = asking.Wait()
		isGone := func(s Summary) bool { return errors.Is(s.Err, weir.ErrNotFound) && !errors.Is(s.Err, errUnborn) }
		return slices.DeleteFunc(all, isGone), err
	})
}

func (c *Client) summarize(ctx context.Context, v plugins.Volume) (s Summary, err error) {
	if s.Exchange, err = c.unlessExpired(ctx, v); err != nil {
		return s, err
	}
	if s.Schema, err = c.get(ctx, s.Exchange, schemaKey); err != nil {
		return s, err
	} else if s.Schema == nil {
		return s, errUnborn
	}
	if s.Continuous {
		return c.summarizeContinuous(ctx, s)
	} else if s.Producers == 0 { // it is open, so nobody knows which commits to look for
		s.Rows = make([]int64, s.Partitions)
		return s, nil
	}
	commits := c.ledgerOf(s.Exchange, 0)
	if _, err := commits.update(ctx, commits.lastBegun()); err != nil {
		return s, err
	}
	s.Rows, s.Pending = commits.summary()
	return s, nil
}

// Delete removes an exchange, also one that cannot be read.
func (c *Client) Delete(ctx context.Context, name string) error {
	_, err := whileOpen(ctx, c, func(ctx context.Context) (plugins.Volume, error) {
		v, err := c.volume(ctx, name)
		if errors.Is(err, weir.ErrNotFound) && wire.IsToken(name) && wire.Token(name) != name {
			v, err = c.nameless(ctx, name)
		}
		if err != nil {
			return v, err
		}
		return v, c.delete(ctx, v)
	})
	return err
}

// nameless returns a volume that is listed by its own name, since its label does not give
// that of its exchange.
func (c *Client) nameless(ctx context.Context, name string) (plugins.Volume, error) {
	v, err := fetch(ctx, c, func(ctx context.Context) (plugins.Volume, error) { return c.store.Find(ctx, name) })
	if x, _ := parseExchange(v); err == nil && x.Name != name {
		return v, weir.ErrNotFound
	}
	return v, err
}

// Status returns an error unless the store works.
func (c *Client) Status(ctx context.Context) (plugins.StoreStatus, error) {
	return whileOpen(ctx, c, func(ctx context.Context) (plugins.StoreStatus, error) {
		// Only a store that works can tell that an exchange is not there.
		if _, err := c.volume(ctx, newID()); err != nil && !errors.Is(err, weir.ErrNotFound) {
			return plugins.StoreStatus{}, err
		}
		if reporter, ok := c.store.(plugins.StatusReporter); ok {
			return fetch(ctx, c, reporter.Status)
		}
		return plugins.StoreStatus{}, nil
	})
}
