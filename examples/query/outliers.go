package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/apache/arrow/go/v15/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// An outliersPlan is the exchanges between the tasks. Each worker runs two scans and a join.
//
//	scan history ── History ──> aggregate ──┐
//	scan live ───── Live ───────────────────┴─> join ── Answer ──> limit
type outliersPlan struct{ History, Live, Answer broker.Exchange }

func planOutliers() outliersPlan {
	query := rand.Text() // each run needs its own
	// Two hash routes of one width agree on every key, so the join is local to each worker.
	byDevice := sinks.Hash("device")
	return outliersPlan{
		History: broker.Exchange{Query: query, ID: "history", Producers: workers, Consumers: workers, Route: byDevice},
		// A source merges a sorted exchange, so the order survives both hops with no sort.
		Live:   broker.Exchange{Query: query, ID: "live", Producers: workers, Consumers: workers, Route: byDevice, Order: arrowblock.Ascending},
		Answer: broker.Exchange{Query: query, ID: "answer", Producers: workers, Consumers: []string{root}, Order: arrowblock.Ascending},
	}
}

func outliersRoot(ctx context.Context, node *broker.Node, orders []io.Writer, limit int) error {
	p := planOutliers()
	if err := tellAll(orders, p); err != nil {
		return err
	}
	answer, err := node.Source(p.Answer, 0)
	if err != nil {
		return err
	}
	fmt.Println("time,device,value,mean")
	return printFirst(ctx, answer, limit, func(block arrowblock.Block, row int) string {
		r := readingsOf(block)(row)
		return fmt.Sprintf("%d,%s,%d,%v", r.time, r.device, r.value, block.Column(3).(*array.Float64).Value(row))
	})
}

func (w worker) outliers(ctx context.Context, orders io.Reader) error {
	var p outliersPlan
	if err := json.NewDecoder(orders).Decode(&p); err != nil {
		return err
	}
	// The join's ends are created now, though it must wait for the aggregate. An end may wait for
	// rows or for its reader for ever, but for its other end to exist only until OpenTimeout.
	probe, err := w.node.Source(p.Live, w.index)
	if err != nil {
		return err
	}
	defer probe.Close()
	answer, err := w.node.Sink(p.Answer, w.index, answerSchema)
	if err != nil {
		return err
	}
	defer answer.Close()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.scan(ctx, history, p.History) })
	group.Go(func() error { return w.scan(ctx, live, p.Live) })
	group.Go(func() error {
		means, err := w.aggregate(ctx, p.History)
		if err != nil {
			return err
		}
		defer probe.Close() // which stops the scans of live
		return join(ctx, means, probe, answer)
	})
	return group.Wait()
}

// scan sends this worker's share of a table, for as long as anybody wants it.
func (w worker) scan(ctx context.Context, t table, out broker.Exchange) error {
	rows, err := arrowblock.NewBuilder(readingSchema, arrowblock.BuilderConfig{})
	if err != nil {
		return err
	}
	defer rows.Release()
	sink, err := w.node.Sink(out, w.index, readingSchema)
	if err != nil {
		return err
	}
	defer sink.Close()

	scanned := 0
	for time := t.from + int64(w.index); time < t.to && sink.State() == weir.Running; {
		for ; time < t.to && !rows.Full(); time += int64(len(workers)) {
			r := readingAt(time)
			if err := rows.Append(r.time, r.device, r.value); err != nil {
				return err
			}
		}
		scanned += rows.Len()
		if err := send(ctx, sink, rows.Build()); err != nil {
			return err
		}
	}
	log.Printf("%s scanned %d rows of %s", w.node.Name(), scanned, t.name)
	return sink.Finish(ctx)
}

// aggregate returns the mean of each device in this worker's partition.
func (w worker) aggregate(ctx context.Context, in broker.Exchange) (map[string]float64, error) {
	source, err := w.node.Source(in, w.index)
	if err != nil {
		return nil, err
	}
	defer source.Close()

	sums, counts := map[string]float64{}, map[string]float64{}
	for block, err := range source.All(ctx) {
		if err != nil {
			return nil, err
		}
		rows := readingsOf(block)
		for i := range block.Len() {
			r := rows(i)
			device := strings.Clone(r.device) // it outlives the block
			sums[device] += float64(r.value)
			counts[device]++
		}
	}
	for device := range sums {
		sums[device] /= counts[device]
	}
	return sums, nil
}

// join passes on the readings that are far above their device's mean.
func join(ctx context.Context, means map[string]float64, source *sources.Source, sink sinks.Sink) error {
	joined, err := arrowblock.NewBuilder(answerSchema, arrowblock.BuilderConfig{})
	if err != nil {
		return err
	}
	defer joined.Release()

	for block, err := range source.All(ctx) {
		if err != nil {
			sink.Abort(err) // so that the root hears why
			return err
		}
		rows := readingsOf(block)
		for i := range block.Len() {
			r := rows(i)
			if mean, ok := means[r.device]; ok && float64(r.value) > 1.9*mean {
				if err := joined.Append(r.time, r.device, r.value, mean); err != nil {
					return err
				}
			}
		}
		if joined.Len() > 0 {
			err = send(ctx, sink, joined.Build())
		} else if time, ok := block.EndTime(); ok {
			// The root's merge would otherwise wait for this worker's next row.
			err = send(ctx, sink, arrowblock.NewWatermark(answerSchema, time))
		}
		if err != nil {
			return err
		} else if sink.State() != weir.Running {
			break
		}
	}
	return sink.Finish(ctx)
}
