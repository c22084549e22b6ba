package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/stored"
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/sources"
)

const storedType = "stored"

// A SourceOption adjusts how a stored exchange is read.
type SourceOption func(*sourceOptions)

type sourceOptions struct {
	follow bool
	from   func() (stored.Start, error) // nil for the beginning
}

// Follow reads a producer's rows while it writes them, instead of waiting for its
// commit. The source fails if that attempt gives up, falls silent, or loses to
// another.
func Follow() SourceOption { return func(o *sourceOptions) { o.follow = true } }

// From resumes at a cursor. If the exchange has been deleted or replaced since,
// the source fails with [weir.ErrNotFound].
//
// To resume a [sources.Gather] or a [sources.Merge], give its cursor to each of its
// sources. They can share one option, which then reads the cursor only once.
func From(cursor sources.Cursor) SourceOption {
	if cursor == "" {
		return func(o *sourceOptions) { o.from = nil }
	}
	from := sync.OnceValues(func() (stored.Start, error) {
		var marks []channel.Bookmark
		err := json.Unmarshal([]byte(cursor), &marks)
		return stored.NewStart(marks), err
	})
	return func(o *sourceOptions) { o.from = from }
}

func readingOf(ex Exchange, partition int, options []SourceOption) (reading stored.Reading, err error) {
	var o sourceOptions
	for _, option := range options {
		option(&o)
	}
	reading.Follow = o.follow
	if o.from == nil {
		return reading, nil
	}
	reading.From, err = o.from()
	switch {
	case !ex.Stored:
		return reading, errors.New("only a stored exchange can be read from a cursor")
	case err != nil:
		return reading, fmt.Errorf("%w: that is not a cursor", weir.ErrCorrupt)
	case !reading.From.Covers(ex.Name(), partition):
		return reading, fmt.Errorf("the cursor is not one of partition %d of this exchange", partition)
	default:
		return reading, nil
	}
}

func (ex Exchange) definition() stored.Definition {
	route, _ := json.Marshal(ex.Route) // strings and numbers cannot fail
	d := stored.Definition{
		Format: 1, Name: ex.Name(), Query: ex.Query, ID: ex.ID,
		Producers: len(ex.Producers), Partitions: len(ex.Consumers), Route: route, Order: string(ex.Order), SortBy: ex.SortBy, Open: ex.Open,
		Created: time.Now().UTC(),
	}
	if len(ex.SortBy) > 0 || ex.Open {
		d.Format = 2
	}
	if ex.TTL > 0 {
		d.Expires = d.Created.Add(ex.TTL)
	}
	return d
}

func (n *Node) wireStoredSink(w *wiring.Sink, ex Exchange) {
	store, _ := n.store(ex.Via) // checkEnd has checked
	var writer *stored.Writer   // started once the sink is known to be valid
	w.MaxPayload = store.MaxPayload()
	w.Connect = func(id weir.ChannelID) (channel.Writer, string) {
		if writer == nil {
			writer = store.StartWriter(stored.Output{
				Definition: ex.definition(), Replicas: ex.Replicas, Producer: id.Producer, Schema: w.Schema, Timed: ex.timed(), Budget: w.Account.Limit(),
			})
		}
		return writer.Channel(id.Partition), storedType
	}
}

func (n *Node) wireStoredSource(w *wiring.Source, ex Exchange, reading stored.Reading) (started func()) {
	store, _ := n.store(ex.Via) // checkEnd has checked
	if w.Open == nil {
		w.Connect = storedConnect(store.NewReader(ex.definition(), reading, w.Account))
		return func() {}
	}
	w.Open.Kind, w.Open.Stored = storedType, true
	w.Open.Start = reading.From.Of(ex.Name(), w.Open.Partition.Partition)
	ctx, cancel := context.WithCancel(context.Background())
	retire := w.Ended
	w.Ended = func(last weir.Stats, err error) {
		cancel()
		retire(last, err)
	}
	return func() { go joinStored(ctx, store, ex, reading, *w, w.Open.Roster) }
}

func storedConnect(reader *stored.Reader) wiring.Connect {
	return func(id weir.ChannelID) (channel.Reader, string) { return reader.Open(id), storedType }
}
