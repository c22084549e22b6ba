package sinks_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

// framesBeside returns how many frames a build side takes, beside so many probe sides that are full and
// unread. They are of its own query, or else each of another.
func framesBeside(t *testing.T, waiting int, ownQuery bool) (frames int64) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		memory := int64(rig.Light(128<<20, 32<<20))
		r := rig.OnWire(t, broker.Config{SendMemory: memory, ReceiveMemory: memory, OpenTimeout: time.Hour}, &testkit.Wire{Frame: 1 << 20})
		probe := r.Block(0, 1024, 8)
		defer probe.Release()
		var probes []*sinks.Shuffle
		for i := range waiting {
			ex := r.Exchange(1, 8, sinks.Hash("id"))
			if !ownQuery {
				ex.Query = fmt.Sprint("other ", i)
			}
			probes = append(probes, r.Sink(ex, 0))
			r.Sources(ex)
		}
		for full := 0; full < 3; time.Sleep(60 * time.Millisecond) {
			full++
			for _, sink := range probes {
				for sink.TrySend(probe) == nil {
					full = 0
				}
			}
		}
		ex, blocks := r.Exchange(1, 8, sinks.Hash("id")), rig.Light(3000, 750)
		sink := r.Sink(ex, 0)
		r.WantSplit(r.ReadAll(r.Sources(ex), func() error { return r.Produce(sink, 0, blocks, 1024, 0) }), blocks*1024)
		for _, c := range sink.Stats().Channels {
			frames += c.Sent
		}
	})
	return frames
}

func TestEndsThatWaitLeaveMemoryForOneThatMoves(t *testing.T) {
	testkit.Slow(t, "moves hundreds of megabytes")
	alone, probes, queries := framesBeside(t, 0, true), framesBeside(t, 3, true), framesBeside(t, rig.Light(300, 75), false)
	if t.Logf("%d frames alone, %d beside probe sides, %d beside stalled queries", alone, probes, queries); max(probes, queries) > 10*alone {
		t.Error("that is more than ten times as many")
	}
}
