package sinks

import (
	"cmp"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/arrowipc"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/layout"
	"github.com/weir/weir/internal/queue"
	"github.com/weir/weir/internal/recycle"
	"github.com/weir/weir/internal/timeline"
	"github.com/weir/weir/internal/wiring"
)

// NewShuffle is for package broker alone: programs call broker.Node.Sink. If it
// fails, it has connected nothing.
func NewShuffle(w wiring.Sink, route Route, opts ...Option) (*Shuffle, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	filling := len(w.Peers)
	if o.Prerouted {
		route, w.Order, filling = Direct(), arrowblock.Unsorted, 1
	}
	scatter, err := newScatter(route, o.Router, w.Schema, len(w.Peers))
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
		schema: w.Schema, route: route.Kind, scatter: scatter, checked: w.Schema, line: line,
		account: w.Account, open: len(w.Peers), live: len(w.Peers), onFull: w.Full, onEnd: w.Ended, logger: w.Logger,
		slack: 256 * (1 + w.Schema.NumFields()), flat: layout.Flat(w.Schema),
		flushInterval: w.FlushInterval, stored: w.Stored, filling: filling,
		blockMemory: cmp.Or(w.Allocator, memory.DefaultAllocator),
		workMemory:  cmp.Or[memory.Allocator](w.Allocator, recycle.Allocator{}),
	}
	s.init()
	s.framer = newFramer(s, encoder, w.Compression, w.MaxPayload)

	// Round-robin goes on while some readers are stalled, so what those may hold
	// has to lie below the low watermark.
	limit := w.Account.Limit()
	low := limit / 2
	if s.route == KindRoundRobin {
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
		if s.route == KindBroadcast && c.remote != nil {
			shared = c.batch
		}
		s.channels = append(s.channels, c)
	}
	for _, c := range s.channels {
		c.end.Watch(func() { s.news.add(s, c) })
	}
	return s, nil
}
