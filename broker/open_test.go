package broker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func openExchange(r *rig.Rig, partitions int) broker.Exchange {
	ex := r.Exchange(0, partitions, sinks.Hash("id"))
	ex.Open = true
	return ex
}

// split runs a producer of ten rows, on the rig's nodes in turn.
func split(r *rig.Rig, ex broker.Exchange, producer int) error {
	sink, err := []*broker.Node{r.From, r.To}[producer%2].Sink(ex, producer, rig.Schema)
	if err != nil {
		return err
	}
	return r.Produce(sink, 10*producer, 1, 10, 5)
}

func sorted(partitions [][]int64) []int64 {
	return slices.Sorted(slices.Values(slices.Concat(partitions...)))
}

func TestProducersJoinAnOpenExchangeBeforeAndAfterItsSourcesAndItsSeal(t *testing.T) {
	for _, memory := range []int64{1, 1 << 20} {
		rig.Everywhere(t, broker.Config{SendMemory: memory, ReceiveMemory: memory}, func(r *rig.Rig) {
			ex := openExchange(r, 2)
			early := r.Sink(ex, 3)
			r.Check(r.Send(early, 30, 10, 5))
			early.CloseSend()
			readers := r.Sources(ex)
			got := r.ReadAll(readers, func() error {
				return errors.Join(split(r, ex, 0), split(r, ex, 1), r.From.Seal(r.Ctx, ex, 6), split(r, ex, 5), split(r, ex, 2), split(r, ex, 4))
			})
			r.WantRun(sorted(got), 60)
			r.Check(early.Finish(r.Ctx))
			var ended int
			var rows int64
			for _, c := range readers[0].Stats().Channels {
				ended, rows = ended+c.Ended, rows+c.Rows
			}
			if ended != 6 || rows != int64(len(got[0])) {
				r.Errorf("the stats are %+v", readers[0].Stats())
			}
			r.WantIdle()
		})
	}
}

func TestAnOpenExchangeEndsOnlyAtItsSeal(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		ex := openExchange(r, 1)
		source := r.Source(ex, 0)
		ctx, cancel := context.WithTimeout(r.Ctx, 10*time.Minute)
		defer cancel()
		_, err := source.Next(ctx)
		r.WantErr(err, context.DeadlineExceeded, "not sealed")
		r.Check(r.From.Seal(r.Ctx, ex, 0))
		r.WantEnd(source)
	})
}

func TestASealThatIsWrongIsAnError(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		fails := func(want error, text string, do func(ex broker.Exchange)) {
			r.Helper()
			ex := openExchange(r, 1)
			source := r.Source(ex, 0)
			do(ex)
			_, err := r.Read(source)
			r.WantErr(err, want, text)
		}
		fails(weir.ErrOpenTimeout, "producer 1 did not join", func(ex broker.Exchange) {
			r.Sink(ex, 0).CloseSend()
			r.Check(r.From.Seal(r.Ctx, ex, 2))
		})
		fails(weir.ErrMismatch, "producer 2", func(ex broker.Exchange) {
			r.Check(r.From.Seal(r.Ctx, ex, 2))
			r.WantErr(split(r, ex, 2), weir.ErrMismatch)
		})
		fails(weir.ErrMismatch, "producer 2", func(ex broker.Exchange) {
			r.Sink(ex, 2)
			time.Sleep(10 * time.Second)
			r.WantErr(r.From.Seal(r.Ctx, ex, 2), weir.ErrMismatch)
		})
		fails(weir.ErrMismatch, "again with 3", func(ex broker.Exchange) {
			r.Check(r.From.Seal(r.Ctx, ex, 2))
			r.WantErr(r.From.Seal(r.Ctx, ex, 3), weir.ErrMismatch)
		})
		fails(weir.ErrMismatch, "same Exchange", func(ex broker.Exchange) {
			ex.Route = sinks.RoundRobin()
			r.WantErr(split(r, ex, 0), weir.ErrMismatch)
		})
		fails(weir.ErrAborted, "boom", func(ex broker.Exchange) { r.Sink(ex, 7).Abort(rig.ErrBoom) })
	})
}

func TestLateProducersHearHowTheReaderEnded(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		closed, aborted := openExchange(r, 1), openExchange(r, 1)
		r.Source(closed, 0).Close()
		r.Source(aborted, 0).Abort(rig.ErrBoom)
		for producer := range 10 { // for much longer than the node remembers an ending
			time.Sleep(time.Minute)
			r.Check(split(r, closed, producer))
			r.WantErr(split(r, aborted, producer), weir.ErrAborted, "boom")
		}
		r.Check(r.From.Seal(r.Ctx, closed, 10))
	})
}

func TestOneNumberCannotBeUsedByTwoProducers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.OnWire(t, broker.Config{}, new(testkit.Wire))
		ex := openExchange(r, 1)
		source := r.Source(ex, 0)
		got := r.ReadAll([]*sources.Source{source}, func() error {
			err := split(r, ex, 0)
			for _, node := range []*broker.Node{r.To, r.Node("third")} {
				if again := r.Produce(testkit.Must(node.Sink(ex, 0, rig.Schema)), 0, 1, 1, 1); !errors.Is(again, weir.ErrDuplicate) {
					err = errors.Join(err, fmt.Errorf("on node %q it gives %w", node.Name(), again))
				}
			}
			return errors.Join(err, r.From.Seal(r.Ctx, ex, 1))
		})
		r.WantRun(got[0], 10)
	})
}

