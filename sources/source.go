// Package sources is the reader's side of an exchange.
//
// A [Source] yields the blocks of one or more channels, local or remote. Get one
// from broker.Node.Source, and join several with [Gather] or [Merge].
package sources

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/gammazero/deque"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/columnar/sorting"
	"github.com/weir/weir/internal/memory/budget"
)

// A Source yields the rows of its channels: those of each channel in the order
// sent, and the channels interleaved or, in a sorted exchange, merged.
// It ends cleanly only when every channel has. If one fails, the Source fails and
// aborts the rest, and reading returns the same error from then on.
//
// In an exchange with Markers it aligns them: once a producer has given a marker, its later rows
// wait until all others have given the same one, or ended. Markers that differ are [weir.ErrMismatch].
//
// One goroutine at a time reads. Close, Abort, OnReady and Stats may be called from
// anywhere. A Source holds memory, and its producers, until it has ended or is closed.
type Source struct {
	roster *roster // nil unless the exchange is open
	// These two are nil in a Source of other sources.
	account *budget.Account
	onEnd   func(weir.Stats, error)
	turns   turns[*input]
	timed   bool          // its producers must agree on the time column
	order   sorting.Order // that its rows are known to be in; if it has one, it passes on its one input's watermarks
	// unsortedWatermarks says that it yields the least watermark of its inputs.
	unsortedWatermarks bool
	// oneChannel says that its only input is a channel of nothing but rows, which needs no turns while it has any.
	oneChannel bool

	// The lock order is source, node, channel, pool. Channels signal through turns.
	mu     sync.Mutex
	inputs []*input      // which change only in an open exchange
	schema *arrow.Schema // of the first producer heard from
	// pending has the markers and watermarks to yield next. No input is read until it is empty.
	pending   deque.Deque[arrowblock.Block]
	current   *input // has had its turn come, and has a block
	last      *input // gave the last block that was returned; nil if that was the work of several
	open      int    // inputs that have not ended
	alignment alignment
	eventTime eventTime // as the reader will know it once pending is empty
	state     weir.State
	err       error // what reading returns in a terminal state
}

func (s *Source) start(inputs ...*input) *Source {
	s.eventTime = beforeAllTime
	s.unsortedWatermarks = slices.ContainsFunc(inputs, func(in *input) bool { return in.unsortedWatermarks })
	for _, in := range inputs {
		s.add(in)
	}
	return s
}

func (s *Source) add(in *input) {
	in.eventTime, in.index = beforeAllTime, len(s.inputs)
	s.inputs, s.open = append(s.inputs, in), s.open+1
	s.turns.add(in)
	in.watch(func() { s.turns.add(in) })
}

// Next returns the next block, or [io.EOF] after the last. The block no longer waits in
// the channel, and is valid until the caller releases it, even after Close. If ctx ends
// first, Next may be repeated.
//
// A block has at least one row, except for the watermarks of a sorted exchange or a [Merge], the
// markers of an exchange with Markers, and the watermarks and idle blocks of one with Watermarks.
// See [arrowblock.Block.Watermark], [arrowblock.Block.KeyWatermark],
// [arrowblock.Block.Marker] and [arrowblock.Block.Idle].
func (s *Source) Next(ctx context.Context) (arrowblock.Block, error) {
	for {
		if err := ctx.Err(); err != nil {
			return arrowblock.Block{}, err
		}
		if block, err := s.TryNext(); err == nil || !errors.Is(err, weir.ErrEmpty) {
			return block, err
		}
		if err := s.wait(ctx); err != nil {
			return arrowblock.Block{}, err
		}
	}
}

func (s *Source) wait(ctx context.Context) error {
	select {
	case <-s.turns.gate.Bell():
		return nil
	case <-ctx.Done():
		return nested{s}.blame(fmt.Errorf("waiting for a block: %w", ctx.Err()))
	}
}

// TryNext is Next, but returns [weir.ErrEmpty] instead of waiting.
func (s *Source) TryNext() (arrowblock.Block, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.oneChannel && s.schema != nil && s.current == nil && s.err == nil {
		block, err := s.inputs[0].take()
		if err == nil && block.Len() > 0 {
			return s.relabel(s.inputs[0], block)
		}
		block.Release() // the channel is still in line, and repeats any error there
	}
	for {
		if err := s.findNext(); err != nil {
			return arrowblock.Block{}, err
		}
		if s.pending.Len() > 0 {
			s.last = nil
			if len(s.inputs) == 1 {
				s.last = s.inputs[0]
			}
			return s.pending.PopFront(), nil
		}
		in := s.current
		s.current = nil
		block, err := in.take()
		s.turns.add(in)
		if err == nil && block.Len() > 0 {
			return s.relabel(in, block)
		} else if err == nil {
			err = s.takeWithoutRows(in, block)
		}
		// An input may turn out to have had only what it keeps to itself, such as a watermark.
		if err != nil && !errors.Is(err, weir.ErrEmpty) && !errors.Is(err, io.EOF) {
			return arrowblock.Block{}, s.fail(err)
		}
	}
}

