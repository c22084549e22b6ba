package sinks_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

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
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		var rounds errgroup.Group
		rounds.SetLimit(16)
		for round := range rig.Scale(1000, 10000) {
			ex := r.Exchange(1, 2, sinks.Broadcast())
			sink, readers := r.Sink(ex, 0), r.Sources(ex)
			rounds.Go(func() error {
				heard := listen(sink)
				if err := r.Send(sink, 0, 3, 1); err != nil {
					return err
				}
				var race sync.WaitGroup
				ids, errs := make([][]int64, 2), make([]error, 2)
				racers := []func(){
					sink.CloseSend, sink.Close, func() { sink.Abort(rig.ErrBoom) },
					func() { ids[0], errs[0] = r.Read(readers[0]) }, func() { ids[1], errs[1] = r.Read(readers[1]) },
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
		r.Check(rounds.Wait())
		r.WantIdle()
	})
}

// A row of the contract table: how a sink gets into a state, and what it then does.
type contractRow struct {
	enter        func(sinks.Sink)
	state        weir.State
	err, sendErr error
}

func wantContract(r *rig.Rig, sink sinks.Sink, row contractRow) {
	r.Helper()
	row.enter(sink)
	want := func() {
		r.Helper()
		if state := sink.State(); state != row.state || !rig.Fired(sink.Ready()) || rig.Fired(sink.Done()) != state.Terminal() {
			r.Fatalf("the state is %s, want %s; Ready: %t, Done: %t", state, row.state, rig.Fired(sink.Ready()), rig.Fired(sink.Done()))
		}
		r.WantErr(sink.Err(), row.err)
		r.WantErr(r.TrySend(sink, 0, 1, 1), row.sendErr)
		r.WantErr(r.Send(sink, 0, 1, 1), row.sendErr)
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
		r.WantErr(sink.Finish(r.Ctx), row.err)
		if used := sink.Stats().Memory.Used; used != 0 {
			r.Errorf("it still holds %d bytes", used)
		}
	}
	sink.Close()
}

var (
	closedRow  = contractRow{sinks.Sink.Close, weir.Aborted, weir.ErrClosed, nil}
	abortedRow = contractRow{func(s sinks.Sink) { s.Abort(rig.ErrBoom) }, weir.Aborted, rig.ErrBoom, rig.ErrBoom}
)

func TestEveryMethodInEveryState(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		for _, row := range []contractRow{closedRow, abortedRow, {sinks.Sink.CloseSend, weir.Flushing, nil, nil}} {
			wantContract(r, r.Sink(r.Exchange(1, 1, sinks.Direct()), 0), row) // never used, and never matched
			sink, source := r.Pipe()
			r.Fill(sink)
			wantContract(r, sink, row)
			source.Close()
		}

		sink, source := r.Pipe()
		source.Close()
		r.Await("the end", sink.Done())
		wantContract(r, sink, contractRow{func(sinks.Sink) {}, weir.Finished, nil, nil})
		source.Abort(rig.ErrBoom)
		_, err := source.TryNext()
		r.WantErr(err, weir.ErrClosed)
		r.Await("readiness", source.Ready())

		sink, source = r.Pipe()
		source.Abort(rig.ErrBoom)
		r.Await("the end", sink.Done())
		wantContract(r, sink, contractRow{func(sinks.Sink) {}, weir.Failed, weir.ErrAborted, weir.ErrAborted})
		r.WantErr(sink.Err(), weir.ErrAborted, "boom", "producer 0 to partition 0")
		source.Close()
		_, err = source.Schema(r.Ctx)
		r.WantErr(err, rig.ErrBoom)
		r.WantIdle()
	})
}

