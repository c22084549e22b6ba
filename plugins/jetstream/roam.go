package jetstream

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/plugins/internal/pause"
)

// A server that has lost the rest of its cluster still answers pings, so the client library
// stays with it. The code here notices, and moves the connection.

const (
	checkEvery = 2 * time.Second
	// answerWithin is how long a cluster has to answer, once the server has the question.
	answerWithin = time.Second
	// scoutPatience is longer, as the other servers may be busy with an election.
	scoutPatience = 3 * time.Second
)

// A check is a request to JetStream's API that only a working cluster answers well.
type check struct {
	request string
	passes  func(answer []byte) bool
}

// hasLeader is the check that every node is allowed to make.
var hasLeader = check{"INFO", func(answer []byte) bool { return errorIn(answer) == nil }}

// roam keeps the connection on a server that passes its checks, until ctx ends.
func (c *connection) roam(ctx context.Context) {
	for pause.For(ctx, checkEvery) == nil {
		checks := []check{hasLeader}
		if further := c.further.Load(); further != nil {
			checks = []check{*further, hasLeader}
		}
		if len(c.Servers()) < 2 || !c.fails(ctx, c.Conn, checks) {
			continue
		}
		// During an election every server fails, and moving would only add to the trouble.
		better := c.scout(ctx, checks)
		if better == "" || !c.fails(ctx, c.Conn, checks) {
			continue
		}
		c.logger.Warn("leaving a server that has lost its cluster", "server", c.ConnectedServerName())
		c.preferred.Store(&better)
		_ = c.ForceReconnect() // fails only once the connection is closed
	}
}

// fails reports whether a server answers pings, and fails a check all the same.
func (c *connection) fails(ctx context.Context, conn *nats.Conn, checks []check) bool {
	return slices.ContainsFunc(checks, func(check check) bool {
		passed, known := c.try(ctx, conn, check, answerWithin)
		return known && !passed
	})
}

// try makes one check. The time for its answer lies between two pings, so that a link that is
// busy with rows is not taken for a cluster that is silent.
func (c *connection) try(ctx context.Context, conn *nats.Conn, check check, patience time.Duration) (passed, known bool) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	answers, err := subscribe(conn, conn.NewInbox(), 1)
	if err != nil {
		return false, false
	}
	defer answers.close()
	if conn.PublishRequest(c.api+check.request, answers.subject, nil) != nil || conn.FlushWithContext(ctx) != nil {
		return false, false
	}
	answer, err := answers.next(ctx, patience)
	if err != nil {
		if conn.FlushWithContext(ctx) != nil {
			return false, false
		}
		answer, err = answers.next(ctx, time.Millisecond)
	}
	return err == nil && check.passes(answer.Data), true
}

// scout returns the URL of another server, if most of the others pass. One is not enough: a
// leader that has just been cut off passes for some seconds, while the rest hold an election.
func (c *connection) scout(ctx context.Context, checks []check) (better string) {
	own, options := c.ConnectedServerId(), c.options
	options.AllowReconnect, options.AsyncErrorCB = false, func(*nats.Conn, *nats.Subscription, error) {}
	var mu sync.Mutex
	passing := map[string]bool{} // by server, as one may have several URLs
	var scouts sync.WaitGroup
	for _, url := range c.Servers() {
		scouts.Go(func() {
			joining, cancel := context.WithTimeout(ctx, scoutPatience)
			defer cancel()
			conn, err := dial(joining, options, []string{url})
			if err != nil {
				return
			}
			defer conn.Close()
			id := conn.ConnectedServerId()
			if id == own {
				return
			}
			passes := !slices.ContainsFunc(checks, func(check check) bool {
				passed, _ := c.try(ctx, conn, check, scoutPatience)
				return !passed
			})
			mu.Lock()
			defer mu.Unlock()
			passing[id] = passes
			if passes {
				better = url
			}
		})
	}
	scouts.Wait()
	votes := 0
	for _, passes := range passing {
		if passes {
			votes++
		}
	}
	if 2*votes <= len(passing) {
		return ""
	}
	return better
}

// chooseServer has the next reconnection go where roam wants it. Otherwise it leaves the
// choice to the client library.
func (c *connection) chooseServer(pool []nats.Server, _ nats.ServerInfo) (*nats.Server, time.Duration) {
	if url := c.preferred.Swap(nil); url != nil {
		for i, server := range pool {
			if server.URL.Scheme+"://"+server.URL.Host == *url {
				return &pool[i], 0
			}
		}
	}
	return nil, 0
}
