package sources

import (
	"github.com/weir/weir"
)

// Stats returns a snapshot. Blocks that wait in local channels are charged to
// their sinks, and so are not in Memory.
func (s *Source) Stats() weir.Stats {
	var stats weir.Stats
	stats.State = s.addStats(&stats)
	return stats
}

func (s *Source) addStats(into *weir.Stats) weir.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addOwnStats(into)
	return s.state
}

func (s *Source) addOwnStats(into *weir.Stats) {
	starved := s.turns.gate.TimeShut()
	if s.account != nil {
		own, all := s.account.Stats(), &into.Memory
		all.Limit, all.Used, all.Peak = all.Limit+own.Limit, all.Used+own.Used, all.Peak+own.Peak
	}
	if s.roster != nil {
		into.Channels = append(into.Channels, s.roster.ended...)
	}
	for _, in := range s.inputs {
		in.stats(into)
		if !in.ended {
			in.starved = starved
		}
		if s.account != nil { // then it is one channel
			into.Channels[len(into.Channels)-1].Starved = in.starved
		}
	}
}
