package rig

import (
	"context"
	"sync"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// A Load is producers and readers that run, each at its own pace, until the test ends.
type Load struct {
	*Rig
	running sync.WaitGroup
}

// NewLoad returns a load with nothing running yet.
func NewLoad(r *Rig) *Load {
	ctx, cancel := context.WithCancel(r.Ctx)
	l := &Load{Rig: r}
	r.Ctx = ctx
	r.Cleanup(func() {
		cancel()
		l.running.Wait()
	})
	return l
}

func (l *Load) pause(d time.Duration) bool {
	select {
	case <-l.Ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Feed sends 20 kB, and pauses, again and again.
func (l *Load) Feed(ex broker.Exchange, producer int, pause time.Duration, options ...sinks.Option) {
	sink := l.Sink(ex, producer, options...)
	l.running.Go(func() {
		for first := 0; l.Send(sink, first, 200, 100) == nil && l.pause(pause); {
			first += 200
		}
	})
}

// Drain reads, and pauses for each 20 kB.
func (l *Load) Drain(source *sources.Source, pause time.Duration) {
	l.running.Go(func() {
		for block, err := range source.All(l.Ctx) {
			if err != nil || pause > 0 && !l.pause(pause*time.Duration(block.Len())/200) {
				return
			}
		}
	})
}
