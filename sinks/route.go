package sinks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/internal/columnar/keys"
	"github.com/weir/weir/internal/columnar/sorting"
)

// A Route says how rows find their partition. It is plain data, the same for
// every producer of an exchange. The zero Route is [Direct].
type Route struct {
	Kind RouteKind `json:"kind,omitempty"`
	// Columns is the key of a hash or range route.
	Columns []string `json:"columns,omitempty"`
	// Seed is that of a hash route. If nil, it is the number of partitions: two
	// exchanges of one width then agree on every key, as a join needs, and
	// exchanges of different widths are independent.
	Seed *uint64 `json:"seed,omitempty,string"`
	// Bounds are those of a range route, as text.
	Bounds []string `json:"bounds,omitempty"`
	// Bucket is the width of a time bucket.
	Bucket time.Duration `json:"bucket_ns,omitempty"`

	// A node of the first release refuses a route with any of the rest.

	// SortBy is the order of a route by ranges of keys.
	SortBy []arrowblock.SortKey `json:"sort_by,omitempty"`
	// Skew is what a hash route does with Keys.
	Skew Skew `json:"skew,omitempty"`
	// Keys is an Arrow IPC stream: the bounds for SortBy, or the keys for Skew.
	Keys []byte `json:"keys,omitempty"`
}

// A RouteKind names a way of routing.
type RouteKind string

// The kinds. The function of the same name makes a Route of each.
const (
	KindDirect     RouteKind = ""
	KindRoundRobin RouteKind = "round-robin"
	KindHash       RouteKind = "hash"
	KindRange      RouteKind = "range"
	KindKeyRange   RouteKind = "key-range" // of RangeBy
	KindTimeBucket RouteKind = "time-bucket"
	KindBroadcast  RouteKind = "broadcast"
	KindCustom     RouteKind = "custom"
)

// Direct leaves the choice to the producer, which sends through [Shuffle.Channel].
// With one partition there is no choice, and the Shuffle's own Send works too.
func Direct() Route { return Route{} }

// RoundRobin gives whole blocks to the channels in turn. It passes over those
// that have ended, or have no room for the block in their share of the sink's memory.
func RoundRobin() Route { return Route{Kind: KindRoundRobin} }

// Hash sends rows with equal values in the named columns to the same partition.
func Hash(columns ...string) Route { return Route{Kind: KindHash, Columns: columns} }

// Range gives each partition a range of one column's values, or with no name of the
// time column's. Bounds ascend, and there is one fewer than partitions. A value below
// the first goes to partition 0, as nulls do, and one equal to a bound goes above it.
//
// The column holds numbers, text, bytes, timestamps or dates. A bound may also be given
// as text, such as "1.50" or "2026-01-31", and a time as a count of the column's unit.
func Range[T int | int64 | uint64 | float64 | string | time.Time](column string, bounds ...T) Route {
	r := Route{Kind: KindRange}
	if column != "" {
		r.Columns = []string{column}
	}
	for _, bound := range bounds {
		text := fmt.Sprint(bound)
		if t, ok := any(bound).(time.Time); ok {
			text = t.UTC().Format(time.RFC3339Nano)
		}
		r.Bounds = append(r.Bounds, text)
	}
	return r
}

// TimeBucket cuts the time column into buckets of a width, counted from 1970 in UTC,
// and deals them to the partitions in turn. Plain integers count as milliseconds.
func TimeBucket(width time.Duration) Route { return Route{Kind: KindTimeBucket, Bucket: width} }

// Broadcast sends every row to every partition. A block is encoded and charged once.
func Broadcast() Route { return Route{Kind: KindBroadcast} }

// Custom routes rows by a function, which each sink is given through [WithRouter].
func Custom() Route { return Route{Kind: KindCustom} }

// Validate reports what is wrong with a Route to so many partitions, whatever the schema.
func (r Route) Validate(partitions int) error {
	kinds := []RouteKind{KindDirect, KindRoundRobin, KindHash, KindRange, KindKeyRange, KindTimeBucket, KindBroadcast, KindCustom}
	switch {
	case !slices.Contains(kinds, r.Kind):
		return fmt.Errorf("there is no route %q; choose from %q", r.Kind, kinds)
	case r.Kind == KindHash && len(r.Columns) == 0:
		return errors.New("a hash route needs at least one column")
	case r.Kind == KindRange && len(r.Bounds) != partitions-1:
		return fmt.Errorf("a range route to %d partitions needs %d bounds, not %d", partitions, partitions-1, len(r.Bounds))
	case !utf8.ValidString(strings.Join(r.Bounds, " ")):
		return errors.New("a bound must be UTF-8 text, as JSON would change any other")
	case r.Kind == KindTimeBucket && r.Bucket <= 0:
		return errors.New("a time bucket needs a width")
	case r.Kind != KindHash && (r.Seed != nil || len(r.Columns) > 1 || len(r.Columns) == 1 && r.Kind != KindRange):
		return errors.New("only a hash route takes columns or a seed, and a range route one column")
	case r.Kind != KindRange && len(r.Bounds) > 0, r.Kind != KindTimeBucket && r.Bucket != 0:
		return errors.New("only a range route takes bounds, and only a time bucket a width")
	case (r.Kind == KindKeyRange) != (len(r.SortBy) > 0):
		return errors.New("a route by ranges of keys, and no other, takes SortBy")
	case r.Kind == KindKeyRange && r.Skew == "":
		_, err := r.bounds(partitions)
		return cmp.Or(sorting.Order{By: r.SortBy}.Validate(), err)
	case (r.Skew != "" || len(r.Keys) > 0) && (r.Kind != KindHash || len(r.Keys) == 0 || r.Skew != SkewSpread && r.Skew != SkewReplicate):
		return errors.New("only a hash route takes keys to spread or replicate; set them with Spread or Replicate")
	default:
		return keys.MayAscend(r.Bounds)
	}
}

// A Router writes the partition of each row of block into partitions, which has
// one element for each row, or else [Everywhere]. It runs on the sending goroutine. If it returns an
// error, Send accepts nothing and returns that error.
type Router func(block arrowblock.Block, partitions []int32) error

// An Option adjusts one sink.
type Option func(*options)

type options = wiring.SinkOptions

// WithRouter gives a sink the function for a [Custom] route.
func WithRouter(router Router) Option { return func(o *options) { o.Router = router } }
