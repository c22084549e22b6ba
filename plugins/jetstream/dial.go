package jetstream

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
)

// headStart is how long one server has to let a node in, before the next is tried beside it.
const headStart = 300 * time.Millisecond

// dial connects to the first of the servers that answers.
//
// The client library tries them one after the other, and a server that hangs would cost its
// whole timeout. That has to be long, or a busy server could not be joined. So further
// tries, each beginning with another server, run beside one that is slow.
func dial(ctx context.Context, options nats.Options, servers []string) (*nats.Conn, error) {
	servers = slices.Clone(servers)
	if len(servers) > 1 && !options.NoRandomize {
		rand.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
		options.NoRandomize = true
	}
	type outcome struct {
		conn *nats.Conn
		err  error
	}
	// Connect takes no context, so a try that is not needed is left behind, and tidies up after itself.
	first, decided := make(chan outcome), make(chan struct{})
	defer close(decided)
	try := func(options nats.Options) {
		conn, err := options.Connect()
		select {
		case first <- outcome{conn, err}:
		case <-decided:
			conn.Close()
		}
	}
	for i := 0; ; i++ {
		if i < len(servers) {
			options.Url, options.Servers = "", slices.Concat(servers[i:], servers[:i])
			go try(options)
		}
		select {
		case result := <-first:
			return result.conn, result.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(headStart):
		}
	}
}
