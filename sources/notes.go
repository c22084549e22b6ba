package sources

import (
	"github.com/weir/weir/arrowblock"
)

// takeWithoutRows acts on a marker, a watermark or an idle block from an input. What the reader
// should see of it goes into pending.
func (s *Source) takeWithoutRows(in *input, block arrowblock.Block) error {
	defer block.Release()
	payload, isMarker := block.Marker()
	time, isWatermark := block.Watermark()
	_, isKeyWatermark := block.KeyWatermark()
	switch {
	case isMarker:
		if err := s.alignment.arrive(in, payload); err != nil {
			return in.blame(err)
		}
		s.queueMarker()
	case isWatermark && s.order.IsSorted():
		block.Retain()
		s.pending.PushBack(block)
	case isKeyWatermark && s.order.IsSorted():
		s.pending.PushBack(arrowblock.NewKeyWatermark(s.schema, block))
	case !in.unsortedWatermarks:
	case isWatermark:
		in.eventTime = eventTime{watermark: max(time, in.eventTime.watermark)}
		s.queueEventTime()
	case block.Idle():
		in.eventTime.idle = true
		s.queueEventTime()
	}
	return nil
}

// queueMarker queues the marker that is being aligned, if no input is left to wait for.
func (s *Source) queueMarker() {
	if s.alignment.isComplete(s.open) {
		s.pending.PushBack(arrowblock.NewMarker(s.schema, s.alignment.payload))
		for _, in := range s.alignment.resume() {
			s.turns.add(in)
		}
	}
}

// queueEventTime queues what has changed of the Source's watermark and idleness. The end of
// idleness is a watermark even if that is no further, so that a task that forwards it ends its own.
func (s *Source) queueEventTime() {
	if !s.unsortedWatermarks {
		return
	}
	before, now := s.eventTime, combine(s.eventTime, s.inputs)
	s.eventTime = now
	rose := now.watermark > before.watermark
	if rose || before.idle && !now.idle {
		s.pending.PushBack(arrowblock.NewWatermark(s.schema, now.watermark))
	}
	if now.idle && (rose || !before.idle) {
		s.pending.PushBack(arrowblock.NewIdle(s.schema))
	}
}
