package sinks

import (
	"context"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/support/gate"
)

// A Channel leads from a [Shuffle] to the source of one partition. It shares the
// Shuffle's memory, and so its Ready, and its one sending goroutine.
type Channel struct {
	shuffle *Shuffle // which its exported methods only call
	end     channel.Writer
	outlet  outlet
	index   int       // of that outlet among the Shuffle's
	stopped gate.Gate // opens when it is no longer running

	// stats also has its state. The Shuffle's lock guards it.
	stats weir.ChannelStats
}

// Send is [Sink.Send] to this channel alone, for the [Direct] route. If the
// channel has ended, it drops the block. A marker or a watermark goes to all channels.
func (c *Channel) Send(ctx context.Context, block arrowblock.Block) error {
	return c.shuffle.send(ctx, block, c.choiceFor(block))
}

// TrySend is Send, but returns [weir.ErrFull] instead of waiting.
func (c *Channel) TrySend(block arrowblock.Block) error {
	return c.shuffle.trySend(block, c.choiceFor(block))
}

// choiceFor returns nil for a block that may become a note, which needs room even if this
// channel has ended.
func (c *Channel) choiceFor(block arrowblock.Block) *Channel {
	_, isKeyWatermark := block.KeyWatermark()
	if s := c.shuffle; isKeyWatermark || block.Len() == 0 && (s.markers || s.eventTime != nil) {
		return nil
	}
	return c
}

// CloseSend ends the stream on this channel, with any route. Rows routed to it
// later are dropped. When no channel is left running, the Shuffle is flushing.
func (c *Channel) CloseSend() { c.shuffle.closeSend(c) }

// State returns how far the channel has come. One whose reader has closed early
// is finished, so a producer can stop making rows for it.
func (c *Channel) State() weir.State { return c.shuffle.current(&c.stats.State) }

func (c *Channel) running() bool { return c.stats.State == weir.Running }

// count notes rows that are routed here.
func (c *Channel) count(rows int) {
	if c.running() {
		c.stats.Rows += int64(rows)
	} else {
		c.stats.Dropped++
	}
}

// ownStats returns all but what the channel's end knows.
func (c *Channel) ownStats() weir.ChannelStats {
	stats := c.stats
	if c.running() { // later, a shared outlet goes on without it
		stats.Bytes, stats.Held = c.outlet.bytes()
	}
	return stats
}

// held returns how much of the sink's memory waits for this channel's reader.
func (c *Channel) held() int64 {
	_, waiting := c.outlet.bytes()
	return c.end.Held() + waiting
}
