package protocol

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/memory/budget"
	"github.com/weir/weir/plugins"
)

const step = 10 * time.Millisecond

// Delivery is long, so that no run of bad luck with a quarter of the frames lost
// can pass for a dead link.
var timeouts = channel.Timeouts{Open: time.Minute, Delivery: 5 * time.Minute, Peer: 30 * time.Second}

// faults are the chances, for each frame, of what a transport may do to it.
type faults struct {
	lose, repeat, damage float64
	delay                int // up to so many steps, which also reorders
}

// A network is Endpoints, a transport and a clock, all on one goroutine.
type network struct {
	rng      *rand.Rand
	faults   faults
	maxFrame int
	// drop, if set, loses the frames that it returns true for.
	drop func(to string, f plugins.Frame) bool

	now     int // in steps
	nodes   []*node
	flights []flight
	runs    uint64
}

type node struct {
	*Endpoint
	name                 string
	send, receive, early *budget.Account
	// woken has the lanes to poll. No other is, so a missed wake-up is a hang.
	woken []Lane
}

type flight struct {
	at    int
	to    string
	bytes []byte
}

// start adds a node, in place of any with the same name.
func (n *network) start(name string, memory int64) *node {
	nd := &node{name: name, send: budget.New(memory), receive: budget.New(memory)}
	nd.early = nd.receive.Child(1.0 / 8)
	n.runs += 1000000
	nd.Endpoint = New(Config{
		Node: name, Incarnation: n.runs, MaxFrame: n.maxFrame, Timeouts: timeouts, Early: nd.early,
		Wake: func(lane Lane) {
			if !slices.Contains(nd.woken, lane) {
				nd.woken = append(nd.woken, lane)
			}
		},
	})
	nd.Tick(time.Duration(n.rng.IntN(3)) * time.Hour) // a node need not be new
	n.kill(name)
	n.nodes = append(n.nodes, nd)
	return nd
}

func (n *network) kill(name string) {
	n.nodes = slices.DeleteFunc(n.nodes, func(nd *node) bool { return nd.name == name })
}

func (n *network) step() {
	n.now++
	var due []flight
	n.flights = slices.DeleteFunc(n.flights, func(f flight) bool {
		if f.at <= n.now {
			due = append(due, f)
		}
		return f.at <= n.now
	})
	for _, nd := range n.nodes {
		for _, f := range due {
			if f.to != nd.name {
				continue
			}
			if frame, err := plugins.ParseFrame(f.bytes); err == nil {
				nd.Receive(frame)
			}
		}
		nd.Tick(step)
		for len(nd.woken) > 0 {
			lanes := nd.woken
			nd.woken = nil
			slices.SortStableFunc(lanes, func(a, b Lane) int { return cmp.Compare(a.Node, b.Node) })
			for _, lane := range lanes {
				n.pump(nd, lane)
			}
		}
	}
}

func (n *network) pump(from *node, lane Lane) {
	for batch := from.Poll(lane); len(batch.Frames) > 0; batch = from.Poll(lane) {
		for _, f := range batch.Frames {
			if f.Size() > n.maxFrame {
				panic("a frame is over the transport's limit")
			}
			if n.drop != nil && n.drop(lane.Node, f) {
				continue
			}
			for again := true; again; again = n.chance(n.faults.repeat) {
				bytes, _ := f.AppendBinary(nil)
				if n.chance(n.faults.damage) {
					bytes[n.rng.IntN(len(bytes))] ^= byte(1 + n.rng.IntN(255))
				}
				if !n.chance(n.faults.lose) {
					n.flights = append(n.flights, flight{n.now + 1 + n.rng.IntN(1+n.faults.delay), lane.Node, bytes})
				}
			}
		}
		batch.Release()
	}
}

func (n *network) chance(p float64) bool { return n.rng.Float64() < p }

func (n *network) run(d time.Duration) {
	for range d / step {
		n.step()
	}
}
