package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/files"
	"github.com/weir/weir/internal/transfer/receiving"
	"github.com/weir/weir/sources"
)

// A feedReader is recv for a continuous exchange.
type feedReader struct {
	*recv
	node *broker.Node
	info broker.Info
	// written has a cursor of each source that has ended, after the rows that were written from it.
	written []sources.Cursor
}

func (r *recv) readContinuous(ctx context.Context, node *broker.Node, info broker.Info, from, to int) error {
	f := feedReader{recv: r, node: node, info: info}
	err := f.read(ctx, from, to)
	if errors.Is(err, weir.ErrTrimmed) {
		return fmt.Errorf("%w; pass --skip-trimmed to go on at the oldest row", err)
	}
	return err
}

// read saves a named reader's cursors last, since a table that is not complete counts for nothing.
func (f *feedReader) read(ctx context.Context, from, to int) error {
	if err := f.checkMissed(from, to); err != nil {
		return err
	}
	if err := f.begin(f.info.Schema); err != nil {
		return err
	}
	var promised int64
	for _, rows := range f.info.Rows[from:to] {
		promised += rows
	}
	width := 1
	if f.follow {
		width = to - from
	}
	for ; from < to && !f.satisfied(); from += width {
		source, err := f.open(ctx, from, from+width)
		if err == nil {
			err = f.drainFeed(ctx, source)
		}
		if err != nil {
			return err
		}
	}
	if err := f.complete(); err != nil {
		return err
	}
	if gone := promised - f.rows.Load(); gone > 0 && f.reader == "" && !f.follow && !f.satisfied() {
		f.notice("the oldest %s had been trimmed by the time that their partitions were read", count(gone, "row"))
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	for _, cursor := range f.written {
		if err := f.saveCursor(ctx, cursor); err != nil {
			return err
		}
	}
	return nil
}

// checkMissed fails before any row is written, and counts over all partitions.
func (f *feedReader) checkMissed(from, to int) error {
	var missed int64
	for _, reader := range f.info.Readers {
		if reader.Name == f.reader && reader.Partition >= from && reader.Partition < to {
			missed += reader.Missed
		}
	}
	if missed > 0 && !f.skipTrimmed {
		return fmt.Errorf("%w: reader %q missed %s of exchange %q", weir.ErrTrimmed, f.reader, count(missed, "row"), f.name)
	}
	return nil
}

// open returns some partitions as one source, each at its place.
func (f *feedReader) open(ctx context.Context, from, to int) (*sources.Source, error) {
	var all []*sources.Source
	for partition := from; partition < to; partition++ {
		cursor, extent := f.info.Start, broker.Follow()
		if !f.follow {
			extent = broker.Until(f.info.End(partition)) // so that all partitions end at the same commits
		}
		if f.reader != "" {
			var err error
			if cursor, err = f.node.LoadCursor(ctx, f.name, f.reader, partition); err != nil {
				return nil, err
			}
		}
		options := []broker.SourceOption{broker.From(cursor), extent}
		if f.skipTrimmed {
			options = append(options, broker.SkipTrimmed(func(rows int64) {
				f.notice("missed %s of partition %d, which were trimmed before they were read", count(rows, "row"), partition)
			}))
		}
		source, err := f.node.Source(f.info.Exchange, partition, options...)
		if err == nil {
			_, err = source.Schema(ctx) // which comes once it has a place
		}
		if err != nil {
			return nil, err
		}
		all = append(all, source)
	}
	return receiving.Join(f.info.Exchange, all), nil
}

func (f *feedReader) saveCursor(ctx context.Context, cursor sources.Cursor) error {
	if f.reader == "" {
		return nil
	}
	if err := f.node.SaveCursor(ctx, f.name, f.reader, cursor); err != nil {
		return fmt.Errorf("the cursor of reader %q was not saved, so it will get some rows again: %w", f.reader, err)
	}
	return nil
}

// savesAsItGoes reports whether it follows, into an output whose rows are of use before its end.
func (f *feedReader) savesAsItGoes() bool {
	return f.follow && f.reader != "" && !f.isStaged() && f.format != string(files.Parquet) && f.format != string(files.ArrowFile)
}

// drainFeed is drain that keeps track of the cursor. An interrupt is the normal end of a follower.
func (f *feedReader) drainFeed(ctx context.Context, source *sources.Source) error {
	defer source.Close()
	saver := pacer{save: func() error { return f.saveCursor(ctx, source.Cursor()) }}
	if f.savesAsItGoes() {
		saver.plan() // so that a new reader is listed, and cannot miss rows unawares
	}
	for !f.satisfied() {
		var before sources.Cursor
		if f.limit > 0 && f.reader != "" {
			before = source.Cursor()
		}
		block, err := saver.next(ctx, source)
		if errors.Is(err, io.EOF) || err != nil && f.follow && ctx.Err() != nil {
			break
		} else if err != nil {
			return err
		}
		rows := block.Len()
		if n, err := f.write(block); err != nil {
			return err
		} else if n < rows {
			f.written = append(f.written, receiving.CursorWithin(source, before, n))
			return nil
		}
		if f.savesAsItGoes() {
			saver.plan()
		}
	}
	f.written = append(f.written, source.Cursor())
	return nil
}

// A pacer saves a cursor soon after it has moved, and spends at most a tenth of the time on that.
type pacer struct {
	save      func() error
	isPlanned bool
	earliest  time.Time
}

func (p *pacer) plan() { p.isPlanned = true }

// next is the source's Next, which saves first or meanwhile if that is due.
func (p *pacer) next(ctx context.Context, source *sources.Source) (arrowblock.Block, error) {
	if !p.isPlanned {
		return source.Next(ctx)
	}
	meanwhile, cancel := context.WithDeadline(ctx, p.earliest)
	defer cancel()
	if block, err := source.Next(meanwhile); err == nil || meanwhile.Err() == nil {
		return block, err
	}
	start := time.Now()
	if err := p.save(); err != nil {
		return arrowblock.Block{}, err
	}
	p.isPlanned, p.earliest = false, time.Now().Add(max(10*time.Since(start), 100*time.Millisecond))
	return source.Next(ctx)
}
