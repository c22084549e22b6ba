package sinks

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/layout"
)

// MaxBlockSize is the most that a block's Size may be. It keeps every merged
// block within Arrow's 32-bit offsets. Send bigger blocks in slices.
const MaxBlockSize = 1 << 30

var (
	errNoChoice  = errors.New("with the direct route and several partitions, send through Shuffle.Channel")
	errNotDirect = errors.New("only the direct route lets the producer choose a channel")
)

// Ready implements [Sink].
func (s *Shuffle) Ready() <-chan struct{} { return s.room.Wait() }

// OnReady implements [Sink].
func (s *Shuffle) OnReady(wake func()) { s.room.OnOpen(wake) }

// Send implements [Sink]. If ctx ends, the error names the channel that held the most.
func (s *Shuffle) Send(ctx context.Context, block arrowblock.Block) error {
	return s.send(ctx, block, nil)
}

// TrySend implements [Sink].
func (s *Shuffle) TrySend(block arrowblock.Block) error { return s.trySend(block, nil) }

func (s *Shuffle) send(ctx context.Context, block arrowblock.Block, to *Channel) error {
	if err := ctx.Err(); err != nil && s.running.Load() {
		return err
	}
	if s.fullFor(to) {
		if err := s.awaitRoom(ctx, to); err != nil {
			return err
		}
	}
	return s.trySend(block, to)
}

func (s *Shuffle) awaitRoom(ctx context.Context, to *Channel) error {
	var ended <-chan struct{}
	if to != nil {
		ended = to.ended.Wait()
	}
	select {
	case <-s.room.Wait():
		return nil
	case <-ended:
		return nil
	case <-ctx.Done():
		return s.blame(fmt.Errorf("waiting for room: %w", ctx.Err()))
	}
}

// fullFor reports whether a send must wait. Only a send can make it true.
func (s *Shuffle) fullFor(to *Channel) bool {
	return !s.room.IsOpen() && (to == nil || !to.ended.IsOpen())
}

// trySend routes a block, or gives it to the chosen channel if there is one.
func (s *Shuffle) trySend(block arrowblock.Block, to *Channel) error {
	if s.fullFor(to) {
		return weir.ErrFull
	}
	// This may run the caller's router, so it comes before the lock.
	if s.running.Load() && block.Len() > 0 {
		if err := s.prepare(block, to); err != nil {
			return err
		}
	}
	s.lock()
	defer s.unlock()
	switch {
	case s.state != weir.Running:
		if to == nil {
			to = s.channels[0]
		}
		to.stats.Dropped++
		return s.refusal()
	case to != nil && !to.running() && block.Len() > 0:
		to.stats.Dropped++
		return nil
	case block.Len() == 0:
		s.forward(block)
		return nil
	case s.scatter != nil:
		s.scatter.deal(block, s.channels)
	case s.route == KindBroadcast:
		s.sendWhole(block, s.channels...)
	case to != nil:
		s.sendWhole(block, to)
	default:
		s.sendWhole(block, s.nextInTurn(int64(block.Size())))
	}
	if s.line != nil {
		s.passRows()
	}
	s.askForRoom(int64(block.Size()))
	return nil
}

func (s *Shuffle) prepare(block arrowblock.Block, to *Channel) (err error) {
	if schema := block.Schema(); schema != s.checked {
		if err := layout.SameColumns(schema, s.schema); err != nil {
			return fmt.Errorf("the block does not suit the sink: %w", err)
		}
		s.checked = schema
	}
	switch {
	case block.Size() > MaxBlockSize:
		return fmt.Errorf("%w: a block of %d bytes is over the limit of 1 GiB; send it in slices", weir.ErrTooLarge, block.Size())
	case to != nil && s.route != KindDirect:
		return errNotDirect
	case to == nil && s.route == KindDirect && len(s.channels) > 1:
		return errNoChoice
	}
	if s.line != nil {
		s.keys, err = s.line.Keys(block)
	}
	if s.scatter != nil && err == nil {
		err = s.scatter.sort(block)
	}
	return err
}
