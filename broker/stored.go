package broker

import (
	"context"
	"encoding/json"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/stored"
	"github.com/weir/weir/internal/channel/wiring"
)

const storedType = "stored"

func (ex Exchange) definition() stored.Definition {
	route, _ := json.Marshal(ex.Route) // strings and numbers cannot fail
	d := stored.Definition{
		Format: 1, Name: ex.Name(), Query: ex.Query, ID: ex.ID,
		Producers: len(ex.Producers), Partitions: len(ex.Consumers), Route: route, Order: string(ex.Order), SortBy: ex.SortBy, Open: ex.Open,
		Continuous: ex.Continuous, RetainFor: ex.RetainFor, RetainBytes: ex.RetainBytes, Created: time.Now().UTC(),
	}
	if ex.Continuous {
		d.Format = 3
	} else if len(ex.SortBy) > 0 || ex.Open {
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
	w.Begun = func() <-chan struct{} { return writer.Begun() }
	if ex.Continuous {
		w.Committer = func() channel.Committer { return writer }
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
