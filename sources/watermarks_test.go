package sources_test

import (
	"errors"
	"testing"
	"time"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func withWatermarks(r *rig.Rig, producers, partitions int, route sinks.Route) broker.Exchange {
	ex := r.Exchange(producers, partitions, route)
	ex.Watermarks = true
	return ex
}

func sendWatermark(r *rig.Rig, sink sinks.Sink, time int64) {
	r.Helper()
	r.Check(sink.Send(r.Ctx, arrowblock.NewWatermark(rig.Schema, time)))
}

func TestASourceYieldsTheLeastWatermarkAfterTheRowsBeforeIt(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := withWatermarks(r, 2, 1, sinks.Hash("id"))
		to, source := allSinks(r, ex), r.Source(ex, 0)
		sendWatermark(r, to[0], 30)
		wantNothing(r, source)
		r.Check(errors.Join(r.Send(to[1], 9, 1, 1), r.Send(to[1], 2, 1, 1)))
		sendWatermark(r, to[1], 10)
		wantNext(r, source, "[9 2]", "W 10")
		sendWatermark(r, to[1], 5)
		wantNothing(r, source)
		sendWatermark(r, to[1], 50)
		wantNext(r, source, "W 30")

		// One that has ended holds nothing back, and its last watermark is not lost.
		to[0].CloseSend()
		wantNext(r, source, "W 50")
		sendWatermark(r, to[1], 60)
		to[1].CloseSend()
		wantNext(r, source, "W 60")
		r.WantEnd(source)
	})
}

func TestAnIdleProducerIsLeftOutUntilItSendsToAnybody(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		ex := withWatermarks(r, 2, 2, sinks.Direct())
		to, source := allSinks(r, ex), r.Source(ex, 0)
		defer r.Source(ex, 1).Close()
		to[1].Idle()
		to[1].Idle()
		sendWatermark(r, to[0], 10)
		wantNext(r, source, "W 10")

		// Its rows go to the other partition. It is behind, and the watermark waits and does not go back.
		r.Check(r.Send(to[1].Channel(1), 0, 1, 1))
		wantNothing(r, source)
		sendWatermark(r, to[0], 40)
		sendWatermark(r, to[1], 5)
		wantNothing(r, source)
		sendWatermark(r, to[1], 20)
		wantNext(r, source, "W 20")

		// Whichever goes idle first, the watermark ends at the greatest.
		to[0].Idle()
		wantNothing(r, source)
		to[1].Idle()
		wantNext(r, source, "W 40", "idle")
		r.Check(r.Send(to[1].Channel(0), 7, 1, 1))
		wantNext(r, source, "W 40", "[7]")
	})
}

func TestIdlenessIsForwardedAndGathered(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		first, second, other := withWatermarks(r, 1, 1, sinks.Direct()), withWatermarks(r, 1, 1, sinks.Direct()), withWatermarks(r, 1, 1, sinks.Direct())
		quiet, busy := r.Sink(first, 0), r.Sink(other, 0)
		in, out := r.Source(first, 0), r.Sink(second, 0)
		go func() {
			for block, err := range in.All(r.Ctx) {
				if err != nil || out.Send(r.Ctx, block) != nil {
					return
				}
			}
		}()
		both := sources.Gather(r.Source(second, 0), r.Source(other, 0))
		sendWatermark(r, busy, 10)
		wantNothing(r, both)
		quiet.Idle()
		wantNext(r, both, "W 10")
		sendWatermark(r, quiet, 15)
		wantNothing(r, both)
		sendWatermark(r, busy, 20)
		wantNext(r, both, "W 15")
	})
}

// The latest watermark alone would never be reached by a reader that is always behind.
func TestWatermarksReachAReaderThatNeverCatchesUp(t *testing.T) {
	rig.InBubbles(t, rig.Small, func(r *rig.Rig) {
		ex := withWatermarks(r, 1, 1, sinks.Direct())
		sink, source := r.Sink(ex, 0), r.Source(ex, 0)
		go func() {
			for id := 0; r.Send(sink, id, 10, 1000) == nil; id += 10 {
				_ = sink.Send(r.Ctx, arrowblock.NewWatermark(rig.Schema, int64(id+10))) // the next Send repeats any error
				select {
				case <-sink.Done():
					return
				case <-time.After(time.Millisecond):
				}
			}
		}()
		seen := 0
		for rows := 0; rows < 3000; time.Sleep(10 * time.Millisecond) {
			block, err := source.Next(r.Ctx)
			r.Check(err)
			rows += block.Len()
			if watermark, ok := block.Watermark(); ok && watermark > int64(rows) {
				r.Fatalf("the watermark %d overtook rows, of which %d have come", watermark, rows)
			} else if ok {
				seen++
			}
			block.Release()
		}
		source.Close()
		r.Await("the producer's end", sink.Done())
		if seen < 5 {
			r.Errorf("only %d watermarks came", seen)
		}
	})
}
