// Package sending has the options of a producer, and what they do. The commands
// take them as flags, and the gateway from a Flight descriptor.
package sending

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/pflag"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/columnar/sorting"
	"github.com/weir/weir/sinks"
)

// Routing says how rows find their partition, and how they travel.
type Routing struct {
	Partitions int

	flags                *pflag.FlagSet
	by, bounds, sortedBy []string
	kind                 sinks.RouteKind
	time                 string
	seed                 uint64
	bucket               time.Duration
	sorted, descending   bool
	compression          string
}

// routeKinds are those that --route takes, and routes spells them.
var routeKinds = []sinks.RouteKind{sinks.KindHash, sinks.KindRange, sinks.KindTimeBucket, sinks.KindRoundRobin, sinks.KindBroadcast}

const routes = "hash, range, time-bucket, round-robin or broadcast"

// Register adds the flags. usual describes the default number of partitions.
func (r *Routing) Register(flags *pflag.FlagSet, usual string) {
	r.flags = flags
	flags.StringSliceVar(&r.by, "by", nil, "key `columns`, with commas between them; equal keys meet in one partition")
	flags.IntVar(&r.Partitions, "partitions", 0, "`number` of partitions (default "+usual+")")
	flags.StringVar((*string)(&r.kind), "route", "", "`route`: "+routes+" (default from --bounds, --bucket or --by, else round-robin)")
	flags.Uint64Var(&r.seed, "seed", 0, "`number` that varies the hash (default the number of partitions)")
	flags.StringSliceVar(&r.bounds, "bounds", nil, "ascending `values` of the key, or else of the time, at which partitions 1 and on begin")
	flags.DurationVar(&r.bucket, "bucket", 0, "deal stretches of this `time`, such as 1h, to the partitions in turn")
	flags.BoolVar(&r.sorted, "sorted", false, "each producer's rows are in order of time; keep each partition in that order")
	flags.BoolVar(&r.descending, "descending", false, "with --sorted: the latest rows come first")
	flags.StringSliceVar(&r.sortedBy, "sorted-by", nil, "like --sorted, for other `columns`, such as name:desc,id; add :nulls-first where that holds")
	flags.StringVar(&r.time, "time", "", "the time `column` (default the first of timestamps or dates)")
	flags.StringVar(&r.compression, "compress", "", "compress rows on their way with this `codec`: lz4 or zstd")
}

// splits reports whether the flags ask for a route.
func (r *Routing) splits() bool { return r.kind != "" || len(r.by)+len(r.bounds) > 0 || r.bucket != 0 }

// Check reports wrong usage, and fills in the route and the number of partitions
// if they are not given.
func (r *Routing) Check(partitions int) error {
	implied := sinks.KindRoundRobin
	switch {
	case len(r.bounds) > 0:
		implied, partitions = sinks.KindRange, len(r.bounds)+1
	case r.flags.Changed("bucket"):
		implied = sinks.KindTimeBucket
	case r.flags.Changed("by") || r.flags.Changed("seed"):
		implied = sinks.KindHash
	}
	r.kind = cmp.Or(r.kind, implied)
	if !r.flags.Changed("partitions") {
		r.Partitions = partitions
	}
	if err := cmp.Or(
		r.onlyWith("by", sinks.KindHash, sinks.KindRange),
		r.onlyWith("seed", sinks.KindHash),
		r.onlyWith("bounds", sinks.KindRange),
		r.onlyWith("bucket", sinks.KindTimeBucket),
	); err != nil {
		return err
	}
	switch {
	case r.Partitions < 1 || r.Partitions > broker.MaxPartitions:
		return fmt.Errorf("--partitions takes a number from 1 to %d", broker.MaxPartitions)
	case !slices.Contains(routeKinds, r.kind):
		return fmt.Errorf("there is no route %q; choose %s", r.kind, routes)
	case r.kind == sinks.KindHash && len(r.by) == 0:
		return errors.New("routing by hash needs --by with at least one column")
	case r.kind == sinks.KindRange && (len(r.bounds) != r.Partitions-1 || len(r.by) > 1):
		return fmt.Errorf("routing by range into %d partitions needs %d --bounds, and takes one column at most", r.Partitions, r.Partitions-1)
	case r.kind == sinks.KindTimeBucket && r.bucket <= 0:
		return errors.New("routing by time bucket needs --bucket with a time such as 1h")
	case r.descending && !r.sorted:
		return errors.New("--descending goes with --sorted; with --sorted-by, write COLUMN:desc")
	case r.flags.Changed("sorted-by") && (r.sorted || len(r.sortedBy) == 0):
		return errors.New("--sorted-by takes at least one column, and does not go with --sorted")
	default:
		return arrowipc.Codec(r.compression).Validate()
	}
}

