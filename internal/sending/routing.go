// Package sending has the options of a producer, and what they do. The commands
// take them as flags, and the gateway from a Flight descriptor.
package sending

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/pflag"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// Routing says how rows find their partition.
type Routing struct {
	Partitions int

	flags *pflag.FlagSet
	by    []string
	kind  string
	seed  uint64
}

// Register adds the flags. usual describes the default number of partitions.
func (r *Routing) Register(flags *pflag.FlagSet, usual string) {
	r.flags = flags
	flags.StringSliceVar(&r.by, "by", nil, "key `columns`, with commas between them; equal keys meet in one partition")
	flags.IntVar(&r.Partitions, "partitions", 0, "`number` of partitions (default "+usual+")")
	flags.StringVar(&r.kind, "route", "", "`route`: hash, round-robin or broadcast (default hash with --by, else round-robin)")
	flags.Uint64Var(&r.seed, "seed", 0, "`number` that varies the hash (default the number of partitions)")
}

// Check reports wrong usage, and fills in the number of partitions if there is none.
func (r *Routing) Check(partitions int) error {
	if !r.flags.Changed("partitions") {
		r.Partitions = partitions
	}
	keyed := len(r.by) > 0
	switch {
	case r.Partitions < 1 || r.Partitions > broker.MaxPartitions:
		return fmt.Errorf("--partitions takes a number from 1 to %d", broker.MaxPartitions)
	case !slices.Contains([]string{"", "hash", "round-robin", "broadcast"}, r.kind):
		return fmt.Errorf("there is no route %q; choose hash, round-robin or broadcast", r.kind)
	case !keyed && (r.kind == "hash" || r.flags.Changed("seed") || r.flags.Changed("by")):
		return errors.New("routing by hash needs --by with at least one column")
	case keyed && cmp.Or(r.kind, "hash") != "hash":
		return fmt.Errorf("--by goes with --route hash, not %s", r.kind)
	default:
		return nil
	}
}

// Route finds the key's columns, whatever their letter case, or says why not.
func (r *Routing) Route(schema *arrow.Schema) (sinks.Route, error) {
	if r.kind == "broadcast" {
		return sinks.Broadcast(), nil
	} else if len(r.by) == 0 {
		return sinks.RoundRobin(), nil
	}
	route := sinks.Hash(slices.Clone(r.by)...)
	for i, name := range r.by {
		alike := slices.DeleteFunc(schema.Fields(), func(f arrow.Field) bool {
			return !strings.EqualFold(strings.TrimSpace(f.Name), strings.TrimSpace(name))
		})
		if len(alike) == 1 {
			route.Columns[i] = alike[0].Name
		}
	}
	if r.flags.Changed("seed") {
		route.Seed = &r.seed
	}
	if _, err := arrowblock.NewHasher(schema, route.Columns, 0); err != nil {
		return route, fmt.Errorf("--by: %w", err)
	}
	return route, nil
}

// blockBytes is about the most that Send gives a sink at once.
const blockBytes = 1 << 20

// Send sends a batch of any size in slices, which keeps the sink's overdraft small.
// Round-robin deals whole blocks, so it gets a slice for each partition.
func Send(ctx context.Context, ex broker.Exchange, sink sinks.Sink, rec arrow.Record) error {
	batch := arrowblock.New(rec)
	defer batch.Release()
	rows := batch.Len()
	n := 1 + max(batch.Size(), rows)/blockBytes
	if ex.Route.Kind == sinks.RoundRobin().Kind {
		n = max(n, len(ex.Consumers))
	}
	n = min(n, rows)
	for i := range n {
		block := batch.Slice(i*rows/n, (i+1)*rows/n)
		err := sink.Send(ctx, block)
		if block.Release(); err != nil {
			return err
		}
	}
	return nil
}

// Rows counts the rows that sinks have accepted: those of a broadcast once.
func Rows(route sinks.Route, all ...*sinks.Shuffle) (rows int64) {
	for _, sink := range all {
		var sum, most int64
		for _, c := range sink.Stats().Channels {
			sum, most = sum+c.Rows, max(most, c.Rows)
		}
		if route.Kind == sinks.Broadcast().Kind {
			sum = most
		}
		rows += sum
	}
	return rows
}
