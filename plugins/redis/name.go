package redis

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

// A name is claimed this many times before it counts as taken. Two nodes that
// open at once both step back, and the server may not yet have seen the last
// holder's connection close.
const (
	claimTries = 10
	claimPause = 50 * time.Millisecond // at most, between tries
)

// A claim holds a node's name by being the one subscriber to a channel. The
// server ends that with the connection, so a killed process holds nothing.
type claim struct {
	cancel context.CancelFunc
	ended  chan struct{}
}

func claimName(ctx context.Context, p *pool, node string) (*claim, error) {
	// Channels, unlike keys, are common to all of a server's databases.
	channel := fmt.Sprintf("weir:name:%d:%s", p.server.DB, node)
	for try := 1; ; try++ {
		c, err := tryClaim(ctx, p, channel)
		if !errors.Is(err, plugins.ErrNameTaken) || try == claimTries {
			return c, err
		}
		if err := pause.For(ctx, rand.N(claimPause)); err != nil {
			return nil, err
		}
	}
}

// tryClaim subscribes and then counts. In that order, two nodes cannot both miss
// the other.
func tryClaim(ctx context.Context, p *pool, channel string) (c *claim, err error) {
	err = p.with(ctx, func(client *goredis.Client) error {
		expect := func(subscribers int64) error {
			counts, err := client.PubSubNumSub(ctx, channel).Result()
			if err == nil && counts[channel] > subscribers {
				return plugins.ErrNameTaken
			}
			return err
		}
		if err := expect(0); err != nil {
			return err
		}
		var err error
		if c, err = subscribe(ctx, p.newClient(), channel); err != nil {
			return err
		}
		if err = expect(1); err != nil {
			c.release()
			c = nil
		}
		return err
	})
	return c, err
}

// subscribe takes over client. ctx bounds the call, not the claim's life.
func subscribe(ctx context.Context, client *goredis.Client, channel string) (*claim, error) {
	life, cancel := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, cancel)()
	context.AfterFunc(life, func() { _ = client.Close() })

	c := &claim{cancel: cancel, ended: make(chan struct{})}
	confirmed := make(chan error, 1)
	go func() {
		defer close(c.ended)
		defer cancel()
		subscription := client.Subscribe(life)
		defer func() { _ = subscription.Close() }()
		err := subscription.Subscribe(life, channel)
		if err == nil {
			_, err = subscription.ReceiveTimeout(life, ioTimeout)
		}
		confirmed <- err
		for err == nil { // until the connection ends
			_, err = subscription.Receive(life)
		}
	}()
	if err := <-confirmed; err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

func (c *claim) held() bool {
	select {
	case <-c.ended:
		return false
	default:
		return true
	}
}

func (c *claim) release() {
	c.cancel()
	<-c.ended
}
