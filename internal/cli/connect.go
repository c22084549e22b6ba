package cli

import (
	"cmp"
	"context"
	"errors"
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

// registerData adds the flags of a command that moves rows.
func (c *connection) registerData(flags *pflag.FlagSet, memory size) {
	c.memory = memory
	flags.DurationVar(&c.timeout, "timeout", 0, "give up after waiting this `time` for the other side, such as 30s (default never)")
	flags.DurationVar(&c.peerTimeout, "peer-timeout", 30*time.Second, "`time` of silence after which a process counts as dead")
	flags.Var(&c.memory, "memory", "budget for rows on their way")
	c.register(flags)
}

// open opens one of so many nodes. Without a name it is for stored exchanges.
func (c *connection) open(ctx context.Context, name string, nodes int) (*broker.Node, error) {
	if c.timeout < 0 || c.peerTimeout < 0 {
		return nil, usagef("a timeout cannot be negative")
	}
	budget := int64(c.memory) / int64(nodes)
	config := broker.Config{
		Name: name, SendMemory: budget, ReceiveMemory: budget, QueryShare: 1, EndShare: 1,
		OpenTimeout: cmp.Or(c.timeout, forever), PeerTimeout: c.peerTimeout,
	}
	c.url.apply(&config, defaultListen)
	if name == "" {
		config.FlushInterval = 250 * time.Millisecond // stored frames last, so they are worth filling
		config.DeliveryTimeout = c.timeout
	}
	return broker.Open(ctx, config)
}

// with runs use on a node for stored exchanges.
func (c *connection) with(ctx context.Context, use func(*broker.Node) error) error {
	node, err := c.open(ctx, "", 1)
	if err != nil {
		return err
	}
	return errors.Join(use(node), node.Close())
}
