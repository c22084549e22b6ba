package broker

import (
	"sync"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/protocol"
	"github.com/weir/weir/internal/channel/queue"
	"github.com/weir/weir/internal/channel/wiring"
)

// openWidth is how many producers of an open exchange are expected to send at once, for the size of their frames.
const openWidth = 16

func (n *Node) wireLiveSink(w *wiring.Sink, p plan) {
	via, _ := n.via(p.Via) // nil only if all channels are local
	if via != nil {
		w.MaxPayload = via.port.MaxPayload()
	}
	w.Connect = func(id weir.ChannelID) (channel.Writer, string) {
		if peer := p.Consumers[id.Partition]; !p.isLocal(n.config.Name, peer) {
			return via.port.OpenSender(protocol.Spec{ID: id, Peer: peer, Fingerprint: p.fingerprint}), via.scheme
		}
		q, first := n.locals.meet(id, p.fingerprint, weir.RoleSink)
		if first {
			n.lobby.arrive(protocol.PartitionLabel(id), arrival{id.Producer, n.config.Name, p.fingerprint, nil})
		}
		return q.Writer(w.Schema), localType
	}
}

// wireLiveSource returns what to call once the source exists.
func (n *Node) wireLiveSource(w *wiring.Source, p plan, label string, partition int) (started func()) {
	via, _ := n.via(p.Via)
	width := len(w.Channels)
	if p.Open {
		width = openWidth
	}
	lender := sync.OnceValue(func() *protocol.Lender { return via.port.NewLender(w.Account, width) })
	local := func(id weir.ChannelID) (channel.Reader, string) {
		q, _ := n.locals.meet(id, p.fingerprint, weir.RoleSource)
		return queue.Reader{Queue: q}, localType
	}
	w.Connect = func(id weir.ChannelID) (channel.Reader, string) {
		peer := p.Producers[id.Producer]
		if p.isLocal(n.config.Name, peer) {
			return local(id)
		}
		return lender().Open(protocol.Spec{ID: id, Peer: peer, Fingerprint: p.fingerprint}), via.scheme
	}

	// host runs on a goroutine of its own, and so without the node's lock.
	host := func(a arrival) {
		connect := func(id weir.ChannelID) (channel.Reader, string) {
			if a.via != nil {
				return lender().Open(protocol.Spec{ID: id, PeerToken: a.peer, Fingerprint: p.fingerprint}), via.scheme
			}
			n.mu.Lock()
			defer n.mu.Unlock()
			return local(id)
		}
		if id := p.channel(a.producer, partition); p.Open && max(a.producer, sealNumber(a.producer)-1) < maxLateProducers {
			admit(w.Open.Roster, id, a.peer, connect)
		} else {
			stray, _ := connect(id)
			stray.Abort(channel.ErrOtherExchange)
		}
	}
	return func() {
		n.lobby.enter(label, func(a arrival) {
			expected := !p.Open && a.producer >= 0 && a.producer < len(p.Producers) // the source opens those itself
			if !expected && (a.via == nil || a.via == via) {
				go host(a)
			}
		})
	}
}
