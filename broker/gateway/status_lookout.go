package gateway

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/plugins"
)

const (
	// While no page is open, a lookout rests for restPerChannel after each report. That keeps the
	// surveys of a big cluster near a hundredth of a core.
	restPerChannel, longestRest = time.Millisecond, 30 * time.Second
	// openFor is how long after its last request a page counts as open.
	openFor = 10 * time.Second
)

// A lookout watches all nodes for as long as the gateway runs. So it knows of what
// died or ended while nobody was looking, and can tell a page or "weir top".
type lookout struct {
	watcher *monitor.Watcher
	wake    chan struct{} // ends a rest

	mu      sync.Mutex
	latest  sighting
	changed chan struct{} // closed, and replaced, with each sighting
	askedAt time.Time
}

// A sighting is the last report, and the error of any survey since.
type sighting struct {
	number int64 // from 1
	report monitor.Report
	at     time.Time // of the report
	err    error
}

func newLookout(node *broker.Node) *lookout {
	return &lookout{
		watcher: monitor.NewWatcher(node, time.Second), wake: make(chan struct{}, 1), changed: make(chan struct{}),
		latest: sighting{report: monitor.Report{Nodes: []monitor.Node{}, Exchanges: []monitor.Exchange{}}},
	}
}

// run returns nil once ctx has ended.
func (l *lookout) run(ctx context.Context) error {
	for {
		rest, wake := l.note(l.watcher.Next(ctx))
		select {
		case <-ctx.Done():
			return nil
		case <-wake:
		case <-time.After(rest):
		}
	}
}

// note returns how long to rest, and what may cut that short.
func (l *lookout) note(report monitor.Report, err error) (rest time.Duration, wake <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest.number++
	l.latest.err = err
	close(l.changed)
	l.changed = make(chan struct{})
	switch {
	case errors.Is(err, plugins.ErrPermanent): // each refusal is logged
		return longestRest, nil
	case err != nil:
		return time.Second, nil
	}
	l.latest.report, l.latest.at = report, time.Now()
	if time.Since(l.askedAt) > openFor {
		for _, x := range report.Exchanges {
			rest += time.Duration(len(x.Channels)) * restPerChannel
		}
	}
	return min(rest, longestRest), l.wake
}

// after returns the latest sighting, once that is not the one with the number seen, or ctx has ended.
func (l *lookout) after(ctx context.Context, seen int64) sighting {
	select {
	case l.wake <- struct{}{}:
	default:
	}
	l.mu.Lock()
	latest, changed := l.latest, l.changed
	l.askedAt = time.Now()
	l.mu.Unlock()
	if latest.number != seen && latest.number > 0 && time.Since(latest.at) < 2*time.Second {
		return latest
	}
	select {
	case <-changed:
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest
}
