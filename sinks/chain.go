package sinks

import (
	"context"
	"errors"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/support/gate"
)

// ErrStop is how a chained function says that it wants no more blocks, as a
// reader does by closing its source. The sink finishes normally.
var ErrStop = errors.New("the reader wants no more blocks")

// Chain returns a sink that hands each block, watermark or marker to next, on the producer's
// goroutine. It holds no memory and is never full, but every call that hands something on, even
// TrySend or Idle, lasts as long as next does.
//
// The block is valid during the call; next retains it to keep it. An error from
// next, other than [ErrStop], fails the sink. So does that of a cancelled Send,
// which here cannot be repeated: next may have done part of its work. Its
// context is that of Send, and also ends when the sink is closed or aborted.
func Chain(next func(ctx context.Context, block arrowblock.Block) error) Sink {
	c := &chain{next: next, stats: weir.ChannelStats{Type: "chained", Matched: true}}
	c.init()
	return c
}

type chain struct {
	life
	next   func(context.Context, arrowblock.Block) error
	cancel context.CancelFunc // of the call in progress, if there is one
	stats  weir.ChannelStats
}

func (c *chain) Send(ctx context.Context, block arrowblock.Block) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != weir.Running {
		c.stats.Dropped++
		return c.refusal()
	}
	_, isWatermark := block.Watermark()
	_, isKeyWatermark := block.KeyWatermark()
	_, isMarker := block.Marker()
	if ctx.Err() != nil || block.Len() == 0 && !isWatermark && !isKeyWatermark && !isMarker && !block.Idle() {
		return ctx.Err()
	}
	c.stats.Rows += int64(block.Len())
	c.stats.Bytes += int64(block.Size())

	switch err := c.call(ctx, block); {
	case err != nil && !errors.Is(err, ErrStop):
		c.stop(weir.Failed, channel.Cause(err))
	case err != nil || c.state == weir.Flushing:
		c.stop(weir.Finished, nil)
	}
	return c.refusal()
}

// call runs next without the lock.
func (c *chain) call(ctx context.Context, block arrowblock.Block) error {
	ctx, cancel := context.WithCancel(ctx)
	c.cancel = cancel
	c.mu.Unlock()
	defer func() {
		cancel()
		c.mu.Lock()
		c.cancel = nil
	}()
	return c.next(ctx, block)
}

func (c *chain) stop(state weir.State, err error) {
	if c.state.Terminal() {
		return
	}
	c.terminate(state, err)
	if c.cancel != nil {
		c.cancel()
	}
	close(c.done)
}

func (c *chain) TrySend(block arrowblock.Block) error { return c.Send(context.Background(), block) }
func (c *chain) Ready() <-chan struct{}               { return gate.Fired }
func (c *chain) OnReady(func())                       {}

func (c *chain) Flush() {}

// Mark and Idle hand on a block of no columns, as a chain has no schema.
func (c *chain) Mark(ctx context.Context, payload []byte) error {
	return c.Send(ctx, arrowblock.NewMarker(framing.NoColumns, payload))
}

func (c *chain) Idle() { _ = c.TrySend(arrowblock.NewIdle(framing.NoColumns)) } // the next call repeats any error

func (c *chain) CloseSend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endBlocks()
	if c.state == weir.Flushing && c.cancel == nil {
		c.stop(weir.Finished, nil)
	}
}

func (c *chain) Finish(ctx context.Context) error {
	c.CloseSend()
	return c.wait(ctx)
}

func (c *chain) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.state.Terminal() {
		c.closed = true
		c.stop(weir.Aborted, weir.ErrClosed)
	}
}

func (c *chain) Abort(cause error) {
	cause = channel.Cause(cause)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop(weir.Aborted, cause)
}

func (c *chain) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *chain) State() weir.State { return c.Stats().State }

func (c *chain) Stats() weir.Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats.State = c.state
	return weir.Stats{State: c.state, Channels: []weir.ChannelStats{c.stats}}
}
