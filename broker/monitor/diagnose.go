package monitor

import (
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker/internal/census"
)

// shortest is the least age, or window, that says anything of an end.
const shortest = 400 * time.Millisecond

// A verdict is why one task is to blame. The zero one clears it.
type verdict struct {
	reason reason
	// detail goes into the reason's text, and node is where the task runs, or should.
	detail, node string
	Silence
}

// A reason is a Kind, told more finely. Each task is blamed for only the first that applies, as
// the later ones tend to follow from the earlier: a dead reader is also a slow one.
type reason int

const (
	cleared reason = iota
	unaware
	silentTask
	cutOff
	missingStore
	missingTask
	missingExchange
	noSuchPartition
	unread // this one and the rest are judged from rates: see isFact
	stopped
	sendBudget
	receiveBudget
	slowStore
	slowLink
	slowReader
	slowProducer
)

// isFact is for a reason that does not waver, and so is shown and taken back at once.
func (r reason) isFact() bool { return r != cleared && r < unread }

type verdicts map[task]verdict

func (all verdicts) blame(role weir.Role, index int, v verdict) {
	t := task{role, index}
	if old := all[t]; v.reason != cleared && (old.reason == cleared || v.reason < old.reason) {
		all[t] = v
	}
}

// judge blames tasks, from one window.
func (x *exchange) judge() verdicts {
	all := verdicts{}
	if x.judgeFailure(all); len(all) == 0 {
		x.judgeSilence(all)
		x.judgeAbsence(all)
		x.judgePace(all)
	}
	return all
}

// judgeFailure finds the readers of an exchange that has failed. One that is busy learns of that
// only with its next block.
func (x *exchange) judgeFailure(all verdicts) {
	for _, l := range x.links {
		if !x.Stored && l.source.State == weir.Failed {
			all.blame(weir.RoleSource, l.Partition, verdict{reason: unaware})
		}
	}
}

func (x *exchange) judgeSilence(all verdicts) {
	for _, l := range x.links {
		all.blame(weir.RoleSink, l.Producer, x.silenceOf(l.sink, l.source))
		all.blame(weir.RoleSource, l.Partition, x.silenceOf(l.source, l.sink))
		for _, s := range []side{l.sink, l.source} {
			if l.sink.live() && l.source.live() && s.Silent >= cutSilence {
				all.blame(weir.RoleSource, l.Partition, verdict{reason: cutOff, node: l.sink.Peer, Silence: s.end.node.silenceOf(s.ChannelStats)})
			}
		}
	}
}

// silenceOf judges one side of a channel, from its own last answer or else from the other side.
func (x *exchange) silenceOf(own, other side) (v verdict) {
	switch {
	case own.seen() && !own.State.Terminal():
		v.node, v.Silence = own.end.node.name(), own.end.node.silence
	case other.live() && other.Silent > 0:
		v.node, v.Silence = other.Peer, x.scene.silent[other.Peer]
	}
	if v.Silent > 0 {
		v.reason = silentTask
	}
	return v
}

// judgeAbsence finds the tasks that have not appeared.
func (x *exchange) judgeAbsence(all verdicts) {
	writing := map[int]bool{}
	for _, e := range x.ends {
		if e.Role == weir.RoleSink {
			writing[e.task().index] = true
		}
	}
	undefined := map[int]bool{}
	for _, e := range x.undefined {
		partition, _ := strconv.Atoi(census.KeyOf(e.EndStats).Exchange)
		switch undefined[partition] = true; {
		case e.Age < shortest:
		case x.Partitions > 0 && partition >= x.Partitions:
			all.blame(weir.RoleSource, partition, verdict{reason: noSuchPartition})
		case !writing[0] && !slices.ContainsFunc(x.links, func(l *link) bool { return l.Producer == 0 && l.source.Matched }):
			all.blame(weir.RoleSink, 0, verdict{reason: missingTask})
		}
	}
	// Until it has heard from producer 0, a reader of all partitions looks like one of the first.
	mayReadAll := undefined[0] && !writing[0]
	for _, l := range x.links {
		sink, source := l.sink, l.source
		switch {
		case sink.live() && !sink.Matched && sink.end.Age >= shortest && x.Stored:
			all.blame(weir.RoleSink, l.Producer, verdict{reason: missingStore})
		case sink.live() && !sink.Matched && sink.end.Age >= shortest:
			if !source.seen() && !undefined[l.Partition] && !mayReadAll {
				all.blame(weir.RoleSource, l.Partition, verdict{reason: missingTask, node: sink.Peer})
			}
		case source.live() && !source.Matched && source.end.Age >= shortest && !sink.seen() && !x.Continuous:
			if !x.Stored || source.starved >= nearlyAlways { // a store is asked only once the reader reads
				all.blame(weir.RoleSink, l.Producer, verdict{reason: missingTask, node: source.Peer})
			}
		}
	}
	if x.wait.Age < shortest {
		return
	}
	if x.wait.Partitions == 0 && len(writing) == 0 {
		all.blame(weir.RoleSink, 0, verdict{reason: missingExchange})
	}
	for _, p := range x.wait.Pending {
		if !writing[p] && !x.scene.hasJustFinished(x.key, p) {
			all.blame(weir.RoleSink, p, verdict{reason: missingTask})
		}
	}
}

// hasJustFinished is for a producer whose commit a waiting reader has not seen yet.
func (s *scene) hasJustFinished(key census.Key, producer int) bool {
	return slices.ContainsFunc(s.endings[key], func(e census.Ending) bool {
		return e.Role == weir.RoleSink && e.Index == producer && e.State == weir.Finished && s.now.Sub(e.Ended) < time.Second
	})
}
