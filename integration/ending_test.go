package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

var small = broker.Config{SendMemory: miB, ReceiveMemory: miB}

// listen returns a function that waits for a sink's terminal state, and returns
// all that a listener heard.
func listen(sink sinks.Sink) func() []weir.State {
	var heard []weir.State
	done := make(chan struct{})
	sink.Listen(func(state weir.State, _ error) {
		if heard = append(heard, state); state.Terminal() {
			close(done) // a second terminal state panics here
		}
	})
	return func() []weir.State {
		<-done
		return heard
	}
}

func TestRacingAbortCloseAndCloseSend(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		var rounds errgroup.Group
		rounds.SetLimit(16)
		for round := range scale(1000, 10000) {
			ex := r.exchange(1, 2, sinks.Broadcast())
			sink, readers := r.sink(ex, 0), r.sources(ex)
			rounds.Go(func() error {
				heard := listen(sink)
				if err := r.send(sink, 0, 3, 1); err != nil {
					return err
				}
				var race sync.WaitGroup
				ids, errs := make([][]int64, 2), make([]error, 2)
				racers := []func(){
					sink.CloseSend, sink.Close, func() { sink.Abort(errBoom) },
					func() { ids[0], errs[0] = r.read(readers[0]) }, func() { ids[1], errs[1] = r.read(readers[1]) },
				}
				for i := range racers {
					race.Go(racers[(i+round)%len(racers)])
				}
				race.Wait()
				states := heard()
				for i, err := range errs {
					switch {
					case err == nil && (len(ids[i]) != 3 || states[0] != weir.Flushing):
						return fmt.Errorf("a clean end after %d of 3 rows, and the states %v", len(ids[i]), states)
					case err != nil && (!errors.Is(err, weir.ErrAborted) || sink.State() != weir.Aborted):
						return fmt.Errorf("the states were %v, and a reader got %w", states, err)
					}
				}
				return nil
			})
		}
		r.check(rounds.Wait())
		r.wantIdle()
	})
}

// A row of the contract table: how a sink gets into a state, and what it then does.
type contractRow struct {
	enter        func(sinks.Sink)
	state        weir.State
	err, sendErr error
}

func (r *rig) wantContract(sink sinks.Sink, row contractRow) {
	r.Helper()
	row.enter(sink)
	want := func() {
		r.Helper()
		if state := sink.State(); state != row.state || !fired(sink.Ready()) || fired(sink.Done()) != state.Terminal() {
			r.Fatalf("the state is %s, want %s; Ready: %t, Done: %t", state, row.state, fired(sink.Ready()), fired(sink.Done()))
		}
		r.wantErr(sink.Err(), row.err)
		r.wantErr(r.trySend(sink, 0, 1, 1), row.sendErr)
		r.wantErr(r.send(sink, 0, 1, 1), row.sendErr)
	}
	want()
	sink.CloseSend()
	want()
	if dropped := sink.Stats().Channels[0].Dropped; dropped != 4 {
		r.Errorf("%d blocks were counted as dropped, want 4", dropped)
	}
	if row.state.Terminal() {
		sink.Close()
		sink.Abort(errors.New("too late"))
		want()
		r.wantErr(sink.Finish(r.ctx), row.err)
		if used := sink.Stats().Memory.Used; used != 0 {
			r.Errorf("it still holds %d bytes", used)
		}
	}
	sink.Close()
}

var (
	closedRow  = contractRow{sinks.Sink.Close, weir.Aborted, weir.ErrClosed, nil}
	abortedRow = contractRow{func(s sinks.Sink) { s.Abort(errBoom) }, weir.Aborted, errBoom, errBoom}
)

func TestEveryMethodInEveryState(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		for _, row := range []contractRow{closedRow, abortedRow, {sinks.Sink.CloseSend, weir.Flushing, nil, nil}} {
			r.wantContract(r.sink(r.exchange(1, 1, sinks.Direct()), 0), row) // never used, and never matched
			sink, source := r.pipe()
			r.fill(sink)
			r.wantContract(sink, row)
			source.Close()
		}

		sink, source := r.pipe()
		source.Close()
		r.await("the end", sink.Done())
		r.wantContract(sink, contractRow{func(sinks.Sink) {}, weir.Finished, nil, nil})
		source.Abort(errBoom)
		_, err := source.TryNext()
		r.wantErr(err, weir.ErrClosed)
		r.await("readiness", source.Ready())

		sink, source = r.pipe()
		source.Abort(errBoom)
		r.await("the end", sink.Done())
		r.wantContract(sink, contractRow{func(sinks.Sink) {}, weir.Failed, weir.ErrAborted, weir.ErrAborted})
		r.wantErr(sink.Err(), weir.ErrAborted, "boom", "producer 0 to partition 0")
		source.Close()
		_, err = source.Schema(r.ctx)
		r.wantErr(err, errBoom)
		r.wantIdle()
	})
}

