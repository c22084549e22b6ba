package redis

import (
	"context"
	"errors"
	"log/slog"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/plugins"
)

type transport struct {
	node   string
	maxAge time.Duration
	logger *slog.Logger
	// Sending has a pool for each sort of frame, so that control frames never wait
	// for a connection. own is for this node's name and inbox.
	control, data, own *pool
	name               *claim // used by Receive and Close, which do not overlap
}

func (t *transport) MaxFrame() int { return maxFrame }

func (t *transport) Send(ctx context.Context, node string, frames []plugins.Frame) error {
	if len(frames) == 0 {
		return nil
	}
	pool, key := t.data, dataKey(node)
	if frames[0].Control {
		pool, key = t.control, controlKey(node)
	}
	return pool.with(ctx, func(c *goredis.Client) error { return post(ctx, c, key, frames, t.maxAge) })
}

func (t *transport) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	// The inbox is read only under the name, which another node may have taken
	// while this one was cut off.
	if !t.name.held() {
		name, err := claimName(ctx, t.own, t.node)
		if err != nil {
			return err
		}
		t.name = name
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, key := range []string{controlKey(t.node), dataKey(t.node)} {
		group.Go(func() error {
			return t.own.with(ctx, func(c *goredis.Client) error { return t.drain(ctx, c, key, deliver) })
		})
	}
	group.Go(func() error {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-t.name.ended:
			return explain(t.own.server.Addr, errors.New("the connection was lost"))
		}
	})
	return group.Wait()
}

func (t *transport) Close() error {
	defer t.disconnect()
	defer t.name.release()
	if t.name.held() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		// If this fails, the keys expire.
		_ = t.own.with(ctx, func(c *goredis.Client) error { return c.Del(ctx, controlKey(t.node), dataKey(t.node)).Err() })
	}
	return nil
}

func (t *transport) disconnect() {
	t.control.close()
	t.data.close()
	t.own.close()
}
