package broker_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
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

// Every piece of Go in docs/engines.md is in this file, where a test runs it.

func TestTheJoinOfTheManual(t *testing.T) {
	rig.InBubbles(t, rig.Small, func(r *rig.Rig) {
		query, scanners, workers := "q", []string{r.From.Name()}, slices.Repeat([]string{r.To.Name()}, 3)

		build := broker.Exchange{Query: query, ID: "build", Producers: scanners, Consumers: workers, Route: sinks.Hash("text")}
		probe := broker.Exchange{Query: query, ID: "probe", Producers: scanners, Consumers: workers, Route: sinks.Hash("text")}

		// The probe side is many times the budget, and waits.
		probing, probed := r.Sink(probe, 0), r.Sources(probe)
		var scan errgroup.Group
		scan.Go(func() error { return r.Produce(probing, 0, 20, 130, 1000) })
		built := r.ReadAll(r.Sources(build), func() error { return r.Produce(r.Sink(build, 0), 0, 1, 26, 1000) })
		wantToMeet(r, built, r.ReadAll(probed, scan.Wait), 20*130)
	})
}

// wantToMeet wants each of so many rows beside the row of built that has its text, and no other.
func wantToMeet(r *rig.Rig, built, probed [][]int64, rows int) {
	r.Helper()
	r.WantSplit(probed, rows)
	for p, ids := range probed {
		if i := slices.IndexFunc(ids, func(id int64) bool { return !slices.Contains(built[p], id%26) }); i >= 0 {
			r.Errorf("row %d has no partner in partition %d", ids[i], p)
		}
	}
}

func TestTheSkewedJoinOfTheManual(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		route := sinks.Hash("text")
		trial := r.Sink(r.Exchange(1, 1, route), 0, sinks.WithHeavyKeys())
		defer trial.Close()
		for i := range 100 {
			r.Check(r.Send(trial, 26*i, 1+i%2*25, 1)) // the letter a is twice as frequent
		}
		build, probe := r.Exchange(1, 3, route), r.Exchange(1, 3, route)
		var spreadErr, replicateErr error

		var heavy []arrowblock.Block
		for _, key := range trial.HeavyKeys() { // of a sink with sinks.WithHeavyKeys()
			if key.Share > 0.05 {
				heavy = append(heavy, key.Key)
			}
		}
		probe.Route, spreadErr = probe.Route.Spread(heavy...)
		build.Route, replicateErr = build.Route.Replicate(heavy...)

		r.Check(errors.Join(spreadErr, replicateErr))
		built := r.ReadAll(r.Sources(build), func() error { return r.Produce(r.Sink(build, 0), 0, 1, 26, 1) })
		wantToMeet(r, built, r.ReadAll(r.Sources(probe), func() error { return r.Produce(r.Sink(probe, 0), 0, 1, 260, 1) }), 260)
		if rows := len(slices.Concat(built...)); rows != 26+2 {
			r.Errorf("the build side has become %d rows", rows)
		}
	})
}

func TestTheOrderByOfTheManual(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		ctx, ex, inputs := r.Ctx, r.Exchange(2, 3, sinks.Direct()), []arrowblock.Block{r.Block(0, 100, 1), r.Block(100, 160, 1)}
		samples := []arrowblock.Block{inputs[0].Slice(0, 26), inputs[1].Slice(0, 26)}
		var err error

		ex.SortBy = []arrowblock.SortKey{{Column: "text", Descending: true}, {Column: "id"}}
		ex.Route, err = sinks.BalancedRanges(ex.SortBy, len(ex.Consumers), samples...)

		r.Check(err)
		produce := func(sink sinks.Sink, blocks ...arrowblock.Block) error {
			sorted, err := arrowblock.Sort(ex.SortBy, blocks...)
			if err != nil {
				return err
			}
			defer sorted.Release()
			return errors.Join(sink.Send(ctx, sorted), sink.Finish(ctx))
		}
		readers := r.Sources(ex)
		for i, source := range readers {
			readers[i] = sources.Gather(source) // without the watermarks
		}
		got := r.ReadAll(readers, func() error { return produce(r.Sink(ex, 0), inputs[0]) }, func() error { return produce(r.Sink(ex, 1), inputs[1]) })
		for i, id := range slices.Concat(got...) {
			if want := int64(25 - i/10 + i%10*26); id != want || len(got[i%3]) < 70 {
				r.Fatalf("got %v", got)
			}
		}
		for _, block := range slices.Concat(inputs, samples) {
			block.Release()
		}
	})
}

func TestTheDynamicFilterOfTheManual(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		query, workers, scanners := "q", []string{r.To.Name()}, slices.Repeat([]string{r.From.Name()}, 2)

		filter := broker.Exchange{Query: query, ID: "filter", Producers: workers, Consumers: scanners, Route: sinks.Broadcast()}

		apply := func(source *sources.Source, keep func(arrowblock.Block)) (complete bool, err error) {
			for {
				block, err := source.TryNext()
				if errors.Is(err, weir.ErrEmpty) || errors.Is(err, io.EOF) {
					return errors.Is(err, io.EOF), nil
				} else if err != nil {
					return false, err
				}
				keep(block)
				block.Release()
			}
		}
		var keys []int64
		source, keep := testkit.Must(r.From.Source(filter, 0)), func(block arrowblock.Block) { keys = append(keys, testkit.Must(rig.IDs(block))...) }
		testkit.Must(r.From.Source(filter, 1)).Close() // a scan that has ended
		if testkit.Must(apply(source, keep)) {
			r.Error("the filter is complete before it was sent")
		}
		sink := testkit.Must(r.To.Sink(filter, 0, rig.Schema))
		r.Check(r.Send(sink, 0, 5, 1))
		sink.CloseSend()
		r.Eventually("the filter is complete", func() bool { return testkit.Must(apply(source, keep)) })
		r.WantRun(keys, 5)
	})
}