// onlyWith refuses a flag that is given with a route of another kind.
func (r *Routing) onlyWith(flag string, kinds ...sinks.RouteKind) error {
	if !r.flags.Changed(flag) || slices.Contains(kinds, r.kind) {
		return nil
	}
	var names []string
	for _, kind := range kinds {
		names = append(names, string(kind))
	}
	return fmt.Errorf("--%s goes with --route %s, not %s", flag, strings.Join(names, " or "), r.kind)
}

// sortKey reads COLUMN[:asc|:desc][:nulls-first|:nulls-last]. A column's own name may end like that too.
func sortKey(schema *arrow.Schema, text string) (key arrowblock.SortKey) {
	for _, suffix := range []string{":nulls-first", ":nulls-last", ":desc", ":asc"} {
		end := max(0, len(text)-len(suffix))
		if strings.EqualFold(text[end:], suffix) && !schema.HasField(layout.Spelling(schema, text)) {
			text, key.NullsFirst, key.Descending = text[:end], key.NullsFirst || suffix == ":nulls-first", key.Descending || suffix == ":desc"
		}
	}
	key.Column = layout.Spelling(schema, text)
	return key
}

// Schema returns the schema for a sink: the given one, with the time column named.
func (r *Routing) Schema(schema *arrow.Schema) *arrow.Schema {
	if r.time == "" {
		return schema
	}
	pairs := schema.Metadata().ToMap()
	pairs[arrowblock.TimeKey] = layout.Spelling(schema, r.time)
	return arrow.NewSchema(schema.Fields(), new(arrow.MetadataFrom(pairs)))
}

// Plan returns an Exchange with no ID or nodes yet, or says why the flags do not suit
// the columns.
func (r *Routing) Plan(schema *arrow.Schema) (broker.Exchange, error) {
	ex := broker.Exchange{Route: sinks.Route{Kind: r.kind, Bounds: r.bounds, Bucket: r.bucket}, Compression: broker.Compression(r.compression)}
	for _, name := range r.by {
		ex.Route.Columns = append(ex.Route.Columns, layout.Spelling(schema, name))
	}
	if r.flags.Changed("seed") {
		ex.Route.Seed = &r.seed
	}
	if r.descending {
		ex.Order = arrowblock.Descending
	} else if r.sorted {
		ex.Order = arrowblock.Ascending
	}
	for _, text := range r.sortedBy {
		ex.SortBy = append(ex.SortBy, sortKey(schema, text))
	}

	if order := (sorting.Order{By: ex.SortBy}); order.IsSorted() {
		_, err := sorting.New(schema, order)
		if err = cmp.Or(err, order.Validate()); err != nil {
			return ex, fmt.Errorf("--sorted-by: %w", err)
		}
	}
	if _, err := layout.Column(schema, layout.Spelling(schema, r.time)); err != nil && r.time != "" {
		return ex, fmt.Errorf("--time: %w", err)
	}
	needsTime := r.sorted || r.kind == sinks.KindTimeBucket || r.kind == sinks.KindRange && len(r.by) == 0
	if _, err := sorting.Column(r.Schema(schema)); err != nil && needsTime {
		return ex, fmt.Errorf("%w; name a column of times or whole numbers with --time", err)
	}
	if len(r.by) > 0 {
		if _, err := arrowblock.NewHasher(schema, ex.Route.Columns, 0); err != nil {
			return ex, fmt.Errorf("--by: %w", err)
		}
	}
	return ex, nil
}
