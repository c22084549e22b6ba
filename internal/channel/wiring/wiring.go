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
	"github.com/weir/weir/internal/memory/budget"
)

// Abilities are the fields of broker.Exchange that let its channels carry more than rows.
type Abilities struct{ Markers, Watermarks, Attributes bool }

// Sink is for one producer.
type Sink struct {
	Schema      *arrow.Schema
	Order       arrowblock.Order
	Compression arrowipc.Codec
	Abilities
	// First is the ID of the channel to partition 0.
	First weir.ChannelID
	// Peers has the node of each partition.
	Peers []string
	// Connect opens the channel to a partition, and names its type. The channel is
	// a queue.Writer, a channel.RemoteWriter or a channel.StoredWriter.
	Connect func(id weir.ChannelID) (end channel.Writer, kind string)

	Account       *budget.Account
	Allocator     memory.Allocator // may be nil
	FlushInterval time.Duration
	MaxPayload    int // of a frame
	Logger        *slog.Logger
	// Ended is called once, under the sink's lock, when it holds nothing any more.
	Ended func(last weir.Stats)
}

// SinkOptions is what a sinks.Option sets.
type SinkOptions struct {
	Router     func(block arrowblock.Block, partitions []int32) error
	Attributes map[string]string
	Prerouted  bool
}

// Prerouted is a sinks.Option for copying a stored exchange, whose rows have their
// partition and order already. The store records the exchange's route and order, and
// the sink applies neither: it takes rows through its channels, as with the direct route.
// Each channel is closed before the next one is begun.
func Prerouted(o *SinkOptions) { o.Prerouted = true }

// Source is for some or all channels of one partition.
type Source struct {
	Channels []weir.ChannelID
	// Peers has the node of each producer.
	Peers []string
	// Connect opens a channel, and names its type. The channel is a queue.Reader,
	// a channel.RemoteReader or a channel.StoredReader.
	Connect func(id weir.ChannelID) (end channel.Reader, kind string)
	Account *budget.Account
	Abilities
	// Sorted is for a source of one channel, whose watermarks it then yields.
	Sorted bool
	// Timed says that rows are sorted or routed by the time column.
	Timed bool
	// Ended is called once, under the source's lock, when it holds nothing any more.
	Ended func(last weir.Stats)
}
