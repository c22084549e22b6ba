package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"sync"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
)

// A worker keeps its node from one attempt to the next.
type worker struct {
	node *broker.Node
	// checkpoints leads to the latest attempt's reader. Only one is ever under way, so it is never full.
	checkpoints chan int

	mu      sync.Mutex
	reports *json.Encoder
}

// work follows the orders on stdin until that ends, and reports on stdout.
func work(ctx context.Context, url, name string) (err error) {
	node, err := broker.Open(ctx, broker.Config{Name: name, URL: url})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()

	w := &worker{node: node, reports: json.NewEncoder(os.Stdout)}
	for orders := json.NewDecoder(os.Stdin); ; {
		var o order
		switch err := orders.Decode(&o); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case o.Run != nil:
			w.run(ctx, *o.Run)
		case o.Evict != "":
			node.Evict(o.Evict, &weir.CodeError{Code: codeWorkerDied, Detail: o.Evict})
		default:
			w.checkpoints <- o.Checkpoint
		}
	}
}

// run starts the tasks that a plan places here.
func (w *worker) run(ctx context.Context, p plan) {
	checkpoints := make(chan int, 1)
	w.checkpoints = checkpoints
	w.start(ctx, p, "reader", p.Events.Producers, func(t task, ctx context.Context) error { return t.read(ctx, checkpoints) })
	w.start(ctx, p, "summer", p.Events.Consumers, task.sum)
	w.start(ctx, p, "totaller", p.Sums.Consumers, task.total)
}

func (w *worker) start(ctx context.Context, p plan, kind string, nodes []string, run func(task, context.Context) error) {
	save := func(s state) { w.report(report{Attempt: p.attempt(), State: s}) }
	for i, node := range nodes {
		if node != w.node.Name() {
			continue
		}
		go func() {
			err := run(task{p, w.node, i, save}, ctx)
			// The code is found whether this task met the dead worker, or heard of it from a task on any node.
			if cause, ok := errors.AsType[*weir.CodeError](err); ok && cause.Code == codeWorkerDied {
				log.Printf("%s %d has stopped, as worker %s died", kind, i, cause.Detail)
			} else if err != nil {
				w.report(report{Attempt: p.attempt(), Failure: err.Error()})
			}
		}()
	}
}

func (w *worker) report(r report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.reports.Encode(r) // if the coordinator has gone, stdin ends too
}