func TestWhatAnOpenExchangeCannotDoIsRefused(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		ex, marked := openExchange(r, 1), openExchange(r, 1)
		marked.Markers = true
		_, apart := r.To.Sources(ex, 0)
		_, negative := r.From.Sink(ex, -1, rig.Schema)
		for want, err := range map[string]error{
			"read it with Source": apart, "no producer -1": negative, "no Producers, order": marked.Validate(),
			"only an open": r.From.Seal(r.Ctx, r.Exchange(1, 1, sinks.Direct()), 1), "the limit is": r.From.Seal(r.Ctx, ex, 1<<21),
		} {
			if !strings.Contains(fmt.Sprint(err), want) {
				r.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

// runSplits runs so many short producers, eight at a time, and calls before while the exchange is still open.
func runSplits(r *rig.Rig, producers int, before func()) {
	r.Helper()
	ex := openExchange(r, 4)
	var group errgroup.Group
	for _, source := range r.Sources(ex) {
		group.Go(func() error {
			for _, err := range source.All(r.Ctx) {
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	var running errgroup.Group
	running.SetLimit(8)
	for producer := range producers {
		running.Go(func() error { return split(r, ex, producer) })
	}
	r.Check(running.Wait())
	before()
	r.Check(errors.Join(r.From.Seal(r.Ctx, ex, producers), group.Wait()))
}

func TestManyShortProducersLeaveNoMemoryInARunningExchange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, producers := rig.OnWire(t, broker.Config{}, new(testkit.Wire)), rig.Light(10_000, 1500)
		runSplits(r, 100, func() {})
		start := rig.LiveHeap()
		runSplits(r, producers, func() {
			time.Sleep(time.Second)
			soon := rig.LiveHeap() - start // a node remembers for some minutes which sinks it has had
			time.Sleep(5 * time.Minute)
			if later := rig.LiveHeap() - start; soon > 250*producers || later > 100<<10 {
				t.Errorf("%d producers leave %d bytes, and later %d", producers, soon, later)
			}
		})
	})
}

func TestEndedChannelsLeaveNoTombstoneEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, queries := rig.OnWire(t, broker.Config{}, new(testkit.Wire)), rig.Light(10, 4)
		query := func() {
			ex := r.Exchange(16, 64, sinks.RoundRobin())
			var producers []func() error
			for producer := range ex.Producers {
				sink := r.Sink(ex, producer)
				producers = append(producers, func() error { return r.Produce(sink, 0, 1, 1, 1) })
			}
			r.ReadAll(r.Sources(ex), producers...)
			time.Sleep(time.Second)
		}
		query()
		start := rig.LiveHeap()
		for range queries {
			query()
		}
		if each := (rig.LiveHeap() - start) / (queries * 16 * 64); each > 50 {
			t.Errorf("each channel leaves %d bytes", each)
		}
	})
}

func TestASinkThatItsSourceDoesNotExpectIsRefusedPromptly(t *testing.T) {
	rig.WithFaults(t, 0, broker.Config{}, func(r *rig.Rig) {
		for _, sourceFirst := range []bool{true, false} {
			one, start := r.Exchange(1, 1, sinks.Direct()), time.Now()
			two := one
			two.Producers = slices.Repeat(one.Producers, 2)
			if sourceFirst {
				r.Source(one, 0)
			}
			sink := r.Sink(two, 1)
			if !sourceFirst {
				time.Sleep(100 * time.Millisecond)
				r.Source(one, 0)
			}
			r.WantErr(sink.Finish(r.Ctx), weir.ErrMismatch)
			if took := time.Since(start); took > time.Second {
				r.Errorf("it took %s", took)
			}
		}
	})
}

func TestAPartitionThatWasClosedStillAnswersProducersThatAreMuchLater(t *testing.T) {
	rig.WithFaults(t, 0, broker.Config{}, func(r *rig.Rig) {
		ex := openExchange(r, 2)
		r.Source(ex, 0).Close()
		r.ReadAll([]*sources.Source{r.Source(ex, 1)}, func() error {
			first := split(r, ex, 0)
			time.Sleep(5 * time.Minute)
			return errors.Join(first, split(r, ex, 1), r.From.Seal(r.Ctx, ex, 2))
		})
	})
}

func TestLateProducersDoNotTakeAnUnreadSourcePastItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.OnWire(t, broker.Config{ReceiveMemory: 4 << 20}, &testkit.Wire{Frame: 1 << 20})
		ex := openExchange(r, 1)
		source := r.Source(ex, 0)
		const producers, rows = 60, 500
		for p := range producers {
			sink := r.Sink(ex, p)
			r.Check(r.Send(sink, p*rows, rows, 100))
			sink.CloseSend()
			time.Sleep(100 * time.Millisecond)
		}
		if memory := source.Stats().Memory; memory.Used > memory.Limit || memory.Used < memory.Limit/2 {
			t.Errorf("the source has %+v", memory)
		}
		r.WantRun(sorted(r.ReadAll([]*sources.Source{source}, func() error { return r.From.Seal(r.Ctx, ex, producers) })), producers*rows)
		r.WantIdle()
	})
}
