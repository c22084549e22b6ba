package sinks_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

func TestFlushAndAnExchangesIntervalSpeedALoneRow(t *testing.T) {
	rig.WithFaults(t, 0, broker.Config{}, func(r *rig.Rig) {
		for _, c := range []struct {
			interval, want time.Duration
			flush          bool
		}{{0, 50 * time.Millisecond, false}, {time.Millisecond, time.Millisecond, false}, {time.Hour, 0, true}} {
			ex := r.Exchange(1, 1, sinks.Hash("id"))
			ex.FlushInterval = c.interval
			sink, source, start := r.Sink(ex, 0), r.Source(ex, 0), time.Now()
			r.Check(r.Send(sink, 0, 1, 1))
			if c.flush {
				sink.Flush()
			}
			r.WantRun(r.Next(source), 1)
			if took := time.Since(start); took != c.want {
				r.Errorf("%+v took %s", c, took)
			}
			sink.Close()
			sink.Flush() // which does nothing by now
		}
	})
}

func TestAMarkerGoesOnEveryChannelOfEveryRoute(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		first := func(_ arrowblock.Block, _ []int32) error { return nil }
		for _, route := range []sinks.Route{sinks.Direct(), sinks.RoundRobin(), sinks.Hash("id"), sinks.Range("id", 1, 2), sinks.Broadcast(), sinks.Custom()} {
			ex := r.Exchange(1, 3, route)
			ex.Markers = true
			var options []sinks.Option
			if route.Kind == sinks.KindCustom {
				options = append(options, sinks.WithRouter(first))
			}
			sink, readers := r.Sink(ex, 0, options...), r.Sources(ex)
			readers[2].Close()
			r.Eventually("the sink hears of the close", func() bool { return sink.Channel(2).State().Terminal() })
			payload := strings.Repeat("x", sinks.MaxMarkerSize)
			r.Check(errors.Join(sink.Mark(r.Ctx, []byte(payload)), sink.Channel(2).Send(r.Ctx, arrowblock.NewMarker(rig.Schema, []byte(payload)))))
			sink.CloseSend()
			for _, source := range readers[:2] {
				for range 2 { // equal markers are not merged
					if got, ok := testkit.Must(source.Next(r.Ctx)).Marker(); !ok || string(got) != payload {
						r.Errorf("the route %q gave %q, %t", route.Kind, got, ok)
					}
				}
				r.WantEnd(source)
			}
			r.Check(sink.Finish(r.Ctx))
		}
		r.WantIdle()
	})
}

func TestMarkersAndIdlenessFillASinkThatNobodyReads(t *testing.T) {
	rig.InBubbles(t, rig.Small, func(r *rig.Rig) {
		watermark := arrowblock.NewWatermark(rig.Schema, 0)
		for name, step := range map[string]func(*sinks.Shuffle) error{
			"markers":  func(s *sinks.Shuffle) error { return s.Channel(1).TrySend(arrowblock.NewMarker(rig.Schema, nil)) },
			"idleness": func(s *sinks.Shuffle) error { s.Idle(); return s.Channel(1).TrySend(watermark) },
		} {
			ex := r.Exchange(1, 2, sinks.Direct())
			ex.Markers, ex.Watermarks = true, true
			sink := r.Sink(ex, 0)
			sink.Channel(1).CloseSend()
			var err error
			for i := 0; i < 10_000 && err == nil; i++ {
				err = step(sink)
			}
			if memory := sink.Stats().Memory; !errors.Is(err, weir.ErrFull) || memory.Peak > memory.Limit+1000 {
				r.Errorf("%s: %v, at %+v", name, err, memory)
			}
			sink.Close()
		}
	})
}

func TestWhatAnExchangeDoesNotCarryIsRefused(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		wantText := func(err error, text string) {
			r.Helper()
			if !strings.Contains(fmt.Sprint(err), text) {
				r.Errorf("got %v, want %q", err, text)
			}
		}
		with := func(change func(*broker.Exchange), attributes map[string]string) (*sinks.Shuffle, error) {
			ex := r.Exchange(1, 1, sinks.Direct())
			change(&ex)
			return r.From.Sink(ex, 0, rig.Timed, sinks.WithAttributes(attributes))
		}
		plain, source := r.Pipe()
		wantText(plain.Mark(r.Ctx, nil), "Exchange.Markers")
		wantText(plain.Send(r.Ctx, arrowblock.NewMarker(rig.Schema, nil)), "Exchange.Markers")
		plain.Idle()
		r.Check(errors.Join(plain.Send(r.Ctx, arrowblock.NewWatermark(rig.Schema, 1)), r.Send(plain, 0, 1, 1)))
		r.WantRun(r.Next(source), 1)

		marked := testkit.Must(with(func(ex *broker.Exchange) { ex.Markers = true }, nil))
		r.WantErr(marked.Mark(r.Ctx, make([]byte, sinks.MaxMarkerSize+1)), weir.ErrTooLarge)

		allow := func(ex *broker.Exchange) { ex.Attributes = true }
		for _, c := range []struct {
			change     func(*broker.Exchange)
			attributes map[string]string
			text       string
		}{
			{func(ex *broker.Exchange) { ex.Markers, ex.Stored = true, true }, nil, "for a live one"},
			{func(ex *broker.Exchange) { ex.Markers, ex.Order = true, arrowblock.Ascending }, nil, "cannot have Markers"},
			{func(ex *broker.Exchange) { ex.Watermarks, ex.Order = true, arrowblock.Ascending }, nil, "has watermarks already"},
			{func(ex *broker.Exchange) { ex.FlushInterval = -1 }, nil, "negative"},
			{func(*broker.Exchange) {}, map[string]string{"k": "v"}, "Exchange.Attributes"},
			{allow, map[string]string{"k": "\xff"}, "UTF-8"},
			{allow, map[string]string{"k": strings.Repeat("v", 2048)}, "over the limit"},
		} {
			_, err := with(c.change, c.attributes)
			wantText(err, c.text)
		}
	})
}

func TestAChainHandsOnMarkersAndIdleness(t *testing.T) {
	var got []string
	chain := sinks.Chain(func(_ context.Context, block arrowblock.Block) error {
		payload, isMarker := block.Marker()
		got = append(got, fmt.Sprint(string(payload), " ", isMarker, " ", block.Idle()))
		return nil
	})
	testkit.Check(t, chain.Mark(t.Context(), []byte("7")))
	chain.Idle()
	chain.Flush()
	if fmt.Sprintf("%q", got) != `["7 true false" " false true"]` {
		t.Errorf("got %q", got)
	}
}
