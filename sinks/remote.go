package sinks

import (
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/columnar/gather"
)

// A remote outlet sends frames to a source on another node. They stay charged to the sink until
// that node acknowledges them.
type remote struct {
	encoded[channel.RemoteWriter]
	// Rows wait either here or in the batch, never in both, which keeps them in order.
	uncopied framing.Uncopied
	// due says that the rows that wait should go as soon as the channel is idle. Sooner they
	// would only queue behind its frames, so until then they go on merging.
	due bool
	// isCrowded is set for good by that event.
	isCrowded bool
}

// crowdedBatch is what a batch aims at in a crowded sink. Larger ones would be flushed and grown again
// all the time, which copies every row once more. These cost a tenth of the speed of a sink that is alone.
const crowdedBatch = 124 << 10

func (r *remote) put(item arrowblock.Block) {
	if time, ok := item.Watermark(); ok {
		r.flush()
		r.sendSchema()
		for _, w := range r.writers {
			w.PushWatermark(time)
		}
		return
	}
	size := r.BatchSize()
	kept := r.keepUncopied(item, size)
	if !kept {
		r.uncopied.Flush(r.encoder, r)
		r.putRows(item, size)
	} else if r.uncopied.Size() > 0 && r.isIdle() {
		r.flush()
	}
	r.due = r.due || !r.rows.MostlyRepeats()
}

func (r *remote) keepUncopied(block arrowblock.Block, size int) bool {
	if !r.encoder.Suits(block, size) {
		return false
	}
	r.rows.FlushKeepingMemory()
	return r.uncopied.Add(r.encoder, block, size, r)
}

func (r *remote) handle(e event) {
	switch e {
	case mustFlush:
		r.flush()
	case closing:
		r.flush()
		r.sendSchema()
	case crowded:
		r.isCrowded = true
	case overdue, drained:
		r.due = r.due || e == overdue
		if _, waiting := r.bytes(); r.due && (waiting == 0 || r.isIdle()) {
			r.flush()
		}
	}
}

func (r *remote) flush() {
	r.uncopied.Flush(r.encoder, r)
	r.rows.Flush()
	r.due = false
}

func (r *remote) bytes() (sent, waiting int64) {
	return r.sent, int64(r.rows.Size() + r.uncopied.Size())
}

func (r *remote) remove(w channel.Writer) {
	r.encoded.remove(w)
	if len(r.writers) == 0 {
		r.uncopied.Discard(r.encoder)
	}
}

// BatchSize implements [framing.Destination]. A source asks for frames that fit its memory.
func (r *remote) BatchSize() int {
	size := r.encoder.BatchSize
	if r.isCrowded {
		size = min(size, crowdedBatch)
	}
	for _, w := range r.writers {
		if wanted := w.FrameSize(); wanted > 0 {
			size = min(size, wanted)
		}
	}
	return size
}

// TakeBatch implements [framing.Destination].
func (r *remote) TakeBatch(rows *gather.Buffer) {
	r.due = false // the rows that follow have not waited yet
	r.encoded.TakeBatch(rows)
}
