package monitor

import (
	"context"
	"time"

	"github.com/weir/weir/broker"
)

// A Watcher reports on all the nodes that one node can survey. It remembers what it has seen,
// so its diagnosis is steady, and it knows of what has died or ended. It starts from what
// other watchers remember, such as a gateway's.
//
// It is safe for concurrent use, and callers that overlap share a report, so none may change what
// its slices hold.
type Watcher struct {
	node     *broker.Node
	interval time.Duration

	turn   chan struct{} // full while a caller has the rest
	memory memory
	// asked and answered are when the last census began and ended.
	asked, answered time.Time
	report          Report
}

// NewWatcher returns a Watcher that makes a report each interval, which is also the least that one
// covers. It asks nothing until Next is called.
func NewWatcher(node *broker.Node, interval time.Duration) *Watcher {
	return &Watcher{node: node, interval: interval, turn: make(chan struct{}, 1), memory: memory{least: interval}}
}

// Next waits for the interval under way to end, and reports on it. Its error is
// that of ctx or of [broker.Node.Survey], and Next may be called again after one.
func (w *Watcher) Next(ctx context.Context) (Report, error) {
	called := time.Now()
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return Report{}, ctx.Err()
	}
	if w.answered.After(called) && w.memory.steady {
		return w.report, nil
	}
	if time.Since(w.asked) > w.interval+mostWindow { // what it has is too old to measure from
		w.memory = memory{least: w.interval}
		if err := w.sample(ctx); err != nil {
			return Report{}, err
		}
	}
	select {
	case <-ctx.Done():
		return Report{}, ctx.Err()
	case <-time.After(time.Until(w.asked.Add(w.interval))):
	}
	if err := w.sample(ctx); err != nil {
		return Report{}, err
	}
	return w.report, nil
}

func (w *Watcher) sample(ctx context.Context) error {
	asked := time.Now()
	c, err := w.node.Census(ctx)
	if err == nil {
		w.asked, w.answered = asked, time.Now()
		w.report = w.memory.observe(c, w.answered)
	}
	return err
}
