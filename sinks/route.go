package sinks

import (
	"errors"
	"fmt"

	"github.com/weir/weir/arrowblock"
)

// A Route says how rows find their partition. It is plain data, the same for
// every producer of an exchange. The zero Route is [Direct].
type Route struct {
	Kind RouteKind `json:"kind,omitempty"`
	// Columns is the key of a hash route.
	Columns []string `json:"columns,omitempty"`
	// Seed is that of a hash route. If nil, it is the number of partitions: two
	// exchanges of one width then agree on every key, as a join needs, and
	// exchanges of different widths are independent.
	Seed *uint64 `json:"seed,omitempty,string"`
}

// A RouteKind names a way of routing.
type RouteKind string

const (
	kindDirect     RouteKind = ""
	kindRoundRobin RouteKind = "round-robin"
	kindHash       RouteKind = "hash"
	kindBroadcast  RouteKind = "broadcast"
	kindCustom     RouteKind = "custom"
)

// Direct leaves the choice to the producer, which sends through [Shuffle.Channel].
// With one partition there is no choice, and the Shuffle's own Send works too.
func Direct() Route { return Route{} }

// RoundRobin gives whole blocks to the channels in turn. It passes over those
// that have ended, or hold more than their share of the sink's memory.
func RoundRobin() Route { return Route{Kind: kindRoundRobin} }

// Hash sends rows with equal values in the named columns to the same partition.
func Hash(columns ...string) Route { return Route{Kind: kindHash, Columns: columns} }

// Broadcast sends every row to every partition. A block is encoded and charged once.
func Broadcast() Route { return Route{Kind: kindBroadcast} }

// Custom routes rows by a function, which each sink is given through [WithRouter].
func Custom() Route { return Route{Kind: kindCustom} }

// Validate reports what is wrong with a Route, whatever the schema.
func (r Route) Validate() error {
	switch r.Kind {
	case kindHash:
		if len(r.Columns) == 0 {
			return errors.New("a hash route needs at least one column")
		}
	case kindDirect, kindRoundRobin, kindBroadcast, kindCustom:
		if len(r.Columns) > 0 || r.Seed != nil {
			return errors.New("only a hash route takes columns or a seed")
		}
	default:
		return fmt.Errorf("there is no route %q; choose hash, round-robin, broadcast, custom or none", r.Kind)
	}
	return nil
}

// A Router writes the partition of each row of block into partitions, which has
// one element for each row. It runs on the sending goroutine. If it returns an
// error, Send accepts nothing and returns that error.
type Router func(block arrowblock.Block, partitions []int32) error

// An Option adjusts one sink.
type Option func(*options)

type options struct{ router Router }

// WithRouter gives a sink the function for a [Custom] route.
func WithRouter(router Router) Option { return func(o *options) { o.router = router } }
