package stored

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// A Client is one node's use of a store. Each method repeats what fails in
// passing, for up to the delivery timeout.
type Client struct {
	store      plugins.Store
	cells      plugins.CellStore // the same, or nil if it has none
	timeouts   channel.Timeouts
	logger     *slog.Logger
	maxPayload int
	idle       atomic.Int64 // channels that wait for their next poll
	ledgers    ledgers
	watches    watches
	reading    *line              // for the readers of continuous exchanges
	finding    singleflight.Group // by name
	finds      atomic.Uint64      // that have begun there

	// life ends at Close. mu keeps a call from joining running after that.
	mu      sync.Mutex
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup // readers, writers and calls
}

// NewClient takes over a store.
func NewClient(store plugins.Store, timeouts channel.Timeouts, logger *slog.Logger) *Client {
	c := &Client{store: store, timeouts: timeouts, logger: logger, maxPayload: max(store.MaxFrame(), plugins.MinFrame) - wire.MaxHead}
	c.cells, _ = store.(plugins.CellStore)
	c.reading = newLine(16)
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

// MaxPayload returns the most bytes of a block that fit one frame.
func (c *Client) MaxPayload() int { return c.maxPayload }

// Close fails the calls under way, and all later ones, with cause. It waits for readers
// and writers, which have all been stopped, to tidy up.
func (c *Client) Close(cause error) error {
	c.mu.Lock()
	c.end(cause)
	c.mu.Unlock()
	c.running.Wait()
	return c.store.Close()
}

// whileOpen runs a call that Close ends and waits for.
func whileOpen[T any](ctx context.Context, c *Client, call func(context.Context) (T, error)) (result T, err error) {
	c.mu.Lock()
	if c.life.Err() != nil {
		c.mu.Unlock()
		return result, context.Cause(c.life)
	}
	c.running.Add(1)
	c.mu.Unlock()
	defer c.running.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	result, err = call(ctx)
	if err != nil && c.life.Err() != nil {
		err = context.Cause(c.life)
	}
	return result, err
}

func newID() string { return rand.Text()[:16] }

// unlessExpired parses a volume. One that has expired is deleted, and not found.
func (c *Client) unlessExpired(ctx context.Context, v plugins.Volume) (Exchange, error) {
	x, err := parseExchange(v)
	if err == nil && x.Open && !x.expired() {
		return c.withSeal(ctx, x)
	} else if !x.expired() {
		return x, err
	}
	if err := c.delete(ctx, v); err != nil {
		return x, err
	}
	return x, weir.ErrNotFound
}

func (c *Client) volume(ctx context.Context, name string) (plugins.Volume, error) {
	return fetch(ctx, c, func(ctx context.Context) (plugins.Volume, error) { return c.store.Find(ctx, wire.Token(name)) })
}

// find returns the exchange with a name, or weir.ErrNotFound.
func (c *Client) find(ctx context.Context, name string) (Exchange, error) {
	v, err := c.volume(ctx, name)
	if err != nil {
		return Exchange{}, err
	}
	return c.unlessExpired(ctx, v)
}

// findShared is find with the schema, which is nil until the first producer has written it. The
// readers of thousands of channels may start at once, so they share the answers.
func (c *Client) findShared(ctx context.Context, name string) (Exchange, []byte, error) {
	type answer struct {
		serial uint64
		x      Exchange
		schema []byte
	}
	ask := func(ctx context.Context) (a answer, err error) {
		if a.x, err = c.find(ctx, name); err == nil {
			a.schema, err = c.get(ctx, a.x, schemaKey)
		}
		return a, err
	}
	// An answer to a question from before this call may be out of date.
	for before := c.finds.Load(); ; {
		shared := c.finding.DoChan(name, func() (any, error) {
			serial := c.finds.Add(1)
			a, err := whileOpen(context.WithoutCancel(ctx), c, ask)
			a.serial = serial
			return a, err
		})
		select {
		case result := <-shared:
			if a := result.Val.(answer); a.serial > before || errors.Is(result.Err, weir.ErrDeliveryTimeout) {
				return a.x, a.schema, result.Err
			}
		case <-ctx.Done():
			return Exchange{}, nil, ctx.Err()
		}
	}
}

// errGone is the error of an end whose exchange existed when it began.
var errGone = fmt.Errorf("%w any more: it was deleted or replaced, or has expired", weir.ErrNotFound)

// stillThere returns nil unless x has been deleted, replaced or lost, or has expired.
func (c *Client) stillThere(ctx context.Context, x Exchange) error {
	now, err := c.find(ctx, x.Name)
	if err == nil && now.Volume.Generation != x.Volume.Generation {
		return weir.ErrNotFound
	}
	return err
}

func (c *Client) delete(ctx context.Context, v plugins.Volume) error {
	if err := c.retry(ctx, func(ctx context.Context) error { return c.store.Delete(ctx, v) }); !errors.Is(err, weir.ErrNotFound) {
		return err
	}
	return nil
}

// create returns the exchange that want describes, and makes it if there is none.
func (c *Client) create(ctx context.Context, want Definition, replicas int) (x Exchange, err error) {
	// A try fails only by finding an exchange that has expired, which it deletes.
	for range 8 {
		v := plugins.Volume{Name: wire.Token(want.Name), Generation: newID(), Label: string(encode(want)), Replicas: replicas}
		found, err := fetch(ctx, c, func(ctx context.Context) (plugins.Volume, error) { return c.store.Create(ctx, v) })
		if err != nil {
			return x, err
		}
		x, err = c.unlessExpired(ctx, found)
		if err == nil {
			return x, x.agrees(want)
		} else if !errors.Is(err, weir.ErrNotFound) || found.Generation == v.Generation {
			return x, err
		}
	}
	return x, fmt.Errorf("%w: the store keeps returning an exchange that has expired and was deleted", weir.ErrCorrupt)
}

func (c *Client) get(ctx context.Context, x Exchange, key string) ([]byte, error) {
	return fetch(ctx, c, func(ctx context.Context) ([]byte, error) { return c.store.Get(ctx, x.Volume, key) })
}

func (c *Client) claim(ctx context.Context, x Exchange, key string, value []byte) ([]byte, error) {
	return fetch(ctx, c, func(ctx context.Context) ([]byte, error) { return c.store.Claim(ctx, x.Volume, key, value) })
}

func (c *Client) drop(ctx context.Context, x Exchange, prefix string) error {
	return c.retry(ctx, func(ctx context.Context) error { return c.store.Drop(ctx, x.Volume, prefix) })
}

// shrink gives back the room that the store has set aside.
func (c *Client) shrink(ctx context.Context, x Exchange) error {
	return c.retry(ctx, func(ctx context.Context) error { return c.store.Shrink(ctx, x.Volume) })
}

// beatInterval is how often a producer makes sure that it is still wanted.
func (c *Client) beatInterval() time.Duration { return max(c.timeouts.Peer/10, time.Millisecond) }

// fits refuses a record that is too large for the store.
func (c *Client) fits(key string, value []byte) error {
	if len(value) > c.maxPayload {
		return fmt.Errorf("%w: the record %q has %d bytes, and the store takes %d", weir.ErrTooLarge, key, len(value), c.maxPayload)
	}
	return nil
}

func (c *Client) read(ctx context.Context, x Exchange, log, after string, maxBytes int) ([]plugins.Entry, error) {
	return c.next(ctx, after, func(ctx context.Context) ([]plugins.Entry, error) {
		return c.store.Read(ctx, x.Volume, log, after, maxBytes)
	})
}

// next fetches the entries after a position. A store that does not get past that would
// keep its reader going for ever.
func (c *Client) next(ctx context.Context, after string, read func(context.Context) ([]plugins.Entry, error)) ([]plugins.Entry, error) {
	entries, err := fetch(ctx, c, read)
	if err != nil {
		return nil, err
	} else if len(entries) > 0 && entries[len(entries)-1].Position == after {
		return nil, fmt.Errorf("%w: the store does not read on from the position %q", weir.ErrCorrupt, after)
	}
	return entries, nil
}

// beats visits a producer's status log after a position, and returns the new one.
func (c *Client) beats(ctx context.Context, x Exchange, producer int, after string, visit func(beat)) (string, error) {
	for {
		entries, err := c.read(ctx, x, statusLog(producer), after, 256<<10)
		if len(entries) == 0 {
			return after, err
		}
		for _, entry := range entries {
			var b beat
			after = entry.Position
			if wire.Intact(entry.Frame) && json.Unmarshal(entry.Payload, &b) == nil && wire.IsToken(b.Attempt) {
				visit(b)
			}
		}
	}
}
