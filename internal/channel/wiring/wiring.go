// Package wiring is what package broker gives to the constructors of sinks and
// sources. Being internal, it keeps programs from calling those themselves.
package wiring

import (
	"log/slog"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/sorting"
	"github.com/weir/weir/internal/memory/budget"
)

// Abilities are the fields of broker.Exchange that let its channels carry more than rows.
type Abilities struct{ Markers, Watermarks, Attributes bool }

// Sink is for one producer.
type Sink struct {
	Schema      *arrow.Schema
	Order       sorting.Order
	Compression arrowipc.Codec
	Abilities
	// First is the ID of the channel to partition 0.
	First weir.ChannelID
	// Peers has the node of each partition.
	Peers []string
	// Connect opens the channel to a partition, and names its type. The channel is
	// a queue.Writer, a channel.RemoteWriter or a channel.StoredWriter.
	Connect func(id weir.ChannelID) (end channel.Writer, kind string)
	// Committer is set in a continuous exchange. It may be called once the channels are connected.
	Committer func() channel.Committer
	// Begun is set in any stored exchange, and may be called then too. Its channel is closed once the store has accepted the run.
	Begun func() <-chan struct{}

	Account       *budget.Account
	Allocator     memory.Allocator // may be nil
	FlushInterval time.Duration
	MaxPayload    int // of a frame
	Logger        *slog.Logger
	// Ended is called once, under the sink's lock, when it holds nothing any more. err is nil if it has finished.
	Ended func(last weir.Stats, err error)
}

// SinkOptions is what a sinks.Option sets.
type SinkOptions struct {
	Router     func(block arrowblock.Block, partitions []int32) error
	Attributes map[string]string
	HeavyKeys  bool
	Prerouted  bool
	Begun      *<-chan struct{}
}

// TellBegun is a sinks.Option for a stored exchange. It sets *begun to the channel of [Sink.Begun].
func TellBegun(begun *<-chan struct{}) func(*SinkOptions) {
	return func(o *SinkOptions) { o.Begun = begun }
}

// Prerouted is a sinks.Option for copying a stored exchange, whose rows have their
// partition and order already. The store records the exchange's route and order, and
// the sink applies neither: it takes rows through its channels, as with the direct route.
func Prerouted(o *SinkOptions) { o.Prerouted = true }

// Source is for some or all channels of one partition.
type Source struct {
	Channels []weir.ChannelID
	// Peers has the node of each producer.
	Peers   []string
	Connect Connect
	// Open is set instead of those three in an open exchange.
	Open    *Open
	Account *budget.Account
	Abilities
	// Order, if there is one, is for a source of one channel, whose watermarks it then yields.
	Order sorting.Order
	// Timed says that rows are sorted or routed by the time column.
	Timed bool
	// Ended is called once, under the source's lock, when it holds nothing any more. err is nil if it has finished.
	Ended func(last weir.Stats, err error)
}

// A Connect opens a source's end of a channel, and names its type. The end is a queue.Reader, a
// channel.RemoteReader or a channel.StoredReader.
type Connect func(id weir.ChannelID) (end channel.Reader, kind string)

// Open is for a source whose producers join while it runs.
type Open struct {
	// Partition is the ID of its channels, with -1 as the producer, and Kind their likely type.
	Partition weir.ChannelID
	Kind      string
	// Timeout is how long it waits for a producer that the seal has promised, while no other runs.
	Timeout time.Duration
	// Stored says that it has a cursor, and Start is where that begins.
	Stored bool
	Start  []channel.Bookmark
	// Roster is set by sources.New.
	Roster Roster
}

// A Roster is how the node tells such a source of its producers. Its methods take the source's lock.
type Roster interface {
	// Join adds producers on one node, all before the reader sees any. Their numbers are not negative.
	Join(peer string, connect Connect, producers ...int)
	// Seal gives their final number, or returns why the source has failed.
	Seal(producers int) error
	Fail(err error)
}
