package sinks

import (
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
)

// A stored outlet writes frames to a store. They stay charged to the sink until the store has
// them. Each is one record batch, since a cursor may point into it.
type stored struct {
	encoded[channel.StoredWriter]
}

// put drops a watermark: no stored producer waits for a reader, so no merge can hold one up.
func (s *stored) put(item arrowblock.Block) {
	if item.Len() > 0 {
		s.putRows(item, s.BatchSize())
	}
}

// noteHolders is zero for the same reason. A watermark is the only note that a stored exchange allows.
func (s *stored) noteHolders() int { return 0 }

func (s *stored) handle(e event) {
	switch e {
	case mustFlush, overdue: // the store's writer holds frames back itself, so a channel may never be idle
		s.rows.Flush()
	case closing:
		s.rows.Flush()
		s.sendSchema()
	case hurry:
		for _, w := range s.writers {
			w.Hurry()
		}
	}
}

// BatchSize implements [framing.Destination].
func (s *stored) BatchSize() int { return s.encoder.BatchSize }
