// Package sinks is the producer's side of an exchange.
//
// A [Shuffle] routes a producer's blocks into one [Channel] for each partition,
// local or remote. Get one from broker.Node.Sink. [Chain] makes a [Sink] that
// calls the next operator directly.
package sinks

import (
	"context"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
)

// A Sink takes the blocks of one producer.
//
// One goroutine at a time calls Send, TrySend, Mark and Idle. Every other method may be
// called from anywhere, and never waits behind a blocked Send.
//
//	               running            after CloseSend    closed or finished   aborted or failed
//	Ready          fires on room      fired              fired                fired
//	Send, TrySend  accepts            drops; nil         drops; nil           the cause
//	CloseSend      ends the stream    no effect          no effect            no effect
//	Close, Abort   discards, stops    discards, stops    no effect            no effect
//
// Only this package implements Sink, so that it can gain methods.
type Sink interface {
	// Send waits for room, then accepts the whole block. If ctx ends first it has
	// accepted none of it, and may be repeated. The sink retains what it needs:
	// the caller still releases the block.
	//
	// In a sorted exchange a block with a row out of order is refused whole, with
	// [weir.ErrUnsorted].
	//
	// Send also takes the blocks of no rows that a source yields, so a task forwards them as it
	// does rows. A marker is as in Mark, and an idle block as in Idle. A watermark goes to every
	// reader within FlushInterval, unless a later one replaces it first. It is ignored if it is
	// no further than the last, or the exchange has no Order, SortBy or Watermarks.
	Send(ctx context.Context, block arrowblock.Block) error
	// TrySend is Send, but returns [weir.ErrFull] instead of waiting.
	TrySend(block arrowblock.Block) error
	// Ready returns a channel that is closed once the next TrySend will not
	// return ErrFull. Call it again after each send.
	Ready() <-chan struct{}
	// OnReady has wake called, on a goroutine of its own, each time the sink stops
	// being full. It replaces the previous function.
	OnReady(wake func())

	// Mark puts a marker on every channel, after all rows and watermarks sent so far and before
	// any later ones, and flushes. It waits for room as Send does. The exchange must have Markers,
	// and every producer gives the same payloads, of up to [MaxMarkerSize], in the same order.
	Mark(ctx context.Context, payload []byte) error
	// Idle tells readers not to hold their watermark back for this producer, until it next sends
	// rows or a watermark. It never waits, and has no effect unless the exchange has Watermarks.
	Idle()
	// Flush passes on the rows and the watermark that wait to be merged with later ones. It
	// does not wait for them to arrive.
	Flush()

	// CloseSend says that no more blocks will come.
	CloseSend()
	// Finish is CloseSend, then waits until Done and returns Err.
	Finish(ctx context.Context) error
	// Close ends the sink and returns its memory. Before it has finished, that
	// discards blocks, and readers left short fail with [weir.ErrTruncated].
	Close()
	// Abort ends the sink, returns its memory, and fails its readers with cause.
	Abort(cause error)

	// Done is closed once the sink is in a terminal state and holds no memory. That
	// comes without CloseSend if all readers close: then stop producing.
	Done() <-chan struct{}
	// Err is nil until Done, and stays nil if the sink finished. Otherwise it is
	// the cause, which after an early Close is [weir.ErrClosed].
	Err() error
	// State returns how far the sink has come.
	State() weir.State
	// Listen adds a listener, which also hears what has already happened.
	Listen(listener Listener)
	// Stats returns a snapshot.
	Stats() weir.Stats

	sealed()
}

// A Listener follows a sink, and so the task that feeds it. It hears
// [weir.Flushing] when the blocks have ended, then the terminal state with the
// sink's Err: each once, and in that order. A sink that is aborted or fails while
// running has no end of blocks.
//
// It runs on a goroutine of its own and under no lock, so it may call anything.
type Listener func(state weir.State, err error)
