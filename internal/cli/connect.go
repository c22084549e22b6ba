package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
)

const (
	defaultListen = "127.0.0.1:4222"
	// forever stands in for no timeout.
	forever = 100 * 365 * 24 * time.Hour
	// quietFor is how long a command waits before it says what for.
	quietFor = 500 * time.Millisecond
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

// named makes sure that a command's first argument is the name of an exchange.
func named(most int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 || args[0] == "":
			return errors.New("name the exchange")
		case most > 0 && len(args) > most:
			return fmt.Errorf("did not expect the argument %q", args[most])
		default:
			return broker.Exchange{ID: args[0], Producers: []string{"any"}, Consumers: []string{"any"}}.Validate()
		}
	}
}

// sayWaiting asks, now and then until stop is called, what the command is waiting
// for. It says so each time that there is a new answer.
func (s Streams) sayWaiting(what func() string) (stop func()) {
	stopped := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		said := map[string]bool{"": true}
		for tick := time.Tick(quietFor); ; {
			select {
			case <-stopped:
				return
			case <-tick:
			}
			if now := what(); !said[now] {
				said[now] = true
				s.notice("waiting for %s", now)
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		watching.Wait()
	})
}

// unmatched returns the producers and the partitions of the channels whose other
// end has not appeared.
func unmatched(stats weir.Stats) (producers, partitions []int) {
	for _, c := range stats.Channels {
		if !c.Matched && !c.State.Terminal() {
			producers, partitions = append(producers, c.Producer), append(partitions, c.Partition)
		}
	}
	slices.Sort(producers)
	slices.Sort(partitions)
	return slices.Compact(producers), slices.Compact(partitions)
}
