package sending

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// Producer is the options of one producer of a named exchange.
type Producer struct {
	Routing
	Index, Producers int

	ttl             time.Duration
	replicas        int
	force, ifAbsent bool
}

// StoredOnly names the flags that mean nothing to a live exchange.
var StoredOnly = []string{"ttl", "replicas", "if-absent", "force"}

// Register adds the flags.
func (p *Producer) Register(flags *pflag.FlagSet) {
	p.Routing.Register(flags, "4 with a route, else 1")
	flags.IntVar(&p.Index, "producer", 0, "`index` of this producer, from 0")
	flags.IntVar(&p.Producers, "producers", 1, "`number` of producers")
	flags.DurationVar(&p.ttl, "ttl", 0, "delete the exchange after this `time`, such as 12h (default never)")
	flags.IntVar(&p.replicas, "replicas", 0, "`number` of servers that hold it (default 3 in a cluster, else 1)")
	flags.BoolVar(&p.ifAbsent, "if-absent", false, "succeed, storing nothing, if this producer has already committed")
	flags.BoolVar(&p.force, "force", false, "delete the whole exchange first, with all its producers' rows")
}

// Check reports wrong usage.
func (p *Producer) Check() error {
	switch {
	case p.Producers < 1 || p.Producers > broker.MaxPartitions:
		return fmt.Errorf("--producers takes a number from 1 to %d", broker.MaxPartitions)
	case p.Index < 0 || p.Index >= p.Producers:
		return fmt.Errorf("--producer counts from 0, and must be less than --producers, which is %d", p.Producers)
	case p.ttl < 0 || p.replicas < 0:
		return errors.New("--ttl and --replicas cannot be negative")
	case p.force && p.ifAbsent:
		return errors.New("choose --force or --if-absent, not both")
	case p.splits():
		return p.Routing.Check(4)
	default:
		return p.Routing.Check(1)
	}
}

// Exchange returns the stored exchange that the options describe.
func (p *Producer) Exchange(name string, schema *arrow.Schema) (broker.Exchange, error) {
	ex, err := p.Plan(schema)
	ex.ID, ex.Producers, ex.Consumers = name, make([]string, p.Producers), make([]string, p.Partitions)
	ex.Stored, ex.TTL, ex.Replicas = true, p.ttl, p.replicas
	if err != nil {
		return ex, err
	}
	return ex, ex.Validate()
}

// Open begins an attempt.
func (p *Producer) Open(ctx context.Context, node *broker.Node, ex broker.Exchange, schema *arrow.Schema) (*sinks.Shuffle, error) {
	if p.force {
		if err := node.Delete(ctx, ex.Name()); err != nil && !errors.Is(err, weir.ErrNotFound) {
			return nil, err
		}
	}
	return node.Sink(ex, p.Index, p.Schema(schema))
}

// Outcome explains how an attempt ended. With --if-absent, losing to another is
// no error, and stored is false.
func (p *Producer) Outcome(name string, ended error) (stored bool, err error) {
	// An attempt fails as a whole, whichever channel says so first.
	if channel := new(weir.ChannelError); errors.As(ended, &channel) {
		ended = fmt.Errorf("exchange %q: %w", name, channel.Err)
	}
	switch {
	case errors.Is(ended, weir.ErrSuperseded) && p.ifAbsent:
		return false, nil
	case errors.Is(ended, weir.ErrSuperseded):
		return false, fmt.Errorf("nothing was stored: %w; pass --if-absent to accept that, or --force to replace the exchange", ended)
	case errors.Is(ended, weir.ErrMismatch), errors.Is(ended, weir.ErrSchema):
		return false, fmt.Errorf("nothing was stored: %w; pass --force to replace the exchange", ended)
	default:
		return ended == nil, ended
	}
}
