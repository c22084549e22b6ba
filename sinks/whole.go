package sinks

import (
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/budget"
	"github.com/weir/weir/internal/gather"
)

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