func TestAChainKeepsTheContract(t *testing.T) {
	r := newRig(t, "local", broker.Config{}, nil)
	var got []int64
	collect := func(_ context.Context, block arrowblock.Block) error {
		ids, err := idsOf(block)
		got = append(got, ids...)
		return err
	}
	for _, row := range []contractRow{closedRow, abortedRow, {sinks.Sink.CloseSend, weir.Finished, nil, nil}} {
		r.wantContract(sinks.Chain(collect), row)
	}
	sink := sinks.Chain(collect)
	heard := listen(sink)
	r.check(r.produce(sink, 0, 3, 5, 1))
	if r.wantRun(got, 15); !slices.Equal(heard(), []weir.State{weir.Flushing, weir.Finished}) {
		t.Errorf("the listener heard %v", heard())
	}

	for answer, row := range map[error]contractRow{
		sinks.ErrStop: {state: weir.Finished}, errBoom: {state: weir.Failed, err: errBoom, sendErr: errBoom},
	} {
		row.enter = func(s sinks.Sink) { r.wantErr(r.send(s, 0, 1, 1), row.sendErr) }
		r.wantContract(sinks.Chain(func(context.Context, arrowblock.Block) error { return answer }), row)
	}

	sink = sinks.Chain(func(ctx context.Context, _ arrowblock.Block) error {
		go sink.Abort(errBoom)
		<-ctx.Done()
		return ctx.Err()
	})
	r.wantErr(r.send(sink, 0, 1, 1), errBoom)
}

func TestAReaderThatClosesFirstEndsItsProducerNormally(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		sink, source := r.pipe()
		r.fill(sink)
		go source.Close()
		r.check(r.produce(sink, 0, 5, 100, 1000))

		ex := r.exchange(1, 1, sinks.Direct())
		r.source(ex, 0).Close()
		sink = r.sink(ex, 0)
		heard := listen(sink)
		if r.check(r.produce(sink, 0, 50, 100, 1000)); !slices.Equal(heard(), []weir.State{weir.Flushing, weir.Finished}) {
			r.Errorf("the listener heard %v", heard())
		}
		r.wantIdle()
	})
}

func TestAnEndlessProducerStopsWhenItsLastReaderCloses(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		ex := r.exchange(1, 4, sinks.Hash("id"))
		sink, readers := r.sink(ex, 0), r.sources(ex)
		var group errgroup.Group
		group.Go(func() error {
			for id := 0; !fired(sink.Done()); id += 1000 {
				if err := r.send(sink, id, 1000, 20); err != nil {
					return err
				}
			}
			return sink.Err()
		})
		for i, source := range readers {
			group.Go(func() error {
				defer source.Close()
				// Three go on for several budgets after the first has closed.
				for rows := 0; rows == 0 || i > 0 && rows < 30000; {
					block, err := source.Next(r.ctx)
					if err != nil {
						return err
					}
					if sink.Channel(0).State() == weir.Finished || i == 0 {
						rows += block.Len()
					}
					block.Release()
				}
				return nil
			})
		}
		if r.check(group.Wait()); sink.Stats().Channels[0].Dropped == 0 {
			r.Error("rows for the closed channel were not counted as dropped")
		}
		r.wantIdle()
	})
}

func TestAbortWhileAGrantIsOnItsWay(t *testing.T) {
	config := small
	config.QueryShare, config.EndShare = 1, 1
	everywhere(t, config, func(r *rig) {
		for range scale(50, 1000) {
			hog, hogSource := r.pipe()
			sink, source := r.pipe()
			r.check(r.send(sink, 0, 100, 1000))
			r.fill(hog)
			rows := 100 + r.fill(sink)
			var race errgroup.Group
			race.Go(func() error { return r.send(sink, rows, 100, 1000) })
			go hog.Close()
			sink.Abort(errBoom)
			if err := race.Wait(); err != nil {
				r.wantErr(err, errBoom)
			}
			if stats := sink.Stats(); stats.Memory.Used != 0 || stats.Channels[0].Held != 0 {
				r.Fatalf("the aborted sink holds %+v", stats)
			}
			r.await("the hog's end", hog.Done())
			hogSource.Close()
			source.Close()
			r.wantIdle()
		}
	})
}

func TestCloseSendOnAFullSinkLosesNothing(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		sink, source := r.pipe()
		rows := r.fill(sink)
		sink.CloseSend()
		ids, err := r.read(source)
		r.check(errors.Join(err, sink.Finish(r.ctx)))
		r.wantRun(ids, rows)
	})
}

