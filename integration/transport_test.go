package integration

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// onAWire runs a test on a channel that has carried a row, over a wire it can break.
func onAWire(t *testing.T, test func(*rig, *testkit.Wire, sinks.Sink, *sources.Source)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		wire := new(testkit.Wire)
		r := wireRig(t, broker.Config{}, wire)
		sink, source := r.pipe()
		r.check(r.send(sink, 0, 1, 1))
		r.next(source)
		synctest.Wait() // for its ack, by which the sink meets the source
		test(r, wire, sink, source)
	})
}

func TestAPassingTransportErrorLosesNothing(t *testing.T) {
	onAWire(t, func(r *rig, wire *testkit.Wire, sink sinks.Sink, source *sources.Source) {
		wire.Fail(errBoom)
		time.AfterFunc(20*time.Second, func() { wire.Fail(nil) })
		r.wantRun(r.readAll([]*sources.Source{source}, func() error { return r.produce(sink, 0, 5, 10, 10) })[0], 50)
	})
}

func TestALostPeerIsNamedWithTheTransportsError(t *testing.T) {
	onAWire(t, func(r *rig, wire *testkit.Wire, sink sinks.Sink, source *sources.Source) {
		wire.Fail(errBoom)
		r.wantErr(r.produce(sink, 0, 1, 1, 1), weir.ErrPeerLost, `node "to"`, "boom")
		_, err := r.read(source)
		r.wantErr(err, weir.ErrPeerLost, `node "from"`)
		r.wantIdle()
	})
}

func TestAPermanentTransportErrorFailsAtOnce(t *testing.T) {
	onAWire(t, func(r *rig, wire *testkit.Wire, sink sinks.Sink, _ *sources.Source) {
		wire.Fail(plugins.Permanent(errBoom))
		start := time.Now()
		if r.wantErr(r.produce(sink, 0, 1, 1, 1), errBoom); time.Since(start) > 0 {
			r.Errorf("it took %s", time.Since(start))
		}
	})
}

func TestASinkThatNeverHearsDoneIsUnconfirmed(t *testing.T) {
	onAWire(t, func(r *rig, wire *testkit.Wire, sink sinks.Sink, source *sources.Source) {
		r.check(r.send(sink, 0, 7, 1))
		sink.CloseSend()
		synctest.Wait()
		// The last ack of a short channel may wait a tick for the reader's "done".
		r.eventually("all is acknowledged", func() bool { c := sink.Stats().Channels[0]; return c.Acked == c.Sent })
		wire.Fail(errBoom)
		if r.wantErr(sink.Finish(r.ctx), weir.ErrUnconfirmed); sink.State() != weir.Unconfirmed {
			r.Errorf("the sink is %s", sink.State())
		}
		r.wantRun(testkit.Must(r.read(source)), 7)
	})
}

func TestATransportsEOFIsNotTheEndOfTheData(t *testing.T) {
	onAWire(t, func(r *rig, wire *testkit.Wire, _ sinks.Sink, source *sources.Source) {
		wire.Fail(plugins.Permanent(io.EOF))
		if _, err := r.read(source); err == nil || errors.Is(err, io.EOF) {
			r.Errorf("the reader got %v", err)
		}
	})
}

func TestABusyLocalProducerDoesNotStarveARemoteOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := wireRig(t, small, new(testkit.Wire))
		ex := r.exchange(2, 1, sinks.Direct())
		ex.Producers[1] = r.to.Name()
		far, near, source := r.sink(ex, 0), testkit.Must(r.to.Sink(ex, 1, schema)), r.source(ex, 0)
		r.check(r.send(far, 7, 1, 2*miB)) // needs both credit and an overdraft
		for range 10 {
			r.check(r.send(near, 0, 1, 1))
			if r.next(source)[0] == 7 {
				return
			}
			synctest.Wait()
		}
		t.Error("the remote block never came")
	})
}

func TestANodeThatClosesBeforeItsSourceExistsSaysSo(t *testing.T) {
	onAWire(t, func(r *rig, _ *testkit.Wire, _ sinks.Sink, _ *sources.Source) {
		sink := r.sink(r.exchange(1, 1, sinks.Direct()), 0)
		sink.CloseSend()
		synctest.Wait()
		r.check(r.to.Close())
		r.wantErr(sink.Finish(r.ctx), weir.ErrClosed, `"to"`)
	})
}
