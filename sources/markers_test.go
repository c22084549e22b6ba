package sources_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func marked(r *rig.Rig, producers int, route sinks.Route) broker.Exchange {
	ex := r.Exchange(producers, 1, route)
	ex.Markers = true
	return ex
}

func allSinks(r *rig.Rig, ex broker.Exchange) (all []*sinks.Shuffle) {
	for producer := range ex.Producers {
		all = append(all, r.Sink(ex, producer))
	}
	return all
}

// describe gives a block as its ids, or as "M payload", "W time" or "idle".
func describe(block arrowblock.Block) string {
	if payload, ok := block.Marker(); ok {
		return "M " + string(payload)
	} else if time, ok := block.Watermark(); ok {
		return fmt.Sprint("W ", time)
	} else if block.Idle() {
		return "idle"
	}
	return fmt.Sprint(testkit.Must(rig.IDs(block)))
}

// wantNext wants the next blocks, each with the columns of the rows.
func wantNext(r *rig.Rig, source *sources.Source, want ...string) {
	r.Helper()
	for _, want := range want {
		block, err := source.Next(r.Ctx)
		r.Check(err)
		got, columns := describe(block), block.Record().NumCols()
		block.Release()
		if got != want || columns != 2 {
			r.Fatalf("got %s with %d columns, want %s", got, columns, want)
		}
	}
}

// wantNothing waits for long enough that a wrong block would come.
func wantNothing(r *rig.Rig, source *sources.Source) {
	r.Helper()
	wait := 150 * time.Millisecond
	if rig.InBubble(r.Kind) {
		wait = 10 * time.Second
	}
	ctx, cancel := context.WithTimeout(r.Ctx, wait)
	defer cancel()
	if block, err := source.Next(ctx); err == nil {
		r.Fatalf("got %s too soon", describe(block))
	} else {
		r.WantErr(err, context.DeadlineExceeded)
	}
}

func TestAMarkerComesOnceBetweenEverybodysEarlierAndLaterRows(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := marked(r, 3, sinks.Hash("id"))
		to, source := allSinks(r, ex), r.Source(ex, 0)
		r.Check(errors.Join(r.Send(to[0], 0, 1, 1), to[0].Mark(r.Ctx, []byte("a\xff")), r.Send(to[0], 1, 1, 1), to[0].Mark(r.Ctx, nil)))
		r.Check(to[1].Mark(r.Ctx, []byte("a\xff")))
		wantNext(r, source, "[0]")
		wantNothing(r, source)

		// A producer that ends counts as having sent it, and a channel's last item may be a marker.
		r.Check(r.Send(to[2], 2, 1, 1))
		to[2].CloseSend()
		to[0].CloseSend()
		wantNext(r, source, "[2]", "M a\xff", "[1]")
		wantNothing(r, source)
		to[1].CloseSend()
		wantNext(r, source, "M ")
		r.WantEnd(source)
		r.WantIdle()
	})
}

func TestMarkersThatDifferFailBothSides(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := marked(r, 2, sinks.Direct())
		to, source := allSinks(r, ex), r.Source(ex, 0)
		r.Check(errors.Join(to[0].Mark(r.Ctx, []byte("7")), to[1].Mark(r.Ctx, []byte("8"))))
		_, err := source.Next(r.Ctx)
		r.WantErr(err, weir.ErrMismatch, `"7"`, `"8"`)
		r.Await("the producer's failure", to[0].Done())
		r.WantErr(to[0].Err(), weir.ErrMismatch)
	})
}

func TestAProducerThatFailsBehindItsMarkerIsNotWaitedFor(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := marked(r, 2, sinks.Direct())
		to, source := allSinks(r, ex), r.Source(ex, 0)
		r.Check(to[0].Mark(r.Ctx, nil))
		wantNothing(r, source)
		to[0].Abort(rig.ErrBoom)
		_, err := source.Next(r.Ctx)
		r.WantErr(err, weir.ErrAborted, "boom")
	})
}

func TestSourcesGiveMarkersUnalignedAndAGatherAlignsThem(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		ex := marked(r, 2, sinks.Direct())
		to, apart := allSinks(r, ex), testkit.Must(r.To.Sources(ex, 0))
		r.Check(errors.Join(to[0].Mark(r.Ctx, []byte("1")), r.Send(to[0], 0, 1, 1)))
		wantNext(r, apart[0], "M 1", "[0]")
		r.Check(to[1].Mark(r.Ctx, []byte("1")))
		wantNext(r, apart[1], "M 1")

		both := sources.Gather(apart...)
		r.Check(errors.Join(to[0].Mark(r.Ctx, []byte("2")), r.Send(to[0], 1, 1, 1)))
		wantNothing(r, both)
		r.Check(to[1].Mark(r.Ctx, []byte("2")))
		wantNext(r, both, "M 2", "[1]")
	})
}

func TestAMergeFailsAtAMarkerInsteadOfDroppingIt(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		ex := marked(r, 1, sinks.Direct())
		r.Check(r.TimedSink(ex, 0).Mark(r.Ctx, nil))
		_, err := sources.Merge(arrowblock.Ascending, r.Source(ex, 0)).Next(r.Ctx)
		if !strings.Contains(fmt.Sprint(err), "cannot pass a marker") {
			r.Errorf("got %v", err)
		}
	})
}

func TestAligningHoldsNoMoreThanTheBudget(t *testing.T) {
	const producers, blocks, rows, width = 6, 30, 10, 1000
	for _, memory := range []int64{1, 256 << 10} {
		rig.Everywhere(t, broker.Config{SendMemory: memory, ReceiveMemory: memory}, func(r *rig.Rig) {
			ex := marked(r, producers, sinks.Direct())
			to, source := allSinks(r, ex), r.Source(ex, 0)
			var group errgroup.Group
			for _, sink := range to[1:] { // these run ahead, and fill all that they can
				group.Go(func() error { return errors.Join(sink.Mark(r.Ctx, nil), r.Produce(sink, 1e6, blocks, rows, width)) })
			}
			wantNothing(r, source)
			group.Go(func() (err error) {
				for i := range blocks {
					err = errors.Join(err, r.Send(to[0], i*rows, rows, width))
				}
				return errors.Join(err, to[0].Mark(r.Ctx, nil), to[0].Finish(r.Ctx))
			})
			var before []int64
			for len(before) < blocks*rows {
				before = append(before, r.Next(source)...)
			}
			r.WantRun(before, blocks*rows)
			wantNext(r, source, "M ")
			if after := testkit.Must(r.Read(source)); len(after) != (producers-1)*blocks*rows {
				r.Errorf("%d rows came after the marker", len(after))
			}
			r.Check(group.Wait())
			if got := source.Stats().Memory; got.Peak > got.Limit+max(got.Limit/2, 2*rows*width) {
				r.Errorf("the source held %+v", got)
			}
		})
	}
}
