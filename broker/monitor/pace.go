package monitor

import (
	"time"

	"github.com/weir/weir"
)

const (
	// Parts of the window.
	sometimes, often, nearlyAlways = 0.25, 0.5, 0.9

	// Something always limits an exchange that runs flat out. A link or store that carries
	// briskLink bytes a second for a producer is not slow, nor is a reader that takes briskReader.
	briskLink, briskReader = 8 << 20, 64 << 20

	// A task has stopped once it is idle for pauses times its usual pause, and for one of these at
	// least. A reader that takes 50 KB/s needs 10 s for a block.
	pauses                           = 3
	readerPatience, producerPatience = 15 * time.Second, time.Minute
)

// A producer sums up the channels of one sink.
type producer struct {
	rows, bytes, blocked float64
	worst                float64 // the most that one channel blocked it
	most                 int64   // the most bytes that wait in one channel
	running              bool
	starving             bool // one of its readers had nothing all along
	sink                 side // any of its channels, if it is seen
}

// A reader sums up the channels of one partition.
type reader struct {
	taken int64
	bytes float64
	// starved is that of the channel that it waited for the most: a merge leaves the others unread meanwhile.
	starved     float64
	idle, pause time.Duration
	seen        bool
}

func (x *exchange) tasksByIndex() (map[int]*producer, map[int]*reader) {
	producers, readers := map[int]*producer{}, map[int]*reader{}
	for _, l := range x.links {
		if producers[l.Producer] == nil {
			producers[l.Producer] = &producer{}
		}
		if readers[l.Partition] == nil {
			readers[l.Partition] = &reader{}
		}
		producers[l.Producer].add(l)
		readers[l.Partition].add(l.source)
	}
	return producers, readers
}

func (p *producer) add(l *link) {
	p.rows += max(l.sink.rows, l.source.rows)
	p.bytes += max(l.sink.bytes, l.source.bytes)
	p.blocked += l.sink.blocked
	p.worst = max(p.worst, l.sink.blocked)
	p.most = max(p.most, l.sink.Held+l.source.Held)
	p.running = p.running || max(l.sink.State, l.source.State) == weir.Running
	p.starving = p.starving || l.source.live() && l.source.starved >= nearlyAlways && l.sink.Held == 0
	if l.sink.seen() {
		p.sink = l.sink
	}
}

func (r *reader) add(source side) {
	r.taken, r.bytes = r.taken+source.Rows, r.bytes+source.bytes
	if !source.live() {
		return
	}
	if !r.seen || source.end.Idle < r.idle {
		r.idle, r.pause = source.end.Idle, source.end.Pause
	}
	r.seen, r.starved = true, max(r.starved, source.starved)
}

// judgePace finds what holds producers back, and the producers that keep readers waiting.
func (x *exchange) judgePace(all verdicts) {
	producers, readers := x.tasksByIndex()
	fastest, anyDone := 0.0, false
	for _, p := range producers {
		fastest, anyDone = max(fastest, p.pace()), anyDone || !p.running
	}
	for _, l := range x.links {
		p := producers[l.Producer]
		switch {
		case !l.sink.live() || !l.sink.Matched || max(l.sink.window, l.source.window) < shortest:
		case p.isHeldBy(l):
			role, v := p.whyHeld(l, readers[l.Partition], x.Stored)
			all.blame(role, l.index(role), v)
		case x.Continuous: // its readers need no producer to keep up, or to run at all
		case l.source.live() && l.source.starved >= often && p.isSlow(fastest, anyDone):
			all.blame(weir.RoleSink, l.Producer, verdict{reason: slowProducer})
		}
	}
}

// isBackedUp is for a sink that is full, or was a moment ago. It wakes at half, so with a big
// budget it can take rows for minutes while a reader is as slow as ever.
func (p *producer) isBackedUp() bool {
	memory := p.sink.end.Memory
	return p.blocked >= often || memory.Used >= memory.Limit/5*2
}

// isHeldBy reports whether a channel is among those in which the producer's rows pile up.
func (p *producer) isHeldBy(l *link) bool {
	heavy := l.sink.Held+l.source.Held > p.most/4
	// A sink that has ended its blocks is never full, but still waits for its readers.
	piling := p.isBackedUp() || l.sink.State == weir.Flushing || l.sink.onCredit >= nearlyAlways
	return heavy && piling || p.blocked >= often && l.sink.blocked >= p.worst/4
}

// whyHeld looks for the cause of that. The first case that applies decides.
func (p *producer) whyHeld(l *link, r *reader, stored bool) (weir.Role, verdict) {
	sink, source := l.sink, l.source
	onLink := sink.onLink >= often && sink.onLink > sink.onCredit && p.bytes < briskLink
	switch {
	case sink.exhausted() != "" && sink.State == weir.Running:
		return weir.RoleSink, verdict{reason: sendBudget, detail: sink.exhausted()}
	case source.exhausted() != "" && r.starved >= often && sink.onCredit >= sometimes:
		return weir.RoleSource, verdict{reason: receiveBudget, detail: source.exhausted()}
	case stored && onLink:
		return weir.RoleSink, verdict{reason: slowStore}
	case stored:
	case onLink && (!r.seen || r.starved >= often):
		if sink.Silent < agreedSilence { // or else the node may have just died
			return weir.RoleSource, verdict{reason: slowLink, detail: sink.Way()}
		}
	case !r.seen && sink.onCredit < often, r.starved >= sometimes, r.bytes >= briskReader:
	case r.seen && r.taken == 0 && p.starving:
		return weir.RoleSource, verdict{reason: unread}
	case r.idle > max(readerPatience, pauses*r.pause):
		return weir.RoleSource, verdict{reason: stopped}
	default:
		return weir.RoleSource, verdict{reason: slowReader}
	}
	return "", verdict{}
}

// pace returns the producer's rows a second. If it sends in bursts that the window is too short
// for, that is over its whole life.
func (p *producer) pace() float64 {
	if !p.sink.seen() {
		return p.rows
	}
	switch e := p.sink.end; {
	case e.Idle > max(leastWindow, pauses*e.Pause):
		return 0
	case p.sink.window < pauses*max(e.Idle, e.Pause):
		return float64(e.rows()) / e.Age.Seconds()
	default:
		return p.rows
	}
}

// isSlow is for a producer that keeps a reader waiting of its own accord. That is how a
// healthy exchange runs, unless the producer has stopped or is far behind the others.
func (p *producer) isSlow(fastest float64, anyDone bool) bool {
	e := p.sink.end
	if e.State != weir.Running || p.blocked >= 0.1 || p.isBackedUp() {
		return false
	}
	return anyDone || p.pace() < fastest/4 || e.Idle > max(producerPatience, pauses*e.Pause)
}
