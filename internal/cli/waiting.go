package cli

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/support/english"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

const (
	// quietFor is how long a command waits for another before it says so.
	quietFor = 500 * time.Millisecond
	// patience is how long a healthy server may take to answer, on a busy machine.
	patience = 2 * time.Second

	theStore = "the store"
)

func gaveUp(after time.Duration, what string) error {
	return fmt.Errorf("gave up after %s of waiting for %s", after, what)
}

// withGrace returns a context that ends a little after ctx, for the last steps of an interrupted command.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(patience, cancel) })
	return later, cancel
}

// every calls tick after each interval, until stop is called. Once stop has
// returned, no tick is running.
func every(interval time.Duration, tick func()) (stop func()) {
	stopped := make(chan struct{})
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-stopped:
				return
			case <-ticks:
				tick()
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		ticking.Wait()
	})
}

// sayWaiting asks, now and then until stop is called, what the command is waiting
// for. It says so each time that there is a new answer.
func (s Streams) sayWaiting(what func() string) (stop func()) {
	said := map[string]bool{"": true}
	return every(quietFor, func() {
		if now := what(); !said[now] {
			said[now] = true
			s.notice("waiting for %s", now)
		}
	})
}

// sayIfSlow says what the command is waiting for, unless stop is called in the time
// that a healthy server takes.
func (s Streams) sayIfSlow(what string) (stop func()) {
	return s.sayIfStuck(what, func() (int64, bool) { return 0, true })
}

// sayIfStuck is sayIfSlow for long work. It speaks once look has found the command
// waiting, and with the same amount done, for that time.
func (s Streams) sayIfStuck(what string, look func() (done int64, waiting bool)) (stop func()) {
	last, since := int64(0), time.Now()
	return s.sayWaiting(func() string {
		done, waiting := look()
		if done != last || !waiting {
			last, since = done, time.Now()
		}
		if time.Since(since) < patience {
			return ""
		}
		return what
	})
}

// starvation is a look for sayIfStuck. A source is waiting only while its reader asks
// in vain, and not while that is held up by its own output.
func starvation(source *sources.Source) func() (int64, bool) {
	var before time.Duration
	return func() (rows int64, waiting bool) {
		var starved time.Duration
		for _, c := range source.Stats().Channels {
			rows, starved = rows+c.Rows, starved+c.Starved
		}
		waiting, before = starved > before, starved
		return rows, waiting
	}
}

// undelivered is a look for sayIfStuck at nodes that send to each other. They are
// waiting while a sink has not met its source, or has frames on their way.
func undelivered(nodes []*broker.Node) func() (int64, bool) {
	return func() (acked int64, waiting bool) {
		for _, node := range nodes {
			for _, end := range node.Snapshot().Ends {
				for _, c := range end.Channels {
					acked += c.Acked
					waiting = waiting || !c.State.Terminal() && (!c.Matched || c.Sent > c.Acked)
				}
			}
		}
		return acked, waiting
	}
}

// unmatched returns the producers and the partitions of the channels whose other
// end has not appeared.
func unmatched(stats weir.Stats) (producers, partitions []int) {
	for _, c := range stats.Channels {
		if !c.Matched && !c.State.Terminal() {
			producers, partitions = append(producers, c.Producer), append(partitions, c.Partition)
		}
	}
	slices.Sort(producers)
	slices.Sort(partitions)
	return slices.Compact(producers), slices.Compact(partitions)
}

// A stallWatch tells what holds a producer back, by comparing its stats from one
// look to the next. Looks are quietFor apart.
type stallWatch struct {
	sink *sinks.Shuffle
	name string // of the exchange
	live bool

	last      weir.Stats
	unchanged int // looks in a row that found the same bytes held
}

// patientLooks is how many looks a store may go without taking any bytes.
const patientLooks = int(patience / quietFor)

// look returns what the producer is waiting for, or "".
func (w *stallWatch) look() string {
	before, now := w.last, w.sink.Stats()
	w.last = now
	// A sink that is flushing and holds nothing waits for its commit.
	if held := now.Memory.Used; held == before.Memory.Used && (held != 0 || now.State == weir.Flushing) {
		w.unchanged++
	} else {
		w.unchanged = 0
	}

	_, partitions := unmatched(now)
	if !w.live {
		if len(partitions) > 0 || w.unchanged > patientLooks {
			return theStore
		}
		return ""
	}
	if len(partitions) > 0 {
		return fmt.Sprintf("a reader of %s of exchange %q", english.Numbered("partition", partitions), w.name)
	}
	for i, c := range before.Channels {
		if now.Channels[i].Blocked-c.Blocked > quietFor*9/10 {
			return fmt.Sprintf("the reader of partition %d, which is slow or has stopped", c.Partition)
		}
	}
	return ""
}
