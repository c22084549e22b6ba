package sinks

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/arrowipc"
	"github.com/weir/weir/internal/budget"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/layout"
	"github.com/weir/weir/internal/queue"
	"github.com/weir/weir/internal/recycle"
	"github.com/weir/weir/internal/timeline"
)

// Wiring is what package broker gives to [NewShuffle]. Programs call
// broker.Node.Sink instead.
type Wiring struct {
	Schema      *arrow.Schema
	Stored      bool
	Route       Route
	Order       arrowblock.Order
	Compression arrowipc.Codec
	// First is the ID of the channel to partition 0.
	First weir.ChannelID
	// Peers has the node of each partition.
	Peers []string
	// Connect opens the channel to a partition, and names its type. The channel is
	// a queue.Writer or a channel.Outlet.
	Connect func(id weir.ChannelID) (end channel.End, kind string)

	Account       *budget.Account
	Allocator     memory.Allocator // may be nil
	FlushInterval time.Duration
	MaxPayload    int // of a frame
	Logger        *slog.Logger
	// Full is called, under the sink's lock, each time that it becomes full.
	Full func()
	// Ended is called once, under the sink's lock, when it holds nothing any more.
	Ended func(last weir.Stats)
}

// NewShuffle is for package broker. If it fails, it has connected nothing.
func NewShuffle(w Wiring, opts ...Option) (*Shuffle, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	scatter, err := newScatter(w.Route, o.router, w.Schema, len(w.Peers))
	if err != nil {
		return nil, err
	}
	encoder, err := arrowipc.NewEncoder(w.Schema)
	if err != nil {
		return nil, err
	}
	var line *timeline.Line
	if w.Order != arrowblock.Unsorted {
		if line, err = timeline.New(w.Schema, w.Order); err != nil {
			return nil, err
		}
	}
	s := &Shuffle{
		schema: w.Schema, route: w.Route.Kind, scatter: scatter, checked: w.Schema, line: line,
		account: w.Account, open: len(w.Peers), live: len(w.Peers), onFull: w.Full, onEnd: w.Ended, logger: w.Logger,
		slack: 256 * (1 + w.Schema.NumFields()), flat: layout.Flat(w.Schema),
		flushInterval: w.FlushInterval, stored: w.Stored,
		blockMemory: cmp.Or(w.Allocator, memory.DefaultAllocator),
		workMemory:  cmp.Or[memory.Allocator](w.Allocator, recycle.Allocator{}),
	}
	s.init()
	s.framer = newFramer(s, encoder, w.Compression, w.MaxPayload)

	// Round-robin goes on while some readers are stalled, so what those may hold
	// has to lie below the low watermark.
	limit := w.Account.Limit()
	low := limit / 2
	if s.route == kindRoundRobin {
		low = limit - s.share(len(w.Peers))
	}
	w.Account.WatchRoom(low, s.room.Set)

	var shared *batch // of a broadcast's remote channels
	for i := range len(w.Peers) {
		c := &Channel{shuffle: s, told: timeline.Start, stats: weir.ChannelStats{ChannelID: w.First}}
		c.stats.Partition, c.stats.Peer = i, w.Peers[i]
		c.ended.Set(false)
		c.end, c.stats.Type = w.Connect(c.stats.ChannelID)
		c.remote, _ = c.end.(channel.Outlet)
		c.local, _ = c.end.(queue.Writer)
		if c.batch = shared; c.remote == nil || shared == nil {
			c.batch = &batch{shuffle: s}
		}
		c.batch.channels = append(c.batch.channels, c)
		if s.route == kindBroadcast && c.remote != nil {
			shared = c.batch
		}
		s.channels = append(s.channels, c)
	}
	for _, c := range s.channels {
		c.end.Watch(func() { s.news.add(s, c) })
	}
	return s, nil
}
