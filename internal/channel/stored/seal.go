package stored

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/weir/weir"
)

// An open exchange has no number of producers in its label. The record sealKey gives it one later, and
// from then on it is read as any other.
//
// A seal looks for a commit beyond it after it is written, and a producer for the seal after its
// commit. So if they disagree, at least one of them fails.

// withSeal returns an open exchange with its Producers, if it has been sealed.
func (c *Client) withSeal(ctx context.Context, x Exchange) (Exchange, error) {
	record, err := c.get(ctx, x, sealKey)
	if record == nil {
		return x, err
	}
	x.Producers, err = strconv.Atoi(string(record))
	if err != nil || x.Producers < 1 || x.Producers > maxWidth {
		return x, fmt.Errorf("%w: its seal cannot be read", weir.ErrCorrupt)
	}
	return x, nil
}

// Seal gives an open exchange its number of producers, and creates the exchange if need be.
func (c *Client) Seal(ctx context.Context, want Definition, replicas, producers int) error {
	_, err := whileOpen(ctx, c, func(ctx context.Context) (x Exchange, err error) {
		if x, err = c.create(ctx, want, replicas); err != nil {
			return x, err
		}
		own := strconv.Itoa(producers)
		noneBeyond := func() error {
			commit, err := c.get(ctx, x, commitKey(producers))
			if commit != nil {
				return errBeyond(producers, producers)
			}
			return err
		}
		if err := noneBeyond(); err != nil {
			return x, err
		}
		record, err := fetch(ctx, c, func(ctx context.Context) ([]byte, error) { return c.store.Claim(ctx, x.Volume, sealKey, []byte(own)) })
		if err != nil {
			return x, err
		} else if string(record) != own {
			return x, fmt.Errorf("%w: it was sealed with %.10s producers, and cannot be with %s", weir.ErrMismatch, record, own)
		}
		return x, noneBeyond()
	})
	return err
}

func errBeyond(producer, total int) error {
	return fmt.Errorf("%w: there is a producer %d, and the exchange is sealed with %d, numbered from 0", weir.ErrMismatch, producer, total)
}

// withinSeal returns an error if the exchange has been sealed without the attempt's producer.
func (a *attempt) withinSeal(ctx context.Context) error {
	if !a.x.Open {
		return nil
	}
	x, err := a.client.withSeal(ctx, a.x)
	if err == nil && x.Producers > 0 && a.producer >= x.Producers {
		return errBeyond(a.producer, x.Producers)
	}
	return err
}

// AwaitSeal returns the definition of an open exchange once it has been sealed.
func (c *Client) AwaitSeal(ctx context.Context, want Definition) (Definition, error) {
	return whileOpen(ctx, c, func(ctx context.Context) (Definition, error) {
		var generation string // once it has been seen
		for start, wait := time.Now(), longer(0); ; wait = longer(wait) {
			x, _, err := c.findShared(ctx, want.Name)
			missing := errors.Is(err, weir.ErrNotFound)
			switch {
			case err != nil && !missing:
				return want, err
			case generation != "" && (missing || x.Volume.Generation != generation):
				return want, errGone
			case missing && time.Since(start) > c.timeouts.Open:
				return want, fmt.Errorf("%w: %w after %s", weir.ErrOpenTimeout, weir.ErrNotFound, c.timeouts.Open)
			case missing:
			case x.agrees(want) != nil || x.Producers > 0:
				return x.Definition, x.agrees(want)
			default:
				generation = x.Volume.Generation
			}
			if err := c.rest(ctx, 1, wait); err != nil {
				return want, err
			}
		}
	})
}
