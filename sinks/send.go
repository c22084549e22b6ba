package sinks

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/layout"
)

// MaxBlockSize is the most that a block's Size may be. It keeps every merged
// block within Arrow's 32-bit offsets. Send bigger blocks in slices.
const MaxBlockSize = 1 << 30

var (
	errNoChoice  = errors.New("with the direct route and several partitions, send through Shuffle.Channel")
	errNotDirect = errors.New("only the direct route lets the producer choose a channel")
)

// Send implements [Sink]. If ctx ends, the error names the channel that held the most.
func (s *Shuffle) Send(ctx context.Context, block arrowblock.Block) error {
	return s.send(ctx, block, nil)
}

// TrySend implements [Sink].
func (s *Shuffle) TrySend(block arrowblock.Block) error { return s.trySend(block, nil) }

// send is for the chosen channel or, if that is nil, for the route to choose.
func (s *Shuffle) send(ctx context.Context, block arrowblock.Block, chosen *Channel) error {
	if err := ctx.Err(); err != nil && s.running.Load() {
		return err
	}
	if s.mustWait(chosen) {
		if err := s.awaitRoom(ctx, chosen); err != nil {
			return err
		}
	}
	return s.trySend(block, chosen)
}

func (s *Shuffle) trySend(block arrowblock.Block, chosen *Channel) error {
	if s.mustWait(chosen) {
		return weir.ErrFull
	}
	// This may run the caller's router, so it comes before the lock.
	if s.running.Load() && block.Len() > 0 {
		if err := s.prepare(block, chosen); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	switch {
	case s.state != weir.Running:
		cmp.Or(chosen, s.channels[0]).stats.Dropped++
		return s.refusal()
	case block.Len() == 0:
		return s.sendWithoutRows(block)
	case chosen != nil && !chosen.running():
		chosen.stats.Dropped++
		return nil
	}
	s.endIdleness()
	switch {
	case s.scatter != nil:
		s.routeRows(block)
	case s.route == KindBroadcast:
		s.broadcast(block)
	case chosen != nil:
		s.routeBlock(block, chosen)
	default:
		s.routeBlock(block, s.nextInTurn(int64(block.Size())))
	}
	if s.order != nil {
		s.order.pass()
	}
	s.askForRoom(int64(block.Size()))
	return nil
}

// prepare does all that can refuse a block, so that a send accepts the whole of it or none.
func (s *Shuffle) prepare(block arrowblock.Block, chosen *Channel) (err error) {
	if schema := block.Schema(); schema != s.checked {
		if err := layout.SameColumns(schema, s.memory.Schema); err != nil {
			return fmt.Errorf("the block does not suit the sink: %w", err)
		}
		s.checked = schema
	}
	switch {
	case block.Size() > MaxBlockSize:
		return fmt.Errorf("%w: a block of %d bytes is over the limit of 1 GiB; send it in slices", weir.ErrTooLarge, block.Size())
	case chosen != nil && s.route != KindDirect:
		return errNotDirect
	case chosen == nil && s.route == KindDirect && len(s.channels) > 1:
		return errNoChoice
	}
	if s.order != nil {
		err = s.order.check(block)
	}
	if s.scatter != nil && err == nil {
		err = s.scatter.group(block)
	}
	return err
}

// routeRows gives each channel its rows of the block that scatter has just grouped.
func (s *Shuffle) routeRows(block arrowblock.Block) {
	for partition, c := range s.channels {
		rows := s.scatter.of(partition)
		if len(rows) == 0 {
			continue
		}
		c.count(len(rows))
		if !c.running() {
			continue
		}
		s.scatter.dealer.Assign(c.outlet.batch(), block, rows)
		if s.order != nil {
			s.order.routed(c.index, int(rows[len(rows)-1]))
		}
	}
	s.scatter.dealer.Deal(block)
}

// routeBlock gives a whole block to a running channel, and to any that share its outlet.
func (s *Shuffle) routeBlock(block arrowblock.Block, c *Channel) {
	c.count(block.Len())
	c.outlet.put(block)
	if s.order != nil {
		s.order.routed(c.index, block.Len()-1)
	}
}

func (s *Shuffle) broadcast(block arrowblock.Block) {
	var served [kinds]bool // by outlet
	for _, c := range s.channels {
		if c.running() && !served[c.index] {
			served[c.index] = true
			s.routeBlock(block, c)
		} else {
			c.count(block.Len())
		}
	}
}

// turnShare is what round-robin lets one channel hold before it is passed over.
func (s *Shuffle) turnShare() int64 { return s.memory.Account.Limit() / int64(2*len(s.channels)) }

// nextInTurn returns the next running channel with room in its share for so many
// bytes, or else the one that holds the least.
func (s *Shuffle) nextInTurn(size int64) (least *Channel) {
	if len(s.channels) == 1 {
		return s.channels[0]
	}
	for range s.channels {
		c := s.channels[s.turn]
		s.turn = (s.turn + 1) % len(s.channels)
		if !c.running() {
			continue
		}
		if held := c.held(); held == 0 || held+size <= s.turnShare() {
			return c
		}
		if least == nil || c.held() < least.held() {
			least = c
		}
	}
	return least
}
