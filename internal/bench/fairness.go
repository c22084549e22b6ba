package bench

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// OpenUnread creates the sources of exchanges, and reads none of them. Their sinks end them.
func (r *Receiver) OpenUnread(all []broker.Exchange, _ *bool) error {
	for _, ex := range all {
		for partition := range ex.Consumers {
			if _, err := r.nodes["tcp"].Source(ex, partition); err != nil {
				return err
			}
		}
	}
	return nil
}

// besideWaiting runs a job beside so many like it that are full, as the probe sides of joins are
// while a build side is sent. They are of the job's own query, or else each of another.
func besideWaiting(waiting int, ownQuery bool) func(*session) (Result, error) {
	return func(s *session) (Result, error) {
		node, err := s.connect("tcp")
		if err != nil {
			return Result{}, err
		}
		j := job{Via: "tcp", Shape: shape{Rows: 1024, Columns: 4}, Producers: 1, Partitions: 8}
		blocks, moving := j.Shape.deck(), s.weirArm(node, j)
		return s.race("MB/s", blocks.megabytes(), func(n int) (time.Duration, error) {
			var exchanges []broker.Exchange
			var full []*sinks.Shuffle
			for i := range waiting {
				ex := exchangeOf(j)
				ex.Query, ex.ID = fmt.Sprint(s.runs+1), fmt.Sprint("waiting-", i) // the query is that of the next job
				if !ownQuery {
					ex.Query += ex.ID
				}
				sink, err := node.Sink(ex, 0, blocks[0].Schema())
				if err != nil {
					return 0, err
				}
				defer sink.Close()
				exchanges, full = append(exchanges, ex), append(full, sink)
			}
			_, err := call[bool](s, "OpenUnread", exchanges)
			if err = errors.Join(err, fill(full, blocks)); err != nil {
				return 0, err
			}
			return moving(n)
		}, moving)
	}
}

// fill sends until no sink has taken a block for longer than a flush takes.
func fill(all []*sinks.Shuffle, blocks deck) error {
	for last := time.Now(); time.Since(last) < 150*time.Millisecond; time.Sleep(time.Millisecond) {
		for _, sink := range all {
			err := sink.TrySend(blocks[0])
			for ; err == nil; err = sink.TrySend(blocks[0]) {
				last = time.Now()
			}
			if !errors.Is(err, weir.ErrFull) {
				return err
			}
		}
	}
	return nil
}
