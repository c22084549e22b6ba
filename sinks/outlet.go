package sinks

import (
	"slices"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/framing"
)

// An outlet is the way into a channel: local.go, remote.go or stored.go. In a broadcast the
// channels of one kind share an outlet, so that a block is encoded and charged once.
//
// What an outlet is given reaches its channels in that order. The Shuffle's lock guards it.
type outlet interface {
	// put takes a whole block of rows, or a watermark. It retains what it needs.
	put(item arrowblock.Block)
	// batch returns where rows that are routed by key collect.
	batch() *framing.Batch
	handle(event)
	// add gives it a further channel, if that is of its kind.
	add(channel.Writer) bool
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
	// sinkFull says that the producer waits for memory.
	sinkFull
)

// ends is what all outlets have: the channels that are still running, and their batch.
type ends[W channel.Writer] struct {
	writers []W
	rows    *framing.Batch
	sent    int64
}

func (e *ends[W]) batch() *framing.Batch { return e.rows }

func (e *ends[W]) bytes() (sent, waiting int64) { return e.sent, int64(e.rows.Size()) }

func (e *ends[W]) add(end channel.Writer) bool {
	w, ok := end.(W)
	if ok {
		e.writers = append(e.writers, w)
	}
	return ok
}

func (e *ends[W]) remove(w channel.Writer) {
	e.writers = slices.DeleteFunc(e.writers, func(other W) bool { return channel.Writer(other) == w })
	if len(e.writers) == 0 {
		e.rows.Discard()
	}
}
