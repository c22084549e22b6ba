package sinks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/budget"
	"github.com/weir/weir/internal/gather"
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

// sendWhole gives a block to channels: one, or all of a broadcast. Local ones
// share the block, and remote ones a batch.
func (s *Shuffle) sendWhole(block arrowblock.Block, channels ...*Channel) {
	var remote *batch
	locals := 0
	for _, c := range channels {
		if s.line != nil {
			c.told = s.keys[len(s.keys)-1]
		}
		switch {
		case !c.admit(block.Len()):
		case c.remote != nil:
			remote = c.batch
		default:
			locals++
		}
	}
	if remote != nil {
		remote.addWhole(block)
	}
	if locals == 0 {
		return
	}
	// A small slice is copied, so that it does not keep a big block alive.
	if block.Retained() > 2*block.Size()+s.slack {
		rec := gather.Copy(block.Record(), gather.All(block.Record()), s.blockMemory)
		block = arrowblock.New(rec)
		rec.Release()
		defer block.Release()
	}
	charge := s.chargeLocal(s.footprint(block), locals)
	for _, c := range channels {
		if c.running() && c.remote == nil {
			c.pushLocal(block, charge)
		}
	}
}

// chargeLocal pays ahead once small blocks come thick and fast. Not with several
// channels, as each may then keep a lot that its reader has taken.
func (s *Shuffle) chargeLocal(size int64, holders int) budget.Charge {
	const thick = 64
	if s.streak++; s.streak > thick && s.prepaid < size && len(s.channels) == 1 {
		if lot := s.account.Lot(); lot > 4*size && s.account.TryTake(lot) {
			s.prepaid += lot
		}
	}
	if s.prepaid < size {
		return s.account.Charge(size, holders)
	}
	s.prepaid -= size
	return s.account.Prepaid(size)
}

func (s *Shuffle) refund() {
	s.account.Add(-s.prepaid)
	s.prepaid, s.streak = 0, 0
}

func (s *Shuffle) footprint(block arrowblock.Block) int64 { return int64(block.Retained() + s.slack) }

// share is what round-robin lets one of n channels hold before it is passed over.
func (s *Shuffle) share(n int) int64 { return s.account.Limit() / int64(2*n) }

// nextInTurn returns the next running channel with room in its share for so many
// bytes, or else the one that holds the least.
func (s *Shuffle) nextInTurn(size int64) *Channel {
	n := len(s.channels)
	if n == 1 {
		return s.channels[0]
	}
	var least *Channel
	for range n {
		c := s.channels[s.turn]
		s.turn = (s.turn + 1) % n
		if !c.running() {
			continue
		}
		if held := c.held(); held == 0 || held+size <= s.share(n) {
			return c
		}
		if least == nil || c.held() < least.held() {
			least = c
		}
	}
	return least
}

// askForRoom makes the sink full unless another block like the last one fits.
func (s *Shuffle) askForRoom(next int64) {
	s.chargeStaged()
	if (s.staged > 0 || s.prepaid > 0 || s.line != nil) && s.flushTimer == nil {
		s.flushTimer = time.AfterFunc(s.flushInterval, func() {
			s.lock()
			defer s.unlock()
			s.flushTimer = nil
			s.flushDue()
		})
	}
	if s.prepaid > next || s.account.Ask(max(1, min(next, s.account.Limit()/4))) {
		return
	}
	s.refund()
	// Readers cannot free what still waits in batches. While that is the lesser
	// part, let it fill further.
	if s.line != nil || 2*s.staged >= s.account.Stats().Used {
		s.flush()
	}
	s.noteFull()
	s.onFull()
}

func (s *Shuffle) flush() {
	s.refund()
	for _, c := range s.channels {
		c.batch.flush()
	}
	if s.line != nil {
		s.sendWatermarks()
	}
}

// flushDue is flush once FlushInterval has passed. Rows that would only queue behind their
// channel's frames go on merging until those have been acknowledged.
func (s *Shuffle) flushDue() {
	// Round-robin must not leave memory with a stalled channel, as it goes on without it.
	if s.line != nil || s.stored || s.route == KindRoundRobin {
		s.flush()
		return
	}
	s.refund()
	for _, c := range s.channels {
		c.batch.due = true
		c.batch.flushIfIdle()
	}
}

func (s *Shuffle) chargeStaged() {
	s.account.Add(s.staged - s.charged)
	s.charged = s.staged
}
