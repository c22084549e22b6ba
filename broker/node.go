// Package broker turns the description of an exchange into sinks and sources.
//
// A process opens one [Node], which owns its memory budgets and its connection
// to the others. Each task then asks the node for its end of an [Exchange]. Ends
// may be created in any order, and creating or closing one never waits on the
// network.
package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker/internal/census"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/remote"
	"github.com/weir/weir/internal/memory/budget"
	"github.com/weir/weir/internal/support/expiring"
)

// A Node is one participant in exchanges. It is safe for concurrent use.
type Node struct {
	config        Config
	run           string
	opened        time.Time
	send, receive *budget.Account
	types         []*channelType
	census        *census.Desk
	plans         *plans
	lobby         *lobby
	stopSweeping  func()
	closing       sync.Once
	closeErr      error

	// mu comes after the lock of any sink or source, and before a channel's.
	mu             sync.Mutex
	closed         bool
	queries        map[string]*query // those with an end that has not ended
	sinks, sources int
	used           expiring.Map[endID, struct{}] // ends that have ended
	aborted        expiring.Map[string, error]   // by query
	locals         rendezvous
	leaked         int64
	serial         int64
	totals         totals // of the ends that have ended
}

// Open returns a running node. With a URL it connects first, for as long as ctx
// allows.
func Open(ctx context.Context, config Config) (*Node, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	n := &Node{
		config: config, run: rand.Text(), opened: time.Now(), send: budget.New(config.SendMemory), receive: budget.New(config.ReceiveMemory),
		plans: newPlans(), lobby: newLobby(config.timeouts().Retention()),
		queries: map[string]*query{}, locals: rendezvous{node: config.Name, timeouts: config.timeouts()},
	}
	n.census = census.NewDesk(n.run, n.answer)
	n.used.TTL, n.aborted.TTL = config.timeouts().Retention(), config.timeouts().Retention()
	if err := n.connect(ctx); err != nil {
		return nil, errors.Join(err, n.disconnect())
	}

	life, cancel := context.WithCancel(context.Background())
	var sweeping sync.WaitGroup
	sweeping.Go(func() { remote.Every(life, config.timeouts().Tick(), n.sweep) })
	n.stopSweeping = func() {
		cancel()
		sweeping.Wait()
	}
	return n, nil
}

func (n *Node) sweep(elapsed time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.used.Advance(elapsed)
	n.aborted.Advance(elapsed)
	n.locals.sweep(elapsed)
	n.lobby.sweep(elapsed)
	n.plans.sweep(elapsed)
}

// Name returns the node's name.
func (n *Node) Name() string { return n.config.Name }

// Abort ends a whole query with cause: its sinks and sources on this node, and
// through their channels those on others. For at least OpenTimeout afterwards,
// asking this node for another end of the query returns the cause, and so does
// opening a channel to it.
func (n *Node) Abort(query string, cause error) {
	cause = channel.Cause(cause)
	n.mu.Lock()
	if first, ok := n.aborted.Get(query); ok {
		cause = first
	}
	n.aborted.Put(query, cause)
	ends := n.queries[query].list()
	n.mu.Unlock()

	for _, end := range ends {
		end.Abort(cause)
	}
	for _, t := range n.types {
		if t.port != nil {
			t.port.AbortQuery(query, cause)
		}
	}
}

// Evict fails this node's channels with another node now, where they would otherwise wait for
// PeerTimeout. It is for a scheduler that knows the node to be dead. Their errors wrap
// [weir.ErrPeerLost] and cause, which may be nil.
//
// As with any lost peer, a source that has received all of a channel still yields it. Channels
// that are opened later are not affected, so the node may come back under its name.
func (n *Node) Evict(peer string, cause error) {
	err := fmt.Errorf("%w: node %q was evicted", weir.ErrPeerLost, peer)
	if cause != nil {
		err = fmt.Errorf("%w: %w", err, channel.Cause(cause))
	}
	for _, t := range n.types {
		if t.port != nil {
			t.port.Evict(peer, err)
		}
	}
}

// Close aborts every sink and source that is still open, waits briefly for other
// nodes to hear how their channels ended, and disconnects. Memory that was never
// returned is reclaimed, and reported as [weir.ErrLeak].
func (n *Node) Close() error {
	n.closing.Do(func() { n.closeErr = n.close() })
	return n.closeErr
}

func (n *Node) close() error {
	var ends []*end
	n.mu.Lock()
	n.closed = true
	for _, q := range n.queries {
		ends = append(ends, q.list()...)
	}
	n.mu.Unlock()

	cause := n.errClosed()
	for _, end := range ends {
		end.Abort(cause)
	}
	n.stopSweeping()
	err := n.disconnect()

	n.mu.Lock()
	defer n.mu.Unlock()
	if leaked := n.leaked + n.send.Close() + n.receive.Close(); leaked != 0 {
		err = errors.Join(err, fmt.Errorf("%w: %d bytes on node %q", weir.ErrLeak, leaked, n.config.Name))
	}
	return err
}

func (n *Node) errClosed() error { return fmt.Errorf("node %q is %w", n.config.Name, weir.ErrClosed) }
