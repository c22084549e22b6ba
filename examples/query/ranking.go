package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

var ranking = []arrowblock.SortKey{{Column: "site", Descending: true}, {Column: "value", Descending: true}, {Column: "time"}}

// A rankingPlan is the exchanges of the second query. Scans of alarms are not in it: the root hands
// them out one by one, and each is a producer of its own.
//
//	scan devices ── Devices ──┐
//	scan a split ── Alarms ───┴─> join, sort ── Answer ──> limit
type rankingPlan struct{ Devices, Alarms, Answer broker.Exchange }

func planRanking(ctx context.Context, node *broker.Node) (p rankingPlan, err error) {
	query, byDevice := rand.Text(), sinks.Hash("device")
	p = rankingPlan{
		Devices: broker.Exchange{Query: query, ID: "devices", Producers: workers, Consumers: workers},
		Alarms:  broker.Exchange{Query: query, ID: "alarms", Open: true, Consumers: workers},
		Answer:  broker.Exchange{Query: query, ID: "answer", Producers: workers, Consumers: []string{root}, SortBy: ranking},
	}
	heavy, err := heavyDevices(ctx, node, broker.Exchange{Query: query, ID: "trial", Producers: []string{root}, Consumers: []string{root}, Route: byDevice})
	if err != nil {
		return p, err
	}
	// The alarms of a heavy device go to all workers in turn, and so each needs that device's row.
	if p.Alarms.Route, err = byDevice.Spread(heavy...); err != nil {
		return p, err
	}
	p.Devices.Route, err = byDevice.Replicate(heavy...)
	return p, err
}

// heavyDevices tries one split on a sink that nobody reads, and asks that for its heavy keys.
func heavyDevices(ctx context.Context, node *broker.Node, trial broker.Exchange) (keys []arrowblock.Block, err error) {
	sink, err := node.Sink(trial, 0, readingSchema, sinks.WithHeavyKeys())
	if err != nil {
		return nil, err
	}
	defer sink.Close()
	err = sendSplit(ctx, sink, 0)
	for _, heavy := range sink.HeavyKeys() {
		keys = append(keys, heavy.Key)
	}
	return keys, err
}

func rankingRoot(ctx context.Context, node *broker.Node, orders []io.Writer, limit int) error {
	p, err := planRanking(ctx, node)
	if err != nil {
		return err
	}
	answer, err := node.Source(p.Answer, 0)
	if err != nil {
		return err
	}
	defer answer.Close()
	if err := tellAll(orders, p); err != nil {
		return err
	}
	// The joins are running by now. An engine would give each split to the worker that is least busy.
	for split := range splits {
		if err := json.NewEncoder(orders[split%len(orders)]).Encode(split); err != nil {
			return err
		}
	}
	if err := tellAll(orders, noMoreSplits); err != nil {
		return err
	}
	if err := node.Seal(ctx, p.Alarms, splits); err != nil {
		return err
	}
	fmt.Println("site,value,time")
	return printFirst(ctx, answer, limit, func(block arrowblock.Block, row int) string {
		return fmt.Sprintf("%s,%s,%d", block.Column(1).ValueStr(row), block.Column(2).ValueStr(row), block.Times()[row])
	})
}

const noMoreSplits = -1

func (w worker) ranking(ctx context.Context, orders io.Reader) error {
	var p rankingPlan
	decoder := json.NewDecoder(orders)
	if err := decoder.Decode(&p); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.scanDevices(ctx, p.Devices) })
	group.Go(func() error { return w.joinAndSort(ctx, p) })
	for {
		var split int
		if err := decoder.Decode(&split); err != nil {
			return err
		} else if split == noMoreSplits {
			return group.Wait()
		}
		group.Go(func() error {
			return w.produce(ctx, p.Alarms, split, readingSchema, func(sink sinks.Sink) error { return sendSplit(ctx, sink, split) })
		})
	}
}

// produce runs one producer to its end.
func (w worker) produce(ctx context.Context, ex broker.Exchange, producer int, schema *arrow.Schema, fill func(sinks.Sink) error) error {
	sink, err := w.node.Sink(ex, producer, schema)
	if err != nil {
		return err
	}
	if err := fill(sink); err != nil {
		sink.Abort(err) // so that its readers hear why
		return err
	}
	return sink.Finish(ctx)
}

// build returns the block whose rows add appends.
func build(schema *arrow.Schema, add func(*arrowblock.Builder) error) (arrowblock.Block, error) {
	rows, err := arrowblock.NewBuilder(schema, arrowblock.BuilderConfig{})
	if err != nil {
		return arrowblock.Block{}, err
	}
	defer rows.Release()
	err = add(rows)
	return rows.Build(), err
}

func sendSplit(ctx context.Context, sink sinks.Sink, split int) error {
	block, err := build(readingSchema, func(rows *arrowblock.Builder) (err error) {
		for time := int64(split) * splitRows; time < int64(split+1)*splitRows && err == nil; time++ {
			r := alarmAt(time)
			err = rows.Append(r.time, r.device, r.value)
		}
		return err
	})
	if err != nil {
		return err
	}
	return send(ctx, sink, block)
}

func (w worker) scanDevices(ctx context.Context, out broker.Exchange) error {
	block, err := build(deviceSchema, func(rows *arrowblock.Builder) (err error) {
		for n := w.index; n < devices && err == nil; n += len(workers) {
			device, site := deviceAt(n)
			err = rows.Append(0, device, site)
		}
		return err
	})
	if err != nil {
		return err
	}
	return w.produce(ctx, out, w.index, deviceSchema, func(sink sinks.Sink) error { return send(ctx, sink, block) })
}

// joinAndSort sends its part of the answer in order, and the root's source merges the three.
func (w worker) joinAndSort(ctx context.Context, p rankingPlan) error {
	devices, err := w.node.Source(p.Devices, w.index)
	if err != nil {
		return err
	}
	defer devices.Close()
	alarms, err := w.node.Source(p.Alarms, w.index)
	if err != nil {
		return err
	}
	defer alarms.Close()

	return w.produce(ctx, p.Answer, w.index, rankingSchema, func(answer sinks.Sink) error {
		sites := map[string]string{}
		for block, err := range devices.All(ctx) {
			if err != nil {
				return err
			}
			for row := range block.Len() {
				sites[strings.Clone(block.Column(1).ValueStr(row))] = strings.Clone(block.Column(2).ValueStr(row))
			}
		}
		joined, err := build(rankingSchema, func(joined *arrowblock.Builder) error {
			for block, err := range alarms.All(ctx) {
				for row := 0; row < block.Len() && err == nil; row++ {
					r := readingsOf(block)(row)
					if site, ok := sites[r.device]; ok {
						err = joined.Append(r.time, site, r.value)
					}
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		defer joined.Release()
		log.Printf("%s joined %d rows", w.node.Name(), joined.Len())
		sorted, err := arrowblock.Sort(ranking, joined)
		if err != nil {
			return err
		}
		return send(ctx, answer, sorted)
	})
}
