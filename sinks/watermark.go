package sinks

import "github.com/weir/weir/arrowblock"

// In a sorted exchange a reader cannot pass a channel that has nothing. So a sink
// tells every channel how far it has come whenever it flushes: on becoming full,
// and after the flush interval. The producer that is furthest behind can then
// always move, whatever the others hold.

// passRows notes how far a block that has just been routed brings each channel.
func (s *Shuffle) passRows() {
	s.line.Pass(s.keys)
	for i := 0; s.scatter != nil && i < len(s.channels); i++ {
		if rows := s.scatter.of(i); len(rows) > 0 {
			s.channels[i].told = s.keys[rows[len(rows)-1]]
		}
	}
	s.keys = nil
}

// forward passes a producer's own watermark on at once.
func (s *Shuffle) forward(block arrowblock.Block) {
	if watermark, ok := block.Watermark(); ok && s.line != nil && s.line.Flip(watermark) > s.line.Last {
		s.line.Promise(watermark)
		s.flush()
	}
}

// sendWatermarks is for when no batch holds a row.
func (s *Shuffle) sendWatermarks() {
	var behind []*Channel
	for _, c := range s.channels {
		if c.running() && c.told < s.line.Last {
			behind = append(behind, c)
		}
	}
	s.introduce(behind)
	for _, c := range behind {
		if c.told = s.line.Last; c.remote != nil {
			c.remote.Promise(s.line.Flip(c.told))
		} else {
			c.local.Promise(s.line.Flip(c.told))
		}
	}
}
