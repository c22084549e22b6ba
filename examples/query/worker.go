package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// A worker is the same producer and the same partition in every exchange.
type worker struct {
	node  *broker.Node
	index int
}

func work(ctx context.Context, url string, index int) (err error) {
	var p plan
	if err := json.NewDecoder(os.Stdin).Decode(&p); err != nil {
		return err
	}
	node, err := broker.Open(ctx, broker.Config{Name: workers[index], URL: url})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()

	w := worker{node, index}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.scan(ctx, history, p.History) })
	group.Go(func() error { return w.scan(ctx, live, p.Live) })
	group.Go(func() error {
		means, err := w.aggregate(ctx, p.History)
		if err != nil {
			return err
		}
		return w.join(ctx, means, p.Live, p.Answer)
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
func (w worker) join(ctx context.Context, means map[string]float64, in, out broker.Exchange) error {
	joined, err := arrowblock.NewBuilder(answerSchema, arrowblock.BuilderConfig{})
	if err != nil {
		return err
	}
	defer joined.Release()
	source, err := w.node.Source(in, w.index)
	if err != nil {
		return err
	}
	defer source.Close()
	sink, err := w.node.Sink(out, w.index, answerSchema)
	if err != nil {
		return err
	}
	defer sink.Close()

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

func send(ctx context.Context, sink sinks.Sink, block arrowblock.Block) error {
	defer block.Release()
	return sink.Send(ctx, block)
}
