package broker_test

import (
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

func TestAbortingAQueryEndsItsEndsNowAndLater(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		sink, source := r.Pipe()
		other := r.Exchange(1, 1, sinks.Direct())
		other.Query = "other"
		otherSink, otherSource := r.Sink(other, 0), r.Source(other, 0)
		r.Fill(sink)

		r.From.Abort("q", rig.ErrBoom)
		r.WantErr(r.Send(sink, 0, 1, 1), rig.ErrBoom)
		_, err := r.Read(source)
		r.WantErr(err, err, "boom")
		later := r.Exchange(1, 1, sinks.Direct())
		_, err = r.From.Sink(later, 0, rig.Schema)
		r.WantErr(err, rig.ErrBoom)
		if source, err = r.To.Source(later, 0); err == nil {
			_, err = r.Read(source)
		}
		r.WantErr(err, err, "boom")

		r.Check(r.Send(otherSink, 0, 1, 1))
		r.WantRun(r.Next(otherSource), 1)
		r.Check(otherSink.Finish(r.Ctx))
		r.WantEnd(otherSource)
		r.WantIdle()
	})
}

func TestClosingANodeFailsItsEndsAndTheirPeers(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		sink, source := r.Pipe()
		r.Fill(sink)
		r.Check(r.To.Close())
		_, err := r.Read(source)
		r.WantErr(err, weir.ErrClosed, r.To.Name())
		r.WantErr(sink.Finish(r.Ctx), weir.ErrClosed, r.To.Name())
		_, err = r.To.Source(r.Exchange(1, 1, sinks.Direct()), 0)
		r.WantErr(err, weir.ErrClosed)
	})
}