func TestAChainKeepsTheContract(t *testing.T) {
	r := rig.New(t, "local", broker.Config{}, nil)
	var got []int64
	collect := func(_ context.Context, block arrowblock.Block) error {
		ids, err := rig.IDs(block)
		got = append(got, ids...)
		return err
	}
	for _, row := range []contractRow{closedRow, abortedRow, {sinks.Sink.CloseSend, weir.Finished, nil, nil}} {
		wantContract(r, sinks.Chain(collect), row)
	}
	sink := sinks.Chain(collect)
	heard := listen(sink)
	r.Check(r.Produce(sink, 0, 3, 5, 1))
	if r.WantRun(got, 15); !slices.Equal(heard(), []weir.State{weir.Flushing, weir.Finished}) {
		t.Errorf("the listener heard %v", heard())
	}

	for answer, row := range map[error]contractRow{
		sinks.ErrStop: {state: weir.Finished}, rig.ErrBoom: {state: weir.Failed, err: rig.ErrBoom, sendErr: rig.ErrBoom},
	} {
		row.enter = func(s sinks.Sink) { r.WantErr(r.Send(s, 0, 1, 1), row.sendErr) }
		wantContract(r, sinks.Chain(func(context.Context, arrowblock.Block) error { return answer }), row)
	}

	sink = sinks.Chain(func(ctx context.Context, _ arrowblock.Block) error {
		go sink.Abort(rig.ErrBoom)
		<-ctx.Done()
		return ctx.Err()
	})
	r.WantErr(r.Send(sink, 0, 1, 1), rig.ErrBoom)
}

func TestAReaderThatClosesFirstEndsItsProducerNormally(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		sink, source := r.Pipe()
		r.Fill(sink)
		go source.Close()
		r.Check(r.Produce(sink, 0, 5, 100, 1000))

		ex := r.Exchange(1, 1, sinks.Direct())
		r.Source(ex, 0).Close()
		sink = r.Sink(ex, 0)
		heard := listen(sink)
		if r.Check(r.Produce(sink, 0, 50, 100, 1000)); !slices.Equal(heard(), []weir.State{weir.Flushing, weir.Finished}) {
			r.Errorf("the listener heard %v", heard())
		}
		r.WantIdle()
	})
}

func TestAnEndlessProducerStopsWhenItsLastReaderCloses(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		ex := r.Exchange(1, 4, sinks.Hash("id"))
		sink, readers := r.Sink(ex, 0), r.Sources(ex)
		var group errgroup.Group
		group.Go(func() error {
			for id := 0; !rig.Fired(sink.Done()); id += 1000 {
				if err := r.Send(sink, id, 1000, 20); err != nil {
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
					block, err := source.Next(r.Ctx)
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
		if r.Check(group.Wait()); sink.Stats().Channels[0].Dropped == 0 {
			r.Error("rows for the closed channel were not counted as dropped")
		}
		r.WantIdle()
	})
}

func TestAbortWhileAGrantIsOnItsWay(t *testing.T) {
	config := rig.Small
	config.QueryShare, config.EndShare = 1, 1
	rig.Everywhere(t, config, func(r *rig.Rig) {
		for range rig.Scale(50, 1000) {
			hog, hogSource := r.Pipe()
			sink, source := r.Pipe()
			r.Check(r.Send(sink, 0, 100, 1000))
			r.Fill(hog)
			rows := 100 + r.Fill(sink)
			var race errgroup.Group
			race.Go(func() error { return r.Send(sink, rows, 100, 1000) })
			go hog.Close()
			sink.Abort(rig.ErrBoom)
			if err := race.Wait(); err != nil {
				r.WantErr(err, rig.ErrBoom)
			}
			if stats := sink.Stats(); stats.Memory.Used != 0 || stats.Channels[0].Held != 0 {
				r.Fatalf("the aborted sink holds %+v", stats)
			}
			r.Await("the hog's end", hog.Done())
			hogSource.Close()
			source.Close()
			r.WantIdle()
		}
	})
}

func TestCloseSendOnAFullSinkLosesNothing(t *testing.T) {
	rig.Everywhere(t, rig.Small, func(r *rig.Rig) {
		sink, source := r.Pipe()
		rows := r.Fill(sink)
		sink.CloseSend()
		ids, err := r.Read(source)
		r.Check(errors.Join(err, sink.Finish(r.Ctx)))
		r.WantRun(ids, rows)
	})
}

func TestAListenerMayCallBack(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		sink, source := r.Pipe()
		done := make(chan struct{})
		sink.Listen(func(state weir.State, _ error) {
			sink.Stats()
			r.From.Stats()
			sink.CloseSend()
			if state == weir.Flushing {
				source.Abort(rig.ErrBoom)
				return
			}
			sink.Abort(rig.ErrBoom)
			r.From.Abort("q", rig.ErrBoom)
			if err := r.From.Close(); err != nil {
				r.Error(err)
			}
			close(done)
		})
		r.Check(r.Send(sink, 0, 1, 1))
		sink.CloseSend()
		r.Await("the listener's return", done)
	})
}