func TestTheLateProducersOfTheManual(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		ctx, node, query, workers, splits := r.Ctx, r.From, "q", []string{r.To.Name()}, []string{"a", "b", "c"}
		var scans errgroup.Group

		ex := broker.Exchange{Query: query, ID: "scans", Open: true, Consumers: workers, Route: sinks.Hash("id")}

		schedule := func(_ string, producer int) { scans.Go(func() error { return split(r, ex, producer) }) }
		got := r.ReadAll(r.Sources(ex), func() error {
			for producer, split := range splits {
				schedule(split, producer) // that task calls node.Sink(ex, producer, schema), on any node
			}
			return node.Seal(ctx, ex, len(splits))
		})
		r.Check(scans.Wait())
		r.WantRun(sorted(got), 30)
	})
}

const workerDied, cancelled = 1, 2

func TestTheCancellingOfTheManual(t *testing.T) {
	rig.InBubbles(t, broker.Config{}, func(r *rig.Rig) {
		query, nodes := "q", []*broker.Node{r.From, r.To}
		sink, lonely := r.Sink(r.Exchange(1, 1, sinks.Direct()), 0), r.Source(r.Exchange(1, 1, sinks.Direct()), 0)

		for _, node := range nodes { // each in its own process, at the scheduler's word
			node.Abort(query, &weir.CodeError{Code: cancelled, Detail: "by the user"})
		}

		_, read := r.Read(lonely)
		_, late := r.From.Sink(r.Exchange(1, 1, sinks.Direct()), 0, rig.Schema)
		for _, err := range []error{sink.Err(), read, late} {
			wantCode(r, err, weir.CodeError{Code: cancelled, Detail: "by the user"})
		}
	})
}

// A windowLog stands for the state of a task, and notes what it is asked to do.
type windowLog []string

func (w *windowLog) add(block arrowblock.Block) { *w = append(*w, fmt.Sprint("add ", block.Len())) }

func (w *windowLog) sendClosed(ctx context.Context, _ sinks.Sink, watermark int64) error {
	*w = append(*w, fmt.Sprint("close ", watermark))
	return ctx.Err()
}

func (w *windowLog) save(id []byte) error {
	if len(id) == 0 {
		return errors.New("a checkpoint has no number")
	}
	*w = append(*w, "save "+string(id))
	return nil
}

func streamingTask(ctx context.Context, source *sources.Source, sink sinks.Sink, windows *windowLog) error {
	for block, err := range source.All(ctx) {
		if err != nil {
			sink.Abort(err) // so that the next stage hears why
			return err
		}
		if block.Len() > 0 {
			windows.add(block)
			continue
		}
		if watermark, ok := block.Watermark(); ok {
			err = windows.sendClosed(ctx, sink, watermark)
		} else if id, ok := block.Marker(); ok {
			err = windows.save(id)
		}
		if err = errors.Join(err, sink.Send(ctx, block)); err != nil {
			return err
		}
	}
	return nil
}

func TestTheStreamingTaskAndItsRecoveryInTheManual(t *testing.T) {
	rig.WithFaults(t, 0, broker.Config{}, func(r *rig.Rig) {
		if r.From == r.To {
			return // there is no other node to evict
		}
		node, ctx, producer, schema, trace := r.Node("worker-2"), r.Ctx, 0, rig.Schema, "00-4bf9"
		ex := r.Exchange(1, 1, sinks.Direct())
		ex.Producers, ex.Markers, ex.Watermarks, ex.Attributes = []string{node.Name()}, true, true, true

		sink, err := node.Sink(ex, producer, schema, sinks.WithAttributes(map[string]string{"traceparent": trace}))

		r.Check(errors.Join(err, r.Send(sink, 0, 3, 1)))
		source, spans := r.Source(ex, 0), []string{}
		startSpan := func(producer int, parent string) { spans = append(spans, fmt.Sprint(producer, " ", parent)) }
		r.Next(source)

		if origin, ok := source.Origin(); ok {
			startSpan(origin.Channel.Producer, origin.Attributes["traceparent"])
		}

		r.Check(errors.Join(r.Send(sink, 3, 2, 1), sink.Send(ctx, arrowblock.NewWatermark(schema, 9)), sink.Mark(ctx, []byte("1"))))
		node = r.To
		time.AfterFunc(time.Second, func() {
			node.Evict("worker-2", &weir.CodeError{Code: workerDied, Detail: "worker-2"})
		})
		var windows windowLog
		err = streamingTask(ctx, source, sinks.Chain(func(context.Context, arrowblock.Block) error { return nil }), &windows)
		restoreWithout := func(worker string) { windows = append(windows, "restore without "+worker) }

		if cause, ok := errors.AsType[*weir.CodeError](err); ok && cause.Code == workerDied {
			restoreWithout(cause.Detail)
		}

		if got := fmt.Sprint(spans, windows); got != "[0 00-4bf9] [add 2 close 9 save 1 restore without worker-2]" {
			r.Errorf("got %s", got)
		}
	})
}
