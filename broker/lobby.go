package broker

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/support/expiring"
)

// An arrival is a sink that has opened a channel for which this node has no source's end yet.
type arrival struct {
	producer    int // negative for a seal: see sealNumber
	peer        string
	fingerprint uint64
	via         *channelType // nil for a sink on this node
}

// A lobby tells each source of the arrivals for its partition. That is how an open exchange finds its
// producers, and how a sink that its source does not expect is refused promptly.
//
// Partitions go by protocol.PartitionLabel. Its lock comes last, so channels can call it.
type lobby struct {
	mu    sync.Mutex
	hosts map[string]func(arrival) // of the sources that are running; each only starts a goroutine
	// former has those of open exchanges whose source has ended. Producers that are still to come hear why.
	former expiring.Map[string, func(arrival)]
	early  expiring.Map[string, []arrival] // those that came before their source
}

func newLobby(retention time.Duration) *lobby {
	l := &lobby{hosts: map[string]func(arrival){}}
	l.former.TTL, l.early.TTL = retention, retention
	return l
}

func (l *lobby) arrive(partition string, a arrival) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if host := l.hosts[partition]; host != nil {
		host(a)
	} else if host, ok := l.former.Get(partition); ok {
		l.former.Put(partition, host) // for as long as they keep coming
		host(a)
	} else {
		waiting, _ := l.early.Get(partition)
		l.early.Put(partition, append(waiting, a))
	}
}

// enter gives a source the arrivals so far, and later ones as they come.
func (l *lobby) enter(partition string, host func(arrival)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hosts[partition] = host
	waiting, _ := l.early.Get(partition)
	l.early.Delete(partition)
	for _, a := range waiting {
		host(a)
	}
}

func (l *lobby) leave(partition string, isOpen bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if isOpen {
		l.former.Put(partition, l.hosts[partition])
	}
	delete(l.hosts, partition)
}

func (l *lobby) sweep(elapsed time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.former.Advance(elapsed)
	l.early.Advance(elapsed)
}
