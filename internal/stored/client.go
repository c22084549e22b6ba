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

	"github.com/weir/weir"
	"github.com/weir/weir/internal/protocol"
	"github.com/weir/weir/internal/wire"
	"github.com/weir/weir/plugins"
)

// A Client is one node's use of a store. Each method repeats what fails in
// passing, for up to the delivery timeout.
type Client struct {
	store      plugins.Store
	timeouts   protocol.Timeouts
	logger     *slog.Logger
	maxPayload int
	running    sync.WaitGroup // readers and writers
	idle       atomic.Int64   // channels that wait for their next poll
}

// NewClient takes over a store.
func NewClient(store plugins.Store, timeouts protocol.Timeouts, logger *slog.Logger) *Client {
	return &Client{store: store, timeouts: timeouts, logger: logger, maxPayload: max(store.MaxFrame(), plugins.MinFrame) - wire.MaxHead}
}

// MaxPayload returns the most bytes of a block that fit one frame.
func (c *Client) MaxPayload() int { return c.maxPayload }

// Close waits for readers and writers, which have all been stopped, to tidy up.
func (c *Client) Close() error {
	c.running.Wait()
	return c.store.Close()
}

func newID() string { return rand.Text()[:16] }

// admit parses a volume. One that has expired is deleted, and not found.
func (c *Client) admit(ctx context.Context, v plugins.Volume) (Exchange, error) {
	x, err := parseExchange(v)
	if err == nil && x.expired() {
		if err = c.delete(ctx, v); err == nil {
			err = weir.ErrNotFound
		}
	}
	return x, err
}

func (c *Client) volume(ctx context.Context, name string) (plugins.Volume, error) {
	return fetch(ctx, c, func() (plugins.Volume, error) { return c.store.Find(ctx, wire.Token(name)) })
}

// Find returns the exchange with a name, or weir.ErrNotFound.
func (c *Client) Find(ctx context.Context, name string) (Exchange, error) {
	v, err := c.volume(ctx, name)
	if err != nil {
		return Exchange{}, err
	}
	return c.admit(ctx, v)
}

// errGone is the error of an end whose exchange existed when it began.
var errGone = fmt.Errorf("%w any more: it was deleted or replaced, or has expired", weir.ErrNotFound)

// stillThere returns nil unless x has been deleted or replaced, or has expired.
func (c *Client) stillThere(ctx context.Context, x Exchange) error {
	now, err := c.Find(ctx, x.Name)
	if err == nil && now.Volume.Generation != x.Volume.Generation {
		return weir.ErrNotFound
	}
	return err
}

// Each visits every exchange, with the error if it cannot be read.
func (c *Client) Each(ctx context.Context, visit func(Exchange, error)) error {
	volumes, err := fetch(ctx, c, func() ([]plugins.Volume, error) { return c.store.List(ctx) })
	for _, v := range volumes {
		if x, err := c.admit(ctx, v); !errors.Is(err, weir.ErrNotFound) {
			visit(x, err)
		}
	}
	return err
}

// Delete removes an exchange, also one that cannot be read.
func (c *Client) Delete(ctx context.Context, name string) error {
	v, err := c.volume(ctx, name)
	if err != nil {
		return err
	}
	return c.delete(ctx, v)
}

func (c *Client) delete(ctx context.Context, v plugins.Volume) error {
	if err := c.retry(ctx, func() error { return c.store.Delete(ctx, v) }); !errors.Is(err, weir.ErrNotFound) {
		return err
	}
	return nil
}

// create returns the exchange that want describes, and makes it if there is none.
func (c *Client) create(ctx context.Context, want Definition, replicas int) (Exchange, error) {
	for {
		v := plugins.Volume{Name: wire.Token(want.Name), Generation: newID(), Label: string(encode(want)), Replicas: replicas}
		found, err := fetch(ctx, c, func() (plugins.Volume, error) { return c.store.Create(ctx, v) })
		if err != nil {
			return Exchange{}, err
		}
		x, err := c.admit(ctx, found)
		if err == nil {
			return x, x.agrees(want)
		} else if !errors.Is(err, weir.ErrNotFound) || found.Generation == v.Generation {
			return x, err
		}
	}
}

func (c *Client) get(ctx context.Context, x Exchange, key string) ([]byte, error) {
	return fetch(ctx, c, func() ([]byte, error) { return c.store.Get(ctx, x.Volume, key) })
}

func (c *Client) claim(ctx context.Context, x Exchange, key string, value []byte) ([]byte, error) {
	if len(value) > c.maxPayload {
		return nil, fmt.Errorf("%w: the record %q has %d bytes, and the store takes %d", weir.ErrTooLarge, key, len(value), c.maxPayload)
	}
	winner, err := fetch(ctx, c, func() ([]byte, error) { return c.store.Claim(ctx, x.Volume, key, value) })
	if errors.Is(err, weir.ErrStoreFull) {
		// An earlier try, whose answer was lost, may have taken the last of the room.
		if winner, failed := c.get(ctx, x, key); winner != nil || failed != nil {
			return winner, failed
		}
	}
	return winner, err
}

func (c *Client) read(ctx context.Context, x Exchange, log, after string, maxBytes int) ([]plugins.Entry, error) {
	return fetch(ctx, c, func() ([]plugins.Entry, error) { return c.store.Read(ctx, x.Volume, log, after, maxBytes) })
}

// Schema returns an exchange's schema as an IPC stream of no rows, or nil in the
// moment before its first producer has written it.
func (c *Client) Schema(ctx context.Context, x Exchange) ([]byte, error) {
	return c.get(ctx, x, schemaKey)
}

// Commit returns a producer's commit, or nil if it has none.
func (c *Client) Commit(ctx context.Context, x Exchange, producer int) (*Commit, error) {
	value, err := c.get(ctx, x, commitKey(producer))
	if value == nil || err != nil {
		return nil, err
	}
	return parseCommit(value, x.Partitions)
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
