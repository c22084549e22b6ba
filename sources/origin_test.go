package sources_test

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func TestAReaderKnowsABlocksProducerAndItsAttributes(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := marked(r, 3, sinks.Hash("id"))
		ex.Attributes = true
		given := []map[string]string{{"traceparent": "00-é", "": "<"}, nil, {"long": strings.Repeat("\n", 2000)}}
		source := sources.Gather(r.Source(ex, 0))
		if _, ok := source.Origin(); ok {
			r.Error("there is an origin before any block")
		}
		for producer, attributes := range given {
			sink := r.Sink(ex, producer, sinks.WithAttributes(attributes))
			r.Check(errors.Join(r.Send(sink, producer, 1, 1), sink.Mark(r.Ctx, nil)))
		}
		for range given {
			producer := int(r.Next(source)[0])
			got, ok := source.Origin()
			if !ok || got.Channel.Producer != producer || got.Channel.Exchange != ex.ID || got.Node != "from" || !maps.Equal(got.Attributes, given[producer]) {
				r.Errorf("the row of producer %d came from %+v, %t", producer, got, ok)
			}
		}
		wantNext(r, source, "M ")
		if got, ok := source.Origin(); ok {
			r.Errorf("the marker of all came from %+v", got)
		}
	})
}

func TestMergedRowsHaveNoOriginButThoseOfOneProducerDo(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		for producers := 1; producers <= 2; producers++ {
			ex := r.Sorted(producers, 1, sinks.Direct())
			ex.Attributes = true
			for producer := range producers {
				sink := testkit.Must(r.From.Sink(ex, producer, rig.Timed, sinks.WithAttributes(map[string]string{"k": "v"})))
				r.Check(r.SendTimes(sink, 0, 1, 2))
				sink.CloseSend()
			}
			source := r.Source(ex, 0)
			testkit.Must(source.Next(r.Ctx)).Release()
			if got, ok := source.Origin(); ok != (producers == 1) || ok && got.Attributes["k"] != "v" {
				r.Errorf("with %d producers: %+v, %t", producers, got, ok)
			}
			source.Close()
		}
	})
}

func TestAttributesDoNotKeepPartitionsFromBeingReadInTurn(t *testing.T) {
	rig.InBubbles(t, broker.Config{SendMemory: 1}, func(r *rig.Rig) {
		ex := r.Exchange(1, 2, sinks.Direct())
		ex.Attributes = true
		sink := r.Sink(ex, 0, sinks.WithAttributes(map[string]string{"k": "v"}))
		go func() {
			for partition := range ex.Consumers {
				for i := range 5 {
					r.Check(r.Send(sink.Channel(partition), i, 1, 1))
				}
				sink.Channel(partition).CloseSend()
			}
		}()
		for partition := range ex.Consumers {
			r.WantRun(testkit.Must(r.Read(r.Source(ex, partition))), 5)
		}
	})
}
