package sending

import (
	"context"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// blockBytes is about the most that Send gives a sink at once.
const blockBytes = 1 << 20

// Send sends a batch of any size in slices, which keeps the sink's overdraft small.
// Round-robin deals whole blocks, so it gets a slice for each partition.
func Send(ctx context.Context, ex broker.Exchange, sink sinks.Sink, rec arrow.Record) error {
	batch := arrowblock.New(rec)
	defer batch.Release()
	rows := batch.Len()
	n := 1 + max(batch.Size(), rows)/blockBytes
	if ex.Route.Kind == sinks.KindRoundRobin {
		n = max(n, len(ex.Consumers))
	}
	n = min(n, rows)
	for i := range n {
		block := batch.Slice(i*rows/n, (i+1)*rows/n)
		err := sink.Send(ctx, block)
		if block.Release(); err != nil {
			return err
		}
	}
	return nil
}

// Rows counts the rows that sinks have accepted: those of a broadcast once.
func Rows(route sinks.Route, all ...*sinks.Shuffle) (rows int64) {
	for _, sink := range all {
		var sum, most int64
		for _, c := range sink.Stats().Channels {
			sum, most = sum+c.Rows, max(most, c.Rows)
		}
		if route.Kind == sinks.KindBroadcast {
			sum = most
		}
		rows += sum
	}
	return rows
}
