package broker_test

import (
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func TestEndsThatDisagreeSaySo(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		for _, sinkFirst := range []bool{true, false} {
			ex := r.Exchange(1, 1, sinks.Hash("id"))
			other := ex
			other.Route = sinks.Hash("text")
			var sink sinks.Sink
			if sinkFirst {
				sink = r.Sink(ex, 0)
			}
			source := r.Source(other, 0)
			if !sinkFirst {
				sink = r.Sink(ex, 0)
			}
			_, err := r.Read(source)
			r.WantErr(err, weir.ErrMismatch)
			r.WantErr(sink.Finish(r.Ctx), weir.ErrMismatch)
		}
	})
}

func TestAnIDCannotBeUsedTwice(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := r.Exchange(1, 1, sinks.Direct())
		sink, source := r.Sink(ex, 0), r.Source(ex, 0)
		for range 2 {
			_, err := r.From.Sink(ex, 0, rig.Schema)
			r.WantErr(err, weir.ErrDuplicate, "producer 0")
			_, err = r.To.Sources(ex, 0)
			r.WantErr(err, weir.ErrDuplicate, "partition 0")
			r.Check(sink.Finish(r.Ctx))
			r.WantEnd(source)
		}
	})
}

func TestNamesAreJustText(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		if r.Kind != "local" {
			r.To = r.Node("a.b *> ü/\r\n")
		}
		var all []*sources.Source
		for i, name := range []string{"a.b", "a_b", "*", ">", "a b", "温度", "a\r\nb"} {
			ex := r.Exchange(1, 1, sinks.Direct())
			ex.Query, ex.ID = name, name
			sink := r.Sink(ex, 0)
			r.Check(r.Send(sink, 0, i+1, 1))
			sink.CloseSend()
			all = append(all, r.Source(ex, 0))
		}
		for i, ids := range r.ReadAll(all) {
			r.WantRun(ids, i+1)
		}
	})
}