func TestAListenerMayCallBack(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		sink, source := r.pipe()
		done := make(chan struct{})
		sink.Listen(func(state weir.State, _ error) {
			sink.Stats()
			r.from.Stats()
			sink.CloseSend()
			if state == weir.Flushing {
				source.Abort(errBoom)
				return
			}
			sink.Abort(errBoom)
			r.from.Abort("q", errBoom)
			if err := r.from.Close(); err != nil {
				r.Error(err)
			}
			close(done)
		})
		r.check(r.send(sink, 0, 1, 1))
		sink.CloseSend()
		r.await("the listener's return", done)
	})
}

func TestReadersLeftShortNeverSeeACleanEnd(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		for want, stop := range map[error]func(sinks.Sink){
			weir.ErrTruncated: sinks.Sink.Close,
			context.Canceled:  func(s sinks.Sink) { s.Abort(fmt.Errorf("scan: %w", context.Canceled)) },
			weir.ErrAborted:   func(s sinks.Sink) { s.Abort(io.EOF) },
		} {
			sink, source := r.pipe()
			r.fill(sink)
			sink.CloseSend()
			stop(sink)
			_, err := r.read(source)
			r.wantErr(err, want)

			// The same, if the sink is gone before the source exists.
			ex := r.exchange(1, 1, sinks.Direct())
			sink = r.sink(ex, 0)
			stop(sink)
			_, err = r.read(r.source(ex, 0))
			r.wantErr(err, want)
		}
		r.wantIdle()
	})
}

func TestOneFailedChannelFailsTheWholeExchange(t *testing.T) {
	everywhere(t, broker.Config{}, func(r *rig) {
		ex := r.exchange(1, 2, sinks.RoundRobin())
		sink, readers := r.sink(ex, 0), r.sources(ex)
		readers[0].Abort(errBoom)
		_, err := r.read(readers[1])
		r.wantErr(err, weir.ErrAborted, "boom")
		r.wantErr(sink.Err(), weir.ErrAborted, "boom")
	})
}

func TestAbortingAQueryEndsItsEndsNowAndLater(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		sink, source := r.pipe()
		other := r.exchange(1, 1, sinks.Direct())
		other.Query = "other"
		otherSink, otherSource := r.sink(other, 0), r.source(other, 0)
		r.fill(sink)

		r.from.Abort("q", errBoom)
		r.wantErr(r.send(sink, 0, 1, 1), errBoom)
		_, err := r.read(source)
		r.wantErr(err, err, "boom")
		later := r.exchange(1, 1, sinks.Direct())
		_, err = r.from.Sink(later, 0, schema)
		r.wantErr(err, errBoom)
		if source, err = r.to.Source(later, 0); err == nil {
			_, err = r.read(source)
		}
		r.wantErr(err, err, "boom")

		r.check(r.send(otherSink, 0, 1, 1))
		r.wantRun(r.next(otherSource), 1)
		r.check(otherSink.Finish(r.ctx))
		r.wantEnd(otherSource)
		r.wantIdle()
	})
}

func TestClosingANodeFailsItsEndsAndTheirPeers(t *testing.T) {
	everywhere(t, small, func(r *rig) {
		sink, source := r.pipe()
		r.fill(sink)
		r.check(r.to.Close())
		_, err := r.read(source)
		r.wantErr(err, weir.ErrClosed, r.to.Name())
		r.wantErr(sink.Finish(r.ctx), weir.ErrClosed, r.to.Name())
		_, err = r.to.Source(r.exchange(1, 1, sinks.Direct()), 0)
		r.wantErr(err, weir.ErrClosed)
	})
}

func TestAnEndThatIsNeverMatchedFails(t *testing.T) {
	inBubbles(t, broker.Config{}, func(r *rig) {
		lonely := r.exchange(1, 1, sinks.Direct())
		sink, source := r.sink(lonely, 0), r.source(r.exchange(1, 1, sinks.Direct()), 0)
		idleSink, idleSource := r.pipe()
		start := time.Now()
		r.wantErr(sink.Finish(r.ctx), weir.ErrOpenTimeout, "no source")
		_, err := r.read(source)
		r.wantErr(err, weir.ErrOpenTimeout, "no sink")
		if waited := time.Since(start); waited.Round(time.Second) != time.Minute {
			r.Errorf("it took %s", waited)
		}
		_, err = r.read(r.source(lonely, 0))
		r.wantErr(err, weir.ErrOpenTimeout)

		time.Sleep(10 * time.Minute)
		r.check(r.send(idleSink, 0, 1, 1))
		r.wantRun(r.next(idleSource), 1)
	})
}
