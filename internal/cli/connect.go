package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/pflag"

	"github.com/weir/weir/broker"
)

const (
	defaultListen = "127.0.0.1:4222"
	// forever stands in for no timeout.
	forever = 100 * 365 * 24 * time.Hour
)

// connection is the flags of a command that uses a server.
type connection struct {
	url                  urlFlags
	timeout, peerTimeout time.Duration
	memory               size
}

func (c *connection) register(flags *pflag.FlagSet) { c.url.register(flags, "nats://"+defaultListen) }

// registerTimeout adds --timeout to a command that waits for nobody but its server.
func (c *connection) registerTimeout(flags *pflag.FlagSet) {
	flags.DurationVar(&c.timeout, "timeout", 0, "give up after waiting this `time` for the server, such as 10s (default 1m)")
}

// registerStore adds the flags of such a command.
func (c *connection) registerStore(flags *pflag.FlagSet) {
	c.registerTimeout(flags)
	c.register(flags)
}

// registerData adds the flags of a command that moves rows to or from another.
func (c *connection) registerData(flags *pflag.FlagSet, memory size) {
	flags.DurationVar(&c.timeout, "timeout", 0, "give up after waiting this `time` for the other side or the server, such as 30s (default never, and 1m for the server)")
	flags.DurationVar(&c.peerTimeout, "peer-timeout", 30*time.Second, "`time` of silence after which a process counts as dead")
	c.registerMemory(flags, memory)
	c.register(flags)
}

func (c *connection) registerMemory(flags *pflag.FlagSet, usual size) {
	c.memory = usual
	flags.Var(&c.memory, "memory", "budget for rows on their way")
}

// serverTimeout is how long the server has for any one answer. A tiny --timeout, as
// in "read it only if it is there", must not fail a healthy one.
func (c *connection) serverTimeout() time.Duration {
	return max(cmp.Or(c.timeout, time.Minute), patience)
}

// A waiter tells the user what a command is waiting for.
type waiter interface {
	sayIfSlow(what string) (stop func())
	logger() *slog.Logger
}

// silent is a waiter that tells nothing.
type silent struct{}

func (silent) sayIfSlow(string) func() { return func() {} }
func (silent) logger() *slog.Logger    { return nil }

// connect is broker.Open that says when it waits, and gives up at the timeout.
func (c *connection) connect(ctx context.Context, w waiter, config broker.Config) (*broker.Node, error) {
	if c.timeout < 0 || c.peerTimeout < 0 {
		return nil, usagef("a timeout cannot be negative")
	}
	const what = "a connection to the server"
	defer w.sayIfSlow(what)()
	connecting, cancel := context.WithTimeout(ctx, c.serverTimeout())
	defer cancel()
	config.Logger = cmp.Or(config.Logger, w.logger())
	node, err := broker.Open(connecting, config)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, gaveUp(c.serverTimeout(), what)
	}
	return node, err
}

// open opens one of so many nodes. Without a name it is for stored exchanges.
func (c *connection) open(ctx context.Context, w waiter, name string, nodes int) (*broker.Node, error) {
	budget := int64(c.memory) / int64(nodes)
	config := broker.Config{
		Name: name, SendMemory: budget, ReceiveMemory: budget, QueryShare: 1, EndShare: 1,
		OpenTimeout: cmp.Or(c.timeout, forever), PeerTimeout: c.peerTimeout,
	}
	c.url.apply(&config, defaultListen)
	if name == "" {
		config.FlushInterval = 250 * time.Millisecond // stored frames last, so they are worth filling
		config.DeliveryTimeout = c.serverTimeout()
	}
	return c.connect(ctx, w, config)
}

// with runs use on a node for stored exchanges.
func (c *connection) with(ctx context.Context, w waiter, use func(*broker.Node) error) error {
	node, err := c.open(ctx, w, "", 1)
	if err != nil {
		return err
	}
	return errors.Join(use(node), node.Close())
}
