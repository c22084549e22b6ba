package stored

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/plugins"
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
		if err := c.noCommitBeyond(ctx, x, producers); err != nil {
			return x, err
		}
		record, err := c.claim(ctx, x, sealKey, []byte(own))
		if err != nil {
			return x, err
		} else if string(record) != own {
			return x, fmt.Errorf("%w: it was sealed with %.10s producers, and cannot be with %s", weir.ErrMismatch, record, own)
		}
		return x, c.noCommitBeyond(ctx, x, producers)
	})
	return err
}

// noCommitBeyond returns an error if a producer has committed that a seal would leave out. In a store
// that cannot scan its records, it looks only for the first such number.
func (c *Client) noCommitBeyond(ctx context.Context, x Exchange, total int) error {
	scanner, ok := c.store.(plugins.RecordScanner)
	if !ok {
		commit, err := c.get(ctx, x, commitKey(total))
		if commit != nil {
			return errBeyond(total, total)
		}
		return err
	}
	for after := ""; ; {
		entries, err := c.commitsAfter(ctx, scanner, x, after)
		if len(entries) == 0 {
			return err
		}
		for _, entry := range entries {
			if producer, ok := producerOf(entry.Channel); ok && producer >= total {
				return errBeyond(producer, total)
			}
			after = entry.Position
		}
	}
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

// AwaitSeal waits until an open exchange has been sealed, and returns it as one that has had so many
// producers from the start. A restored one is that already.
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
			case x.Producers > 0:
				want.Open, want.Producers = false, x.Producers
				return want, x.agrees(want)
			case x.agrees(want) != nil:
				return want, x.agrees(want)
			default:
				generation = x.Volume.Generation
			}
			if err := c.rest(ctx, 1, wait); err != nil {
				return want, err
			}
		}
	})
}
