package sources

import "github.com/weir/weir"

// An Origin says which producer a block came from.
type Origin struct {
	// Channel has the producer's number, and its exchange.
	Channel weir.ChannelID
	// Node is the producer's, or empty in a stored exchange.
	Node string
	// Attributes are those of sinks.WithAttributes. They are shared: do not change them.
	Attributes map[string]string
}

// Origin returns where the block that the Source has just returned came from, until the next read. It
// reports false if that was made from several producers: by a merge, or as their common marker or watermark.
func (s *Source) Origin() (Origin, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil {
		return Origin{}, false
	}
	return s.last.origin()
}
