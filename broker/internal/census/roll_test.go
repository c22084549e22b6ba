package census

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
)

func writer(name, run string, timeout time.Duration) Node {
	end := weir.EndStats{Serial: 1, Role: weir.RoleSink, Stats: weir.Stats{Channels: []weir.ChannelStats{{ChannelID: weir.ChannelID{Exchange: "x"}, Rows: 7}}}}
	return Node{Snapshot: weir.Snapshot{Node: name, Run: run, PeerTimeout: timeout, Ends: []weir.EndStats{end}}}
}

// survey calls the roll at so many seconds.
func survey(r *roll, second int, answers ...Node) []Node {
	at := time.Unix(int64(second), 0)
	return r.call(answers, at, at)
}

func TestANodeOfTheFirstReleaseIsNotMissed(t *testing.T) {
	r := newRoll()
	survey(&r, 0, writer("old", "1", 0))
	if nodes := survey(&r, 1); len(nodes)+len(r.endings.entries) > 0 {
		t.Errorf("got %+v and %+v", nodes, r.endings.entries)
	}
}

func TestOneLateAnswerIsNoSilenceHoweverRareSurveysAre(t *testing.T) {
	r := newRoll()
	survey(&r, 0, writer("a", "1", time.Second))
	if nodes := survey(&r, 30); len(nodes) != 1 || nodes[0].Silent != 0 {
		t.Errorf("got %+v", nodes)
	}
}

func TestANodeIsLostAsSoonAsAnotherHasItsName(t *testing.T) {
	r := newRoll()
	survey(&r, 0, writer("a", "1", time.Hour))
	nodes := survey(&r, 1, writer("a", "2", time.Hour))
	if lost := r.endings.entries[endingID{"1", 1}]; len(nodes) != 1 || nodes[0].Run != "2" || lost.State != weir.Failed || lost.Rows != 7 {
		t.Errorf("got %+v and %+v", nodes, lost)
	}
}

func TestEndsThatWereToldTogetherAreNotLostWithTheirNode(t *testing.T) {
	for told, wantLost := range map[int]bool{1: true, 2: false} {
		r, node := newRoll(), writer("", "1", time.Second)
		second := writer("", "1", time.Second).Ends[0]
		second.Serial, second.Channels[0].Producer = 2, 1
		node.Ends = append(node.Ends, second)
		survey(&r, 0, node)
		r.hear(news{Endings: []Ending{{Key: KeyOf(second), Run: "1", Serial: 1, Role: weir.RoleSink, Ends: told, State: weir.Finished, Ended: time.Unix(1, 0)}}}, time.Unix(1, 0))
		for second := range lostAfter {
			survey(&r, second+2)
		}
		if lost := r.endings.entries[endingID{"1", 2}].Lost; lost != wantLost || r.endings.entries[endingID{"1", 1}].Lost {
			t.Errorf("with %d of 2 told, got %+v", told, r.endings.entries)
		}
	}
}

func TestALossIsTakenBackIfTheNodeCarriesOn(t *testing.T) {
	r, node := newRoll(), writer("", "1", time.Second)
	survey(&r, 0, node)
	for second := range lostAfter {
		survey(&r, second+1)
	}
	lost := len(r.endings.entries)
	if survey(&r, 9, node); lost != 1 || len(r.endings.entries) != 0 {
		t.Errorf("%d were lost, and then %d", lost, len(r.endings.entries))
	}
}

func TestAnAnswerThatCrossesAGoodbyeIsLeftOut(t *testing.T) {
	r := newRoll()
	r.hear(news{Closed: "1"}, time.Unix(0, 0))
	if nodes := append(survey(&r, 0, writer("a", "1", time.Hour)), survey(&r, 1)...); len(nodes) > 0 {
		t.Errorf("got %+v", nodes)
	}
}

func TestEndingsAreKeptWithinTheirLimitAndTheLatestStay(t *testing.T) {
	r := newRoll()
	const told = 20_000
	for i := range int64(told) {
		r.hear(news{Endings: []Ending{{Serial: i, Cause: strings.Repeat("x", maxCause)}}}, time.Time{})
	}
	j := r.endings
	if _, latest := j.entries[endingID{"", told - 1}]; !latest || len(j.entries)*maxCause > heardLimit || j.order.Len() != len(j.entries) {
		t.Errorf("it has %d in %d bytes; the latest: %t", len(j.entries), j.size, latest)
	}
}
