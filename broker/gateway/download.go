package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/transfer/receiving"
	"github.com/weir/weir/sources"
)

const (
	// maxCursorProducers keeps a cursor, which lists them all, small beside its batch.
	maxCursorProducers = 256
	// bookmarkSize is more than one of them usually takes in it.
	bookmarkSize = 400
)

// A download is the rows that one client reads, over Flight or HTTP.
type download struct {
	receiving.Selection
	source     *sources.Source
	cursorSize int // roughly, and 0 if its batches have no cursors
	// end frees it. It is told why the client did not get all rows, or nil.
	end func(error)
}

// each passes on every batch, with the cursor after it if there is one.
func (d *download) each(ctx context.Context, use func(arrow.Record, sources.Cursor) error) error {
	for block, err := range d.source.All(ctx) {
		if block.Len() > 0 {
			err = d.Pass(block.Record(), func(rec arrow.Record) error { return use(rec, d.cursor()) })
		}
		if err != nil {
			return withAdvice(err)
		}
	}
	return nil
}

func (d *download) cursor() sources.Cursor {
	if d.cursorSize == 0 {
		return ""
	}
	return d.source.Cursor()
}

func withAdvice(err error) error {
	if errors.Is(err, weir.ErrTrimmed) {
		return fmt.Errorf("%w; add the option skip-trimmed to go on at the oldest row", err)
	}
	return err
}

// serveDownload waits for a turn, and has send pass the rows of a request to its client.
func (g *gateway) serveDownload(ctx context.Context, r request, send func(*download) error) error {
	if err := r.check(); err != nil {
		return err
	}
	if err := g.downloads.take(ctx); err != nil {
		return err
	}
	defer g.downloads.leave()
	open := g.openStored
	if r.Live {
		open = g.openLive
	}
	d, err := open(ctx, r)
	if err != nil {
		return err
	}
	// What fails this early is still the call's own error, and not that of a stream.
	schema, err := d.source.Schema(ctx)
	if err == nil {
		d.Selection, err = receiving.Select(schema, r.Columns)
		err = badRequest(err)
	}
	if err = withAdvice(err); err == nil {
		err = send(d)
	}
	d.end(err)
	return err
}

// lookup describes the exchange of a request. It waits, as long as that says, until there is one to read.
func (g *gateway) lookup(ctx context.Context, r request) (broker.Info, error) {
	defer g.node.ReportWaiting(r.Name)()
	for start := time.Now(); ; {
		info, err := g.node.Lookup(ctx, r.Name)
		if left := r.Wait - time.Since(start); left <= 0 || !errors.Is(err, weir.ErrNotFound) && (err != nil || checkComplete(info, r) == nil) {
			return info, err
		}
		select {
		case <-ctx.Done():
			return info, ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func checkComplete(info broker.Info, r request) error {
	switch {
	case r.Follow:
		return nil
	case info.Exchange.Open:
		return fmt.Errorf("exchange %q is %w: it is open, and has not been sealed; try later, or add an option such as wait=30s", r.Name, errIncomplete)
	case len(info.Pending) > 0:
		return fmt.Errorf("exchange %q is %w: producer %d has not committed; try later, or add an option such as wait=30s or follow", r.Name, errIncomplete, info.Pending[0])
	default:
		return nil
	}
}

func (g *gateway) openStored(ctx context.Context, r request) (*download, error) {
	start := time.Now()
	info, err := g.lookup(ctx, r)
	if err != nil {
		return nil, err
	}
	ex := info.Exchange
	switch n := len(ex.Consumers); {
	case r.Unreadable:
		return nil, fmt.Errorf("%w: exchange %q could not be read when it was listed; ask for it again with GetFlightInfo", errBadRequest, r.Name)
	case r.Partition < 0 || r.Partition >= n:
		return nil, fmt.Errorf("%w: exchange %q has no partition %d; they run from 0 to %d", errBadRequest, r.Name, r.Partition, n-1)
	case !ex.Continuous && (r.Reader != "" || r.SkipTrimmed):
		return nil, fmt.Errorf("%w: reader and skip-trimmed are for continuous exchanges, and %q is not one", errBadRequest, r.Name)
	}
	if err := checkComplete(info, r); err != nil {
		return nil, err
	}
	if r.Reader != "" {
		if r.From, err = g.node.LoadCursor(ctx, r.Name, r.Reader, r.Partition); err != nil {
			return nil, err
		}
	}
	options := []broker.SourceOption{broker.From(cmp.Or(r.From, r.Start, info.Start))}
	if r.Follow {
		options = append(options, broker.Follow())
	}
	if ex.Continuous {
		options = append(options, broker.Until(r.Until), broker.Wait(r.Wait-time.Since(start)))
	}
	if r.SkipTrimmed {
		options = append(options, broker.SkipTrimmed(func(rows int64) {
			g.Logger.Warn("a reader missed rows that had been trimmed", "exchange", r.Name, "partition", r.Partition, "reader", r.Reader, "rows", rows)
		}))
	}
	source, err := g.node.Source(ex, r.Partition, options...)
	if err != nil && r.From != "" {
		return nil, badRequest(err) // the cursor is another partition's
	} else if err != nil {
		return nil, err
	}
	d := &download{source: source, end: func(error) { source.Close() }}
	if !ex.Open && len(ex.Producers) <= maxCursorProducers {
		d.cursorSize = bookmarkSize * len(ex.Producers)
	}
	return d, nil
}
