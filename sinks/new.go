package sinks

import (
	"errors"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/internal/columnar/sorting"
	"github.com/weir/weir/internal/memory/budget"
)

// NewShuffle is for package broker alone: programs call broker.Node.Sink. If it
// fails, it has connected nothing.
func NewShuffle(w wiring.Sink, route Route, opts ...Option) (_ *Shuffle, err error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	if o.Prerouted {
		route, w.Order = Direct(), sorting.Order{}
	}
	n := len(w.Peers)
	s := &Shuffle{
		route: route.Kind, markers: w.Markers, eventTime: newEventTime(w.Watermarks),
		finishing: make(chan struct{}), flushInterval: w.FlushInterval, onEnd: w.Ended, checked: w.Schema,
		memory: framing.NewMemory(w.Schema, w.Account, w.Allocator, n), open: n, unended: n,
	}
	if o.HeavyKeys && route.Kind != KindHash {
		return nil, errors.New("the option sinks.WithHeavyKeys is for a hash route")
	} else if o.HeavyKeys {
		s.sample = newKeySample(route.Columns)
	}
	if s.scatter, err = newScatter(route, o.Router, w.Schema, n, s.sample); err != nil {
		return nil, err
	}
	encoder, err := framing.NewEncoder(s.memory, w.Compression, w.MaxPayload)
	if err != nil {
		return nil, err
	}
	if s.order, err = newOrder(w.Schema, w.Order, n); err != nil {
		return nil, err
	}
	attributes, err := attributesNote(o.Attributes, w.Attributes)
	if err != nil {
		return nil, err
	}
	s.init()
	s.stalls = stalls{room: &s.room, blocked: make([]time.Duration, n), report: func() {
		if id := s.awaited(); id != nil {
			w.Logger.Warn("a sink is stalled; read all partitions at the same time, or use a stored exchange", "channel", id.String())
		}
	}}
	s.connect(w, encoder)
	if w.Committer != nil {
		s.committer = w.Committer()
	}
	if o.Begun != nil {
		*o.Begun = w.Begun()
	}

	// A full sink wakes once it is down to half. Round-robin goes on while some readers are
	// stalled, so there it wakes above what those may hold.
	wakeAt := w.Account.Limit() / 2
	if s.route == KindRoundRobin {
		wakeAt = w.Account.Limit() - s.turnShare()
	}
	w.Account.WatchRoom(wakeAt, s.room.Set)
	if attributes.Kind != "" {
		// They are sent once, and are free. A charge would stay until the last channel is read, and the
		// sink could then never hold nothing, which is when it may overdraw for a reader that waits.
		shareNote(attributes, budget.Charge{}, s.outlets)
	}
	for _, c := range s.channels {
		c.end.Watch(func() { s.signal(c) })
	}
	return s, nil
}

// kinds is how many kinds of channel there are, and so the most outlets that a broadcast has.
const kinds = 3

// connect opens the channels, and gives each its outlet.
func (s *Shuffle) connect(w wiring.Sink, encoder *framing.Encoder) {
	for partition, peer := range w.Peers {
		c := &Channel{shuffle: s, stats: weir.ChannelStats{ChannelID: w.First, Peer: peer}}
		c.stats.Partition = partition
		c.stopped.Set(false)
		c.end, c.stats.Type = w.Connect(c.stats.ChannelID)
		c.index = -1
		if s.route == KindBroadcast {
			c.index = slices.IndexFunc(s.outlets, func(o outlet) bool { return o.suits(c.end) })
		}
		if c.index < 0 {
			c.index, s.outlets = len(s.outlets), append(s.outlets, s.newOutlet(c.end, encoder, len(w.Peers)))
		}
		c.outlet = s.outlets[c.index]
		c.outlet.add(c.end)
		s.channels = append(s.channels, c)
	}
}

// newOutlet picks the outlet for a kind of channel. Nothing above an outlet asks which it has.
func (s *Shuffle) newOutlet(end channel.Writer, encoder *framing.Encoder, channels int) outlet {
	switch end.(type) {
	case channel.RemoteWriter:
		r := new(remote)
		r.encoder, r.rows = encoder, framing.NewBatch(s.memory, r)
		return r
	case channel.StoredWriter:
		st := new(stored)
		st.encoder, st.rows = encoder, framing.NewBatch(s.memory, st)
		return st
	default:
		l := &local{memory: s.memory, channels: channels, reserve: &s.reserve}
		l.rows = framing.NewBatch(s.memory, l)
		return l
	}
}
