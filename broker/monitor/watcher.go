package monitor

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
)

// A Watcher reports on all the nodes that one node can survey. It is safe for
// concurrent use, and callers that overlap share a report, so none may change what
// its slices hold.
type Watcher struct {
	node     *broker.Node
	interval time.Duration

	turn   chan struct{} // full while a caller has the rest
	last   []weir.Snapshot
	lastAt time.Time
	report Report
}

// NewWatcher returns a Watcher whose reports cover about an interval each. It asks
// nothing until Next is called.
func NewWatcher(node *broker.Node, interval time.Duration) *Watcher {
	return &Watcher{node: node, interval: interval, turn: make(chan struct{}, 1)}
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
	if w.lastAt.After(called) && w.report.Nodes != nil {
		return w.report, nil
	}
	if time.Since(w.lastAt) > 3*w.interval {
		w.report = Report{}
		if err := w.sample(ctx); err != nil {
			return Report{}, err
		}
	}
	select {
	case <-ctx.Done():
		return Report{}, ctx.Err()
	case <-time.After(time.Until(w.lastAt.Add(w.interval))):
	}
	before := w.last
	if err := w.sample(ctx); err != nil {
		return Report{}, err
	}
	w.report = Compare(before, w.last)
	return w.report, nil
}

func (w *Watcher) sample(ctx context.Context) error {
	at := time.Now()
	snapshots, err := w.node.Survey(ctx)
	if err == nil {
		w.last, w.lastAt = snapshots, at
	}
	return err
}
