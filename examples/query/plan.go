package main

import (
	"crypto/rand"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// The nodes.
const root = "root"

var workers = []string{"a", "b", "c"}

// A plan is the exchanges between the tasks. Each worker runs two scans and a join.
//
//	scan history ── History ──> aggregate ──┐
//	scan live ───── Live ───────────────────┴─> join ── Answer ──> limit
type plan struct{ History, Live, Answer broker.Exchange }

func newPlan() plan {
	query := rand.Text() // each run needs its own
	// Two hash routes of one width agree on every key, so the join is local to each worker.
	byDevice := sinks.Hash("device")
	return plan{
		History: broker.Exchange{Query: query, ID: "history", Producers: workers, Consumers: workers, Route: byDevice},
		// A source merges a sorted exchange, so the order survives both hops with no sort.
		Live:   broker.Exchange{Query: query, ID: "live", Producers: workers, Consumers: workers, Route: byDevice, Order: arrowblock.Ascending},
		Answer: broker.Exchange{Query: query, ID: "answer", Producers: workers, Consumers: []string{root}, Order: arrowblock.Ascending},
	}
}
