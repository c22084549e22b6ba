package main

import (
	"crypto/rand"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// Each worker is a node, and runs one reader of events.
var workers = []string{"a", "b", "c"}

// A plan is one attempt at the job. It lasts until a worker dies.
type plan struct {
	Events, Sums broker.Exchange
	From         checkpoint
}

func newPlan(consumers int, from checkpoint) plan {
	var summers []string
	for i := range consumers {
		summers = append(summers, workers[i%len(workers)])
	}
	query := rand.Text() // so that no row of an earlier attempt can reach this one
	return plan{
		Events: broker.Exchange{Query: query, ID: "events", Producers: workers, Consumers: summers, Route: sinks.Hash("device"), Markers: true, Watermarks: true},
		Sums:   broker.Exchange{Query: query, ID: "sums", Producers: summers, Consumers: workers[:2], Route: sinks.Hash("time"), Markers: true, Watermarks: true},
		From:   from,
	}
}

func (p plan) attempt() string { return p.Events.Query }

func (p plan) tasks() int {
	return len(p.Events.Producers) + len(p.Events.Consumers) + len(p.Sums.Consumers)
}

// An order goes from the coordinator to a worker. One field is set.
type order struct {
	Run        *plan
	Checkpoint int
	Evict      string
}

// A report goes from a task to the coordinator: its part of the checkpoint under way, or why it failed.
type report struct {
	Attempt string
	State   state
	Failure string
}

// codeWorkerDied is the code of the cause with which a worker is evicted. Its detail is the worker's name.
const codeWorkerDied = 1
