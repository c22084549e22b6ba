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

// A host is a source, as the lobby knows it.
type host struct {
	greet func(arrival) // only starts a goroutine
	// For an open exchange: how many producers have come, and how many will in all, or -1 until the seal.
	came, total int
}

func (h *host) receive(a arrival) {
	if a.producer < 0 {
		h.total = sealNumber(a.producer)
	} else {
		h.came++
	}
	h.greet(a)
}

func (h *host) expectsMore() bool { return h.total < 0 || h.came < h.total }

// lateProducerWait is how long a source that was closed early still answers producers, from the last that came.
// The other partitions may read on, and a long split can hold up the next for that long.
const lateProducerWait = time.Hour

// A lobby tells each source of the arrivals for its partition. That is how an open exchange finds its
// producers, and how a sink that its source does not expect is refused promptly.
//
// Partitions go by protocol.PartitionLabel. Its lock comes last, so channels can call it.
type lobby struct {
	mu    sync.Mutex
	hosts map[string]*host // the sources that are running
	// These have the sources of open exchanges that have ended, so that producers still to come hear why.
	// One is in awaiting if it was closed, and more are to come.
	former, awaiting expiring.Map[string, *host]
	early            expiring.Map[string, []arrival] // those that came before their source
}

func newLobby(retention time.Duration) *lobby {
	l := &lobby{hosts: map[string]*host{}}
	l.former.TTL, l.awaiting.TTL, l.early.TTL = retention, max(retention, lateProducerWait), retention
	return l
}

func (l *lobby) arrive(partition string, a arrival) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.hosts[partition]; h != nil {
		h.receive(a)
	} else if h, ok := l.awaiting.Get(partition); ok {
		h.receive(a)
		l.keep(partition, h, true)
	} else if h, ok := l.former.Get(partition); ok {
		h.receive(a)
		l.keep(partition, h, false)
	} else {
		waiting, _ := l.early.Get(partition)
		l.early.Put(partition, append(waiting, a))
	}
}

// enter gives a source the arrivals so far, and later ones as they come.
func (l *lobby) enter(partition string, greet func(arrival)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := &host{greet: greet, total: -1}
	l.hosts[partition] = h
	waiting, _ := l.early.Get(partition)
	l.early.Delete(partition)
	for _, a := range waiting {
		h.receive(a)
	}
}

func (l *lobby) leave(partition string, isOpen, wasClosed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.hosts[partition]; h != nil && isOpen {
		l.keep(partition, h, wasClosed)
	}
	delete(l.hosts, partition)
}

// keep remembers a source that has ended, or renews it.
func (l *lobby) keep(partition string, h *host, wasClosed bool) {
	l.awaiting.Delete(partition)
	if wasClosed && h.expectsMore() {
		l.awaiting.Put(partition, h)
	} else {
		l.former.Put(partition, h)
	}
}

func (l *lobby) sweep(elapsed time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.former.Advance(elapsed)
	l.awaiting.Advance(elapsed)
	l.early.Advance(elapsed)
}
