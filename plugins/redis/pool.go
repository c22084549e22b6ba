package redis

import (
	"context"
	"sync"

	goredis "github.com/redis/go-redis/v9"
)

// maxCalls is how many calls of a pool run at once, each on its own connection.
const maxCalls = 16

// A pool lends each call a whole client. go-redis does not notice a cancelled
// context while it reads or writes, so the one way to end a call is to close its
// client, and that must not disturb the others.
type pool struct {
	server goredis.Options
	turns  chan struct{}

	mu   sync.Mutex
	idle []*goredis.Client
}

func newPool(server goredis.Options) *pool {
	return &pool{server: server, turns: make(chan struct{}, maxCalls)}
}

// with runs call, cuts it short if ctx ends, and explains its error.
func (p *pool) with(ctx context.Context, call func(*goredis.Client) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case p.turns <- struct{}{}:
		defer func() { <-p.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	client := p.take()
	stop := context.AfterFunc(ctx, func() { _ = client.Close() })
	err := call(client)
	if stop() && err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = append(p.idle, client)
		return nil
	}
	_ = client.Close()
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	return explain(p.server.Addr, err)
}

func (p *pool) take() *goredis.Client {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return p.newClient()
	}
	client := p.idle[last]
	p.idle = p.idle[:last]
	return client
}

// newClient returns a client that connects when it is first used.
func (p *pool) newClient() *goredis.Client {
	server := p.server
	return goredis.NewClient(&server)
}

// close comes after the last call.
func (p *pool) close() {
	for _, client := range p.idle {
		_ = client.Close()
	}
	p.idle = nil
}
