package cli

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/english"
	"github.com/weir/weir/sinks"
)

// quietFor is how long a command waits before it says what for.
const quietFor = 500 * time.Millisecond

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
const patientLooks = 4

// look returns what the producer is waiting for, or "".
func (w *stallWatch) look() string {
	before, now := w.last, w.sink.Stats()
	w.last = now
	if held := now.Memory.Used; held != 0 && held == before.Memory.Used {
		w.unchanged++
	} else {
		w.unchanged = 0
	}

	_, partitions := unmatched(now)
	if !w.live {
		if len(partitions) > 0 || w.unchanged > patientLooks {
			return "the store"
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
