package cli

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/support/english"
	"github.com/weir/weir/internal/transfer/live"
	"github.com/weir/weir/internal/transfer/receiving"
	"github.com/weir/weir/sources"
)

func (r *recv) readStored(ctx context.Context) error {
	return r.with(ctx, r.Streams, func(node *broker.Node) error {
		info, err := r.awaitStored(ctx, node)
		if err != nil {
			return err
		}
		from, to, err := receiving.Partitions(info.Exchange, r.wanted())
		if err != nil {
			return err
		}
		if info.Exchange.Continuous {
			return r.readContinuous(ctx, node, info, from, to)
		} else if r.reader != "" || r.skipTrimmed {
			return fmt.Errorf("--reader and --skip-trimmed are for continuous exchanges, and %q is not one", r.name)
		}
		if err := r.begin(info.Schema); err != nil {
			return err
		}
		// Partitions are read in turn, unless rows are wanted as they come or in order.
		options, width := []broker.SourceOption{broker.From(info.Start)}, 1
		if len(info.Pending) > 0 {
			options = append(options, broker.Follow())
		}
		if len(info.Pending) > 0 || info.Exchange.Order != arrowblock.Unsorted || len(info.Exchange.SortBy) > 0 {
			width = to - from
		}
		for ; from < to && !r.satisfied(); from += width {
			all := make([]*sources.Source, width)
			for i := range all {
				if all[i], err = node.Source(info.Exchange, from+i, options...); err != nil {
					return err
				}
			}
			if err := r.drainWatching(ctx, receiving.Join(info.Exchange, all), len(info.Pending) > 0); err != nil {
				return err
			}
		}
		return r.complete()
	})
}

// awaitStored waits until the exchange exists and, unless following, is complete.
func (r *recv) awaitStored(ctx context.Context, node *broker.Node) (broker.Info, error) {
	var what atomic.Pointer[string]
	what.Store(new(string))
	defer r.sayWaiting(func() string { return *what.Load() })()
	defer node.ReportWaiting(r.name)()
	for start := time.Now(); ; {
		slow := time.AfterFunc(quietFor, func() { what.Store(new(theStore)) })
		info, err := node.Lookup(ctx, r.name)
		slow.Stop()
		waiting := fmt.Sprintf("the stored exchange %q to exist; see 'weir ls', or pass --live", r.name)
		switch {
		case err == nil && info.Exchange.Open:
			waiting = fmt.Sprintf("the open exchange %q to be sealed", r.name)
		case err == nil && len(info.Pending) > 0 && !r.follow:
			waiting = fmt.Sprintf("%s of exchange %q to commit", english.Numbered("producer", info.Pending), r.name)
		case !errors.Is(err, weir.ErrNotFound):
			return info, err
		}
		if what.Store(&waiting); r.timeout > 0 && time.Since(start) > r.timeout {
			return info, gaveUp(r.timeout, waiting)
		}
		select {
		case <-ctx.Done():
			return info, ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// drainWatching is drain that, if producers may be missing, says which, and gives
// up on them at the timeout.
func (r *recv) drainWatching(ctx context.Context, source *sources.Source, mayLack bool) error {
	if !mayLack { // so only the store can keep it waiting
		defer r.sayIfStuck(theStore, starvation(source))()
		return r.drain(ctx, source)
	}
	missing := func() string {
		if producers, _ := unmatched(source.Stats()); len(producers) > 0 {
			return fmt.Sprintf("%s of exchange %q to start", english.Numbered("producer", producers), r.name)
		}
		return ""
	}
	defer r.sayWaiting(missing)()
	if r.timeout > 0 {
		defer time.AfterFunc(r.timeout, func() {
			if what := missing(); what != "" {
				source.Abort(gaveUp(r.timeout, what))
			}
		}).Stop()
	}
	if r.writer == nil {
		schema, err := source.Schema(ctx)
		if err == nil {
			err = r.begin(schema)
		}
		if err != nil {
			source.Abort(err)
			return err
		}
	}
	return r.drain(ctx, source)
}

func (r *recv) readLive(ctx context.Context) (err error) {
	open := func(ctx context.Context, name string, nodes int) (*broker.Node, error) {
		return r.open(ctx, r.Streams, name, nodes)
	}
	reader, err := live.NewReader(ctx, open, r.name, r.wanted())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()

	what := fmt.Sprintf("'weir send --live' to start producer 0 of exchange %q", r.name)
	if r.partition > 0 {
		what += fmt.Sprintf(", with more than %s", count(int64(r.partition), "partition"))
	}
	quiet := r.sayWaiting(func() string { return what })
	source, err := reader.Source(ctx)
	if quiet(); errors.Is(err, weir.ErrOpenTimeout) {
		return gaveUp(r.timeout, what)
	} else if err != nil {
		return err
	}
	if err := r.drainWatching(ctx, source, true); err != nil {
		return err
	}
	return r.complete()
}
