package sinks

import (
	"context"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/budget"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/gate"
	"github.com/weir/weir/internal/gather"
	"github.com/weir/weir/internal/layout"
	"github.com/weir/weir/internal/queue"
)

// A Channel leads from a [Shuffle] to the source of one partition. It shares the
// Shuffle's memory, and so its Ready, and its one sending goroutine.
type Channel struct {
	shuffle *Shuffle
	end     channel.End
	// end again, as one of these two.
	local  queue.Writer
	remote channel.Outlet
	ended  gate.Gate // opens when it is no longer running

	// Guarded by the Shuffle's lock.
	batch *batch
	stats weir.ChannelStats
	told  int64 // in a sorted exchange, the key of its last row or watermark
}

// Send is [Sink.Send] to this channel alone, for the [Direct] route. If the
// channel has ended, it drops the block.
func (c *Channel) Send(ctx context.Context, block arrowblock.Block) error {
	return c.shuffle.send(ctx, block, c)
}

// TrySend is Send, but returns [weir.ErrFull] instead of waiting.
func (c *Channel) TrySend(block arrowblock.Block) error { return c.shuffle.trySend(block, c) }

// CloseSend ends the stream on this channel, with any route. Rows routed to it
// later are dropped. When no channel is left running, the Shuffle is flushing.
func (c *Channel) CloseSend() { c.shuffle.closeSend(c) }

// State returns how far the channel has come. One whose reader has closed early
// is finished, so a producer can stop making rows for it.
func (c *Channel) State() weir.State {
	c.shuffle.lock()
	defer c.shuffle.unlock()
	return c.stats.State
}

func (c *Channel) running() bool { return c.stats.State == weir.Running }

// admit counts rows that are routed here, and reports whether they are wanted.
func (c *Channel) admit(rows int) bool {
	if !c.running() {
		c.stats.Dropped++
		return false
	}
	c.stats.Rows += int64(rows)
	return true
}

func (c *Channel) pushLocal(block arrowblock.Block, charge budget.Charge) {
	c.stats.Bytes += int64(block.Size())
	block.Retain()
	c.local.Push(block, charge)
}

// pushPacked is pushLocal for rows that wait packed, and that the reader makes a block of.
func (c *Channel) pushPacked(rows *gather.Buffer) {
	const objects = 128 // about what the closure and the place in the queue take
	// The reader counts its block's Size, which rows.Size does not equal.
	view := rows.View()
	c.stats.Bytes += int64(layout.Size(view))
	view.Release()
	packed, mem := rows.Pack(), c.shuffle.blockMemory
	c.local.PushPacked(func() arrowblock.Block {
		rec := packed.Record(mem)
		defer rec.Release()
		return arrowblock.New(rec)
	}, c.shuffle.account.Charge(int64(packed.Held()+objects), 1))
}

func (c *Channel) held() int64 {
	if c.remote != nil {
		return c.remote.Held() + int64(c.batch.size())
	}
	return c.local.Status().Held + int64(c.batch.size())
}

func (c *Channel) closeSend() {
	if c.remote != nil {
		c.remote.CloseSend()
	} else {
		c.local.CloseSend()
	}
	c.enter(weir.Flushing)
}

// enter moves to a later state.
func (c *Channel) enter(state weir.State) {
	if c.running() {
		c.ended.Set(true)
		c.shuffle.open--
		c.batch.leave(c)
	}
	if c.stats.State = state; state.Terminal() {
		c.shuffle.live--
	}
}
