package monitor

import (
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
)

// There are two witnesses to a node's death: surveys that it used to answer, and peers that no
// longer hear it. The less that is known from one, the longer the other must have been sure.
const (
	// agreedSilence is enough for a node that has stopped answering surveys.
	agreedSilence = 1500 * time.Millisecond
	// unseenSilence is for a node that no survey has found. It may only lack the permission.
	unseenSilence = channel.MaxHeartbeat + 500*time.Millisecond
	// cutSilence is for one channel between nodes that both answer.
	cutSilence = 2*channel.MaxHeartbeat + time.Second
)

// findSilences decides which nodes are silent.
func (s *scene) findSilences() {
	heard := s.lastHeard()
	s.silent = map[string]Silence{}
	for _, n := range s.nodes {
		name := n.name()
		silence, hasPeers := heard[name]
		if !hasPeers {
			silence = Silence{n.Silent, max(0, n.PeerTimeout-n.Silent)}
		}
		if delete(heard, name); min(n.Silent, silence.Silent) >= agreedSilence {
			n.silence = silence
			if name != "" {
				s.silent[name] = silence
			}
		}
	}
	for name, silence := range heard {
		if silence.Silent >= unseenSilence {
			s.silent[name] = silence
		}
	}
}

// lastHeard returns, by a node's name, when any peer that still answers last heard it, and
// when the first of them will give it up.
func (s *scene) lastHeard() map[string]Silence {
	heard := map[string]Silence{}
	for _, n := range s.nodes {
		if n.Silent > 0 {
			continue
		}
		for _, e := range n.Ends {
			for _, c := range e.Channels {
				// A node of the first release has no PeerTimeout, and does not time silences.
				justNow := n.PeerTimeout > 0 && c.Matched && c.State == weir.Running
				if c.Peer == "" || c.Peer == n.name() || c.Silent == 0 && !justNow {
					continue
				}
				silence := n.silenceOf(c)
				if other, ok := heard[c.Peer]; ok {
					silence = Silence{min(silence.Silent, other.Silent), min(silence.GiveUpIn, other.GiveUpIn)}
				}
				heard[c.Peer] = silence
			}
		}
	}
	return heard
}

func (n *node) silenceOf(c weir.ChannelStats) Silence {
	return Silence{c.Silent, max(0, n.PeerTimeout-c.Silent)}
}
