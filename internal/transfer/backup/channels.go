package backup

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sources"
)

// channelsAtOnce lets some channels wait for the store while others wait for the
// disk. It also bounds the files that are open.
const channelsAtOnce = 4

// A storedChannel is what one producer has committed to one partition.
type storedChannel struct {
	producer, partition int
	source              *sources.Source
	rows                *atomic.Int64 // read so far, from the whole partition
}

// each visits the channel's batches, none of which is empty.
func (c storedChannel) each(ctx context.Context, visit func(arrow.Record) error) error {
	for block, err := range c.source.All(ctx) {
		if block.Len() > 0 {
			c.rows.Add(int64(block.Len()))
			err = visit(block.Record())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// eachChannel has read, which runs on several goroutines, go through the channels of the
// producers that info shows as committed. It passes over partitions with no rows.
//
// A commit never changes, so these rows are the exchange as it was when info was
// made, whatever is written meanwhile. If it is deleted or replaced, the error is
// weir.ErrNotFound. Of a continuous exchange, the oldest may have been trimmed since.
func eachChannel(ctx context.Context, node *broker.Node, info broker.Info, read func(context.Context, storedChannel) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(channelsAtOnce)
	rows := make([]atomic.Int64, len(info.Rows))
	for partition := 0; partition < len(rows) && ctx.Err() == nil; partition++ {
		if info.Rows[partition] == 0 {
			continue
		}
		all, err := node.Sources(info.Exchange, partition, broker.From(info.Start), broker.Until(info.End(partition)))
		if err != nil {
			group.Go(func() error { return err })
		}
		for producer, source := range all {
			if has(info.Pending, producer) {
				source.Close()
				continue
			}
			group.Go(func() error {
				defer source.Close()
				return read(ctx, storedChannel{producer, partition, source, &rows[partition]})
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for partition, want := range info.Rows {
		if got := rows[partition].Load(); got > want || got < want && !info.Exchange.Continuous {
			return fmt.Errorf("%w: %d rows of partition %d were read, and %d are committed", weir.ErrCorrupt, got, partition, want)
		}
	}
	return nil
}
