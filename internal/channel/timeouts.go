package channel

import "time"

// MaxHeartbeat is the longest that a healthy node leaves a peer without a frame. It lets a
// monitor tell a dead node early, however long the peers are willing to wait.
const MaxHeartbeat = 3 * time.Second

// Timeouts are described in broker.Config.
type Timeouts struct{ Open, Delivery, Peer time.Duration }

// Retention is how long an ended channel is remembered: past the last moment at
// which its other end can appear, or a frame for it can arrive.
func (t Timeouts) Retention() time.Duration { return t.Open + t.Delivery }

// Tick is how often the timeouts should be checked.
func (t Timeouts) Tick() time.Duration {
	return max(time.Millisecond, min(50*time.Millisecond, t.Open/10, t.Delivery/20, t.Peer/20))
}