// relabel gives a block the Source's own schema.
func (s *Source) relabel(in *input, block arrowblock.Block) (arrowblock.Block, error) {
	s.last = in
	// A local producer's blocks may differ in metadata from one another, too.
	if err := s.adoptSchema(in, block.Schema()); err != nil || !in.relabel {
		return block, err
	}
	defer block.Release()
	rec := array.NewRecord(s.schema, block.Record().Columns(), int64(block.Len()))
	defer rec.Release()
	return arrowblock.New(rec), nil
}

// findNext returns nil once pending or current has a block, or else what TryNext should.
func (s *Source) findNext() error {
	for s.err == nil && s.current == nil && s.pending.Len() == 0 {
		if s.open == 0 {
			s.stop(weir.Finished, io.EOF, nil)
			break
		}
		in, ok := s.turns.next()
		if !ok {
			return weir.ErrEmpty
		}
		if in.paused { // it is not read, but its failure must not wait for the others
			if err := in.failure(); err != nil {
				return s.fail(err)
			}
		}
		if in.ended || in.paused {
			continue
		}
		schema, err := in.peek()
		if mismatch := s.adoptSchema(in, schema); mismatch != nil {
			return mismatch
		}
		switch {
		case err == nil:
			s.current = in
		case errors.Is(err, io.EOF):
			in.ended, in.starved = true, s.turns.gate.TimeShut()
			s.open--
			if s.roster != nil {
				s.roster.retire(in)
			}
			s.queueEventTime()
			s.queueMarker()
		case !errors.Is(err, weir.ErrEmpty):
			return s.fail(err)
		}
	}
	return s.err
}

// adoptSchema takes the first schema for the Source's own. It fails the Source if a later one has other columns.
func (s *Source) adoptSchema(in *input, schema *arrow.Schema) error {
	if schema == nil || schema == in.checked {
		return nil
	}
	if s.schema == nil {
		s.schema = schema
	}
	if err := sorting.SameColumns(schema, s.schema, s.timed && in.checked == nil); err != nil {
		return s.fail(in.blame(fmt.Errorf("this producer does not match the others: %w", err)))
	}
	in.checked, in.relabel = schema, !schema.Equal(s.schema) || !schema.Metadata().Equal(s.schema.Metadata())
	return nil
}

// Ready returns a channel that is closed once TryNext may have something other
// than ErrEmpty to say. It can fire in vain, as when one of several channels ends.
func (s *Source) Ready() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.findNext() // TryNext repeats any error
	return s.turns.gate.Wait()
}

// OnReady has wake called, on a goroutine of its own, each time the Source
// becomes ready after TryNext has returned ErrEmpty. It replaces the previous
// function.
func (s *Source) OnReady(wake func()) { s.turns.gate.OnOpen(wake) }

// Schema waits until a producer has been heard from, and returns the schema that
// all blocks will have. A partition with no rows has one too.
func (s *Source) Schema(ctx context.Context) (*arrow.Schema, error) {
	for {
		schema, err := nested{s}.peek()
		switch {
		case schema != nil:
			return schema, nil
		case errors.Is(err, io.EOF):
			return nil, errNoSchema
		case !errors.Is(err, weir.ErrEmpty):
			return nil, err
		}
		if err := s.wait(ctx); err != nil {
			return nil, err
		}
	}
}

// All yields each block, and then the error if the Source did not end cleanly.
// It releases a block when the loop's body ends: Retain one to keep it. Leaving the
// loop early does not close the Source.
func (s *Source) All(ctx context.Context) iter.Seq2[arrowblock.Block, error] {
	return func(yield func(arrowblock.Block, error) bool) {
		for more := true; more; {
			block, err := s.Next(ctx)
			more = !errors.Is(err, io.EOF) && yield(block, err) && err == nil
			block.Release()
		}
	}
}

// Close says that the reader wants no more, as a LIMIT does. Its channels finish
// normally, and their producers go on for other readers. Reading afterwards
// gives [weir.ErrClosed]. Close has no effect on a Source that has ended.
func (s *Source) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(weir.Finished, weir.ErrClosed, nil)
}

// Abort fails the Source, and its producers, with cause.
func (s *Source) Abort(cause error) {
	cause = channel.Cause(cause)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(weir.Aborted, cause, cause)
}

func (s *Source) fail(err error) error {
	s.stop(weir.Failed, err, err)
	return err
}

// stop enters a terminal state, in which reading returns err.
func (s *Source) stop(state weir.State, err, cause error) {
	if s.state.Terminal() {
		return
	}
	s.state, s.err, s.current = state, err, nil
	s.pending.Clear() // those blocks are on the Go heap
	for _, in := range s.inputs {
		in.stop(cause)
	}
	if s.roster != nil {
		s.roster.resetTimer()
	}
	s.turns.openForGood()
	if s.onEnd != nil {
		last := weir.Stats{State: state}
		s.addOwnStats(&last)
		s.onEnd(last, cause)
	}
}
