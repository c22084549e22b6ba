package broker_test

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// onAWire runs a test on a channel that has carried a row, over a wire it can break.
func onAWire(t *testing.T, test func(*rig.Rig, *testkit.Wire, sinks.Sink, *sources.Source)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		wire := new(testkit.Wire)
		r := rig.OnWire(t, broker.Config{}, wire)
		sink, source := r.Pipe()
		r.Check(r.Send(sink, 0, 1, 1))
		r.Next(source)
		synctest.Wait() // for its ack, by which the sink meets the source
		test(r, wire, sink, source)
	})
}

func TestAPassingTransportErrorLosesNothing(t *testing.T) {
	onAWire(t, func(r *rig.Rig, wire *testkit.Wire, sink sinks.Sink, source *sources.Source) {
		wire.Fail(rig.ErrBoom)
		time.AfterFunc(20*time.Second, func() { wire.Fail(nil) })
		r.WantRun(r.ReadAll([]*sources.Source{source}, func() error { return r.Produce(sink, 0, 5, 10, 10) })[0], 50)
	})
}

func TestALostPeerIsNamedWithTheTransportsError(t *testing.T) {
	onAWire(t, func(r *rig.Rig, wire *testkit.Wire, sink sinks.Sink, source *sources.Source) {
		wire.Fail(rig.ErrBoom)
		r.WantErr(r.Produce(sink, 0, 1, 1, 1), weir.ErrPeerLost, `node "to"`, "boom")
		_, err := r.Read(source)
		r.WantErr(err, weir.ErrPeerLost, `node "from"`)
		r.WantIdle()
	})
}

func TestAPermanentTransportErrorFailsAtOnce(t *testing.T) {
	onAWire(t, func(r *rig.Rig, wire *testkit.Wire, sink sinks.Sink, _ *sources.Source) {
		wire.Fail(plugins.Permanent(rig.ErrBoom))
		start := time.Now()
		if r.WantErr(r.Produce(sink, 0, 1, 1, 1), rig.ErrBoom); time.Since(start) > 0 {
			r.Errorf("it took %s", time.Since(start))
		}
	})
}

func TestASinkThatNeverHearsDoneIsUnconfirmed(t *testing.T) {
	onAWire(t, func(r *rig.Rig, wire *testkit.Wire, sink sinks.Sink, source *sources.Source) {
		r.Check(r.Send(sink, 0, 7, 1))
		sink.CloseSend()
		synctest.Wait()
		// The last ack of a short channel may wait a tick for the reader's "done".
		r.Eventually("all is acknowledged", func() bool { c := sink.Stats().Channels[0]; return c.Acked == c.Sent })
		wire.Fail(rig.ErrBoom)
		if r.WantErr(sink.Finish(r.Ctx), weir.ErrUnconfirmed); sink.State() != weir.Unconfirmed {
			r.Errorf("the sink is %s", sink.State())
		}
		r.WantRun(testkit.Must(r.Read(source)), 7)
	})
}

func TestATransportsEOFIsNotTheEndOfTheData(t *testing.T) {
	onAWire(t, func(r *rig.Rig, wire *testkit.Wire, _ sinks.Sink, source *sources.Source) {
		wire.Fail(plugins.Permanent(io.EOF))
		if _, err := r.Read(source); err == nil || errors.Is(err, io.EOF) {
			r.Errorf("the reader got %v", err)
		}
	})
}

func TestABusyLocalProducerDoesNotStarveARemoteOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.OnWire(t, rig.Small, new(testkit.Wire))
		ex := r.Exchange(2, 1, sinks.Direct())
		ex.Producers[1] = r.To.Name()
		far, near, source := r.Sink(ex, 0), testkit.Must(r.To.Sink(ex, 1, rig.Schema)), r.Source(ex, 0)
		r.Check(r.Send(far, 7, 1, 2<<20)) // needs both credit and an overdraft
		for range 10 {
			r.Check(r.Send(near, 0, 1, 1))
			if r.Next(source)[0] == 7 {
				return
			}
			synctest.Wait()
		}
		t.Error("the remote block never came")
	})
}

func TestANodeThatClosesBeforeItsSourceExistsSaysSo(t *testing.T) {
	onAWire(t, func(r *rig.Rig, _ *testkit.Wire, _ sinks.Sink, _ *sources.Source) {
		sink := r.Sink(r.Exchange(1, 1, sinks.Direct()), 0)
		sink.CloseSend()
		synctest.Wait()
		r.Check(r.To.Close())
		r.WantErr(sink.Finish(r.Ctx), weir.ErrClosed, `"to"`)
	})
}
