package sinks

import (
	"slices"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/memory/budget"
)

// An outlet is the way into a channel: local.go, remote.go or stored.go. In a broadcast the
// channels of one kind share an outlet, so that a block is encoded and charged once.
//
// What an outlet is given reaches its channels in that order. The Shuffle's lock guards it.
type outlet interface {
	// put takes a whole block of rows, or the watermark of an order in time. It retains what it needs. Rows that
	// are routed by key do not come this way, but through batch.
	put(item arrowblock.Block)
	// putNote takes the block of a framing.Note while no row waits, for so many holders of its charge.
	putNote(note arrowblock.Block, charge budget.Charge)
	noteHolders() int
	// batch returns where rows that are routed by key collect.
	batch() *framing.Batch
	handle(event)
	// suits reports whether a channel is of its kind, and add gives it such a one.
	suits(channel.Writer) bool
	add(channel.Writer)
	// remove takes one away. Rows that wait when the last is removed are dropped.
	remove(channel.Writer)
	// bytes returns how much it has passed to each channel, and how much still waits in it.
	bytes() (sent, waiting int64)
}

// An event is something that may make an outlet pass on the rows that wait in it.
type event int

const (
	// mustFlush is for when no row may wait, and their memory is wanted back.
	mustFlush event = iota
	// closing is mustFlush before the end of a channel.
	closing
	// overdue says that rows have waited for FlushInterval.
	overdue
	// drained says that a channel has nothing left to send.
	drained
	// hurry says that the producer waits for memory or has flushed, so no more rows are about to come.
	hurry
	// crowded says that other sinks leave too little memory for a full batch for each channel.
	crowded
)

// outletBase is what all outlets have: the channels that are still running, and their batch.
type outletBase[W channel.Writer] struct {
	writers []W
	rows    *framing.Batch
	sent    int64
}

func (e *outletBase[W]) batch() *framing.Batch { return e.rows }

func (e *outletBase[W]) noteHolders() int { return len(e.writers) }

func (e *outletBase[W]) bytes() (sent, waiting int64) { return e.sent, int64(e.rows.Size()) }

func (e *outletBase[W]) suits(end channel.Writer) bool {
	_, ok := end.(W)
	return ok
}

func (e *outletBase[W]) add(end channel.Writer) { e.writers = append(e.writers, end.(W)) }

func (e *outletBase[W]) remove(w channel.Writer) {
	e.writers = slices.DeleteFunc(e.writers, func(other W) bool { return channel.Writer(other) == w })
	if len(e.writers) == 0 {
		e.rows.Discard()
	}
}
