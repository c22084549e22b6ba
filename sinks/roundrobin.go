package sinks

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
