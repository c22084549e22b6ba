package sending

import (
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/pflag"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/columnar/unify"
	"github.com/weir/weir/internal/transfer/live"
)

// Producer is the options of one producer of a named exchange.
type Producer struct {
	Routing
	Index, Producers int
	Live, Continuous bool
	// ViaGateway says that the options come from a client, which writes them without dashes.
	ViaGateway bool
	// Fill gives nulls to the stored columns that the producer lacks.
	Fill bool
	// Notices says what Open has found that a user should know.
	Notices []string

	retention       retention
	ttl             time.Duration
	replicas        int
	force, ifAbsent bool
	caster          *unify.Caster // nil if the rows have the stored schema
}

// Register adds the flags.
func (p *Producer) Register(flags *pflag.FlagSet) {
	p.Routing.Register(flags, "4 with a route, else 1")
	flags.IntVar(&p.Index, "producer", 0, "`index` of this producer, from 0")
	flags.IntVar(&p.Producers, "producers", 1, "`number` of producers")
	flags.BoolVar(&p.Live, "live", false, "send straight to the readers, and store nothing")
	flags.BoolVar(&p.Continuous, "continuous", false, "add to a stored exchange that has no end")
	flags.Var(&p.retention, "retain", "keep a continuous exchange's rows for this `age or size`, such as 1h, 7d or 10GiB; both, with a comma (default all)")
	flags.DurationVar(&p.ttl, "ttl", 0, "delete the exchange after this `time`, such as 12h (default never)")
	flags.IntVar(&p.replicas, "replicas", 0, "`number` of servers that hold it (default 3 in a cluster, else 1)")
	flags.BoolVar(&p.ifAbsent, "if-absent", false, "succeed, storing nothing, if this producer has already committed")
	flags.BoolVar(&p.force, "force", false, "delete the whole exchange first, with all its producers' rows")
}

// Check reports wrong usage.
func (p *Producer) Check() error { return p.reword(p.check()) }

func (p *Producer) check() error {
	for _, flag := range []string{"continuous", "ttl", "replicas", "if-absent", "force"} {
		if p.Live && p.flags.Changed(flag) {
			return fmt.Errorf("--%s is for stored exchanges, not --live", flag)
		}
	}
	switch {
	case p.flags.Changed("retain") && !p.Continuous:
		return errors.New("--retain goes with --continuous; --ttl deletes a whole exchange after a time")
	case p.Continuous && p.ifAbsent:
		return errors.New("--if-absent does not go with --continuous, whose producers commit again and again")
	case p.Continuous && (p.sorted || len(p.sortedBy) > 0):
		return errors.New("--continuous does not go with --sorted or --sorted-by; each producer's rows keep their order all the same")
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
	ex.Continuous, ex.RetainFor, ex.RetainBytes = p.Continuous, p.retention.age, p.retention.bytes
	if err != nil {
		return ex, p.reword(err)
	}
	return ex, ex.Validate()
}

// Replaces reports whether the producer deletes the exchange first.
func (p *Producer) Replaces() bool { return p.force }

// NodeName returns the name of the node on which the producer of an exchange has to run, or "" if any will do.
func (p *Producer) NodeName(exchange string) string {
	if p.Live {
		return live.ProducerNode(exchange, p.Index)
	}
	return ""
}
