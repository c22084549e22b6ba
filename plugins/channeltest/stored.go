package channeltest

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// storedChecks run Weir's core over the store.
var storedChecks = []check{
	{"stored rows are read once and in order", underStored, onVolume(withNodes("stored rows from one node, and read them on another", checkStoredRows))},
	{"a follower reads one attempt, or fails", underStored, onVolume(withNodes("followed an attempt, and had another commit", checkAttempts))},
}

const underStored = "A Store keeps volumes, on which Weir's core builds attempts and commits."

func withNodes(did string, run func(*cluster) error) func(*shelf) {
	return func(s *shelf) { onCluster(did, run)(s.trial) }
}

func checkStoredRows(c *cluster) error {
	ex, huge := c.exchange(2, 3), c.exchange(1, 1)
	ex.Stored, huge.Stored, huge.ID = true, true, c.prefix+"huge"
	if err := c.shuffle(ex, newTable(1, 50), 20, 500); err != nil {
		return err
	}
	return c.shuffle(huge, newTable(1, 3<<20), 1, 1)
}

func checkAttempts(c *cluster) error {
	ex, tb := c.exchange(1, 1), newTable(1, 10)
	ex.Stored = true
	loser, sinkErr := c.nodes[0].Sink(ex, 0, tb.schema)
	follower, sourceErr := c.nodes[1].Source(ex, 0, broker.Follow())
	if err := errors.Join(sinkErr, sourceErr); err != nil {
		return err
	}
	if err := tb.send(c.ctx, loser, 500, 1, 10); err != nil {
		return err
	}
	block, err := follower.Next(c.ctx)
	block.Release()
	if err != nil {
		return err
	}
	if err := c.shuffle(ex, tb, 2, 10); err != nil {
		return err
	}
	if _, err := tb.read(c.ctx, follower); !errors.Is(err, weir.ErrSuperseded) || !errors.Is(loser.Finish(c.ctx), weir.ErrSuperseded) {
		return errors.Join(errors.New("an attempt lost, and it or its follower was not told"), err, loser.Err())
	}
	return nil
}

func checkContinuous(c *cluster) error {
	const blocks, rows = 5, 200
	ex, tb := c.exchange(1, 1), newTable(1, 100)
	ex.Continuous = true
	follower, err := c.nodes[1].Source(ex, 0, broker.Follow(), broker.Until([]int64{3 * blocks * rows}))
	if err != nil {
		return err
	}
	follower.Ready() // begins to read
	var earlier *sinks.Shuffle
	for run := range 3 {
		sink, err := c.nodes[0].Sink(ex, 0, tb.schema)
		if err != nil {
			return err
		}
		if position, err := sink.Position(c.ctx); err != nil || run > 0 && position != fmt.Sprint(run-1) {
			return errors.Join(fmt.Errorf("run %d of a producer was given the position %q", run, position), err)
		}
		if run > 0 && !errors.Is(earlier.Commit(c.ctx, "late"), weir.ErrSuperseded) {
			return errors.New("a run of a producer could commit after a later one had begun")
		}
		err = cmp.Or(tb.send(c.ctx, sink, run*blocks*rows, blocks, rows), sink.Commit(c.ctx, fmt.Sprint(run)), tb.send(c.ctx, sink, -rows, 1, rows))
		if err != nil {
			return err
		}
		sink.Flush()
		earlier = sink
	}
	ids, err := tb.read(c.ctx, follower)
	if err != nil {
		return err
	}
	return wantAll([][]int64{ids}, 1, 3*blocks*rows)
}
