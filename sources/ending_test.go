package sources_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

func TestReadersLeftShortNeverSeeACleanEnd(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		for want, stop := range map[error]func(sinks.Sink){
			weir.ErrTruncated: sinks.Sink.Close,
			context.Canceled:  func(s sinks.Sink) { s.Abort(fmt.Errorf("scan: %w", context.Canceled)) },
			weir.ErrAborted:   func(s sinks.Sink) { s.Abort(io.EOF) },
		} {
			sink, source := r.Pipe()
			r.Fill(sink)
			sink.CloseSend()
			stop(sink)
			_, err := r.Read(source)
			r.WantErr(err, want)

			// The same, if the sink is gone before the source exists.
			ex := r.Exchange(1, 1, sinks.Direct())
			sink = r.Sink(ex, 0)
			stop(sink)
			_, err = r.Read(r.Source(ex, 0))
			r.WantErr(err, want)
		}
		r.WantIdle()
	})
}

func TestOneFailedChannelFailsTheWholeExchange(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := r.Exchange(1, 2, sinks.RoundRobin())
		sink, readers := r.Sink(ex, 0), r.Sources(ex)
		readers[0].Abort(rig.ErrBoom)
		_, err := r.Read(readers[1])
		r.WantErr(err, weir.ErrAborted, "boom")
		r.WantErr(sink.Err(), weir.ErrAborted, "boom")
	})
}

func TestAnEndThatIsNeverMatchedFails(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		lonely := r.Exchange(1, 1, sinks.Direct())
		sink, source := r.Sink(lonely, 0), r.Source(r.Exchange(1, 1, sinks.Direct()), 0)
		idleSink, idleSource := r.Pipe()
		start := time.Now()
		r.WantErr(sink.Finish(r.Ctx), weir.ErrOpenTimeout, "no source")
		_, err := r.Read(source)
		r.WantErr(err, weir.ErrOpenTimeout, "no sink")
		if waited := time.Since(start); waited.Round(time.Second) != time.Minute {
			r.Errorf("it took %s", waited)
		}
		_, err = r.Read(r.Source(lonely, 0))
		r.WantErr(err, weir.ErrOpenTimeout)

		time.Sleep(10 * time.Minute)
		r.Check(r.Send(idleSink, 0, 1, 1))
		r.WantRun(r.Next(idleSource), 1)
	})
}
