package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/rpc"
	"runtime"
	"slices"
	"time"
)

// A Case is one comparison.
type Case struct {
	Name, About string
	// Target is the ratio that Weir aims at, or zero.
	Target float64
	// Extra is set where there is no peer, or the peer is Weir under other conditions.
	Extra bool
	run   func(*session) (Result, error)
}

// Cases lists them all.
var Cases = []Case{
	{"served-4k", "4 KiB blocks over JetStream in weir serve, beside Arrow Flight", 2, false, deployed(besideFlight("nats", small))},
	{"served-128k", "the same, with 128 KiB blocks", 0.9, false, deployed(besideFlight("nats", large))},
	{"served-mixed", "the same, with blocks of numbers and text", 1, false, deployed(besideFlight("nats", mixed))},
	{"served-ceiling", "128 KiB blocks over JetStream in weir serve, beside bare JetStream there", 0, false, deployed(natsCeiling)},
	{"direct-4k", "4 KiB blocks over the direct path that weir serve arranges, beside Arrow Flight", 5, false, deployed(besideFlight("direct", small))},
	{"direct-128k", "the same, with 128 KiB blocks", 3, false, deployed(besideFlight("direct", large))},
	{"direct-mixed", "the same, with blocks of numbers and text", 2.5, false, deployed(besideFlight("direct", mixed))},
	{"direct-first-row", "a direct channel's whole life with one small block, beside a JetStream consumer for each", 6, false, deployed(firstRow("direct"))},
	{"nats-4k", "4 KiB blocks over JetStream in the receiver's process, beside Arrow Flight", 2.2, false, besideFlight("nats", small)},
	{"nats-128k", "the same, with 128 KiB blocks", 0.85, false, besideFlight("nats", large)},
	{"nats-ceiling", "128 KiB blocks over JetStream, beside bare JetStream with 512 KiB messages", 0.9, false, natsCeiling},
	{"tcp-4k", "4 KiB blocks over TCP, beside Arrow Flight", 5, false, besideFlight("tcp", small)},
	{"tcp-128k", "128 KiB blocks over TCP, beside Arrow Flight", 2.2, false, besideFlight("tcp", large)},
	{"plugin", "the TCP driver as a plugin process, beside the same compiled in", 0.25, false, plugin},
	{"local", "a local channel, beside a buffered Go channel", 0.4, false, local},
	{"hash-16", "hash routing to 16 partitions on one core, beside compute.Take", 10, false, hashRouting(16)},
	{"hash-256", "the same, to 256 partitions", 50, false, hashRouting(256)},
	{"merge", "16 interleaved sorted inputs, beside container/heap and Arrow builders", 3, false, merging},
	{"merge-keys", "16 inputs sorted by a text and an integer, beside container/heap and Arrow builders", 2, false, mergingByKeys},
	{"first-row", "a channel's whole life with one small block, beside a JetStream consumer for each", 2.5, false, firstRow("nats")},
	{"stored", "writing and then reading 128 KiB blocks, beside a bare JetStream file stream", 0.8, false, stored},
	{"continuous", "the same into a continuous exchange with a commit at least each second, beside a plain stored one", 0.9, false, continuous},
	{"commit-delay", "from a commit to its follower, beside a bare JetStream publish to its consumer", 0.2, false, commitDelay},

	{"strings", "string keys and nullable columns, by hash to 16 partitions over TCP", 0, true, alone(job{Shape: shape{Rows: 4096, Columns: 4, Strings: true}, Producers: 1, Partitions: 16})},
	{"wide", "1,000 columns over TCP", 0, true, alone(job{Shape: shape{Rows: 128, Columns: 1000}, Producers: 1, Partitions: 1})},
	{"4x4", "4 producers by hash to 4 partitions over TCP", 0, true, alone(job{Shape: large, Producers: 4, Partitions: 4})},
	{"64x64", "64 producers by hash to 64 partitions over TCP", 0, true, alone(job{Shape: large, Producers: 64, Partitions: 64})},
	{"stalled", "a TCP channel beside a stalled one, and alone", 0.9, true, besideStalled},
	{"probes", "a hash to 8 partitions over TCP beside 3 of its query that are full and unread, and alone", 0.8, true, besideWaiting(3, true)},
	{"queries", "a hash to 8 partitions over TCP beside 300 queries that are full and unread, and alone", 0.8, true, besideWaiting(300, false)},
	{"watched", "4 KiB blocks by hash over TCP with 10 snapshots a second, and with none", 0.98, true, watched},
	{"markers", "4x4 with a marker every 100 ms, and with none", 0.95, true, besideMarkers},
	{"marker-delay", "from Mark to its aligned delivery in 4x4, when idle and behind a slow reader", 0, true, markerDelay},
	{"flush", "a flushed row routed by hash over TCP, beside a broadcast row", 0.5, true, flushedRow},
	{"v18-4096", "hash routing of 4,096-row batches from and to Arrow Go v18 on one core, beside v15", 0.87, true, besideV15(large)},
	{"v18-128", "the same, with 128 rows", 0.667, true, besideV15(small)},
	{"far", "a link of 250 MB/s with 20 ms of round trip, beside that rate", 0, true, far},
	{"scale-data", "ten times the data, beside ten times the time", 0, true, scaling(func(j *job) { j.Blocks *= 10 })},
	{"scale-channels", "ten times the producers and data, beside ten times the time", 10.0 / 11, true, scaling(func(j *job) { j.Producers, j.Blocks = 10*j.Producers, 10*j.Blocks })},
	{"scale-partitions", "ten times the partitions and data, beside ten times the time", 10.0 / 11, true, scaling(func(j *job) { j.Partitions, j.Blocks = 10*j.Partitions, 10*j.Blocks })},
}

// A Result has the medians of one Case.
type Result struct {
	Case string  `json:"case"`
	Unit string  `json:"unit"`
	Weir float64 `json:"weir"`
	Peer float64 `json:"peer,omitempty"`
	// Ratio is above 1 where Weir is better.
	Ratio  float64 `json:"ratio,omitempty"`
	Target float64 `json:"target,omitempty"`
	// A spread is half the distance between the quartiles, as a part of the median.
	WeirSpread float64 `json:"weir_spread"`
	PeerSpread float64 `json:"peer_spread,omitempty"`
	// Notes has further figures, each with its unit in its name.
	Notes map[string]float64 `json:"notes,omitempty"`
}

// Options says how long to measure.
type Options struct {
	// Rounds is how often each arm runs, for about Time.
	Rounds int
	Time   time.Duration
	// Profile, if set, is a folder for CPU profiles of all processes. Only Weir's arm then runs.
	Profile string
}

// heapFloor makes the collector pace all arms alike, however little one keeps alive. The cases
// that are as deployed do without.
const heapFloor = 256 << 20

// A session is one run of a Case.
type session struct {
	Options
	ctx      context.Context
	cleanups []func() error
	other    *rpc.Client // started on first use
	runs     int
	floor    []byte // see heapFloor
	serveURL string // of weir serve, in a case that is as deployed
}

// Run measures the Case. The running program must call [Assist] when it starts.
func (c Case) Run(ctx context.Context, options Options) (Result, error) {
	s := &session{Options: options, ctx: ctx, floor: make([]byte, heapFloor)}
	result, err := c.run(s)
	result.Case, result.Target = c.Name, c.Target
	if err = errors.Join(err, s.close()); err != nil {
		return result, fmt.Errorf("%s: %w", c.Name, err)
	}
	return result, nil
}

func (s *session) later(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

func (s *session) close() (err error) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, cleanup())
	}
	s.cleanups, s.other = nil, nil
	return err
}

func (s *session) nextID() string {
	s.runs++
	return fmt.Sprint(s.runs)
}

// An arm does n steps of work, checks the outcome, and returns how long the work took.
type arm func(n int) (time.Duration, error)

// timed is an arm all of whose time counts.
func timed(work func(n int) error) arm {
	return func(n int) (time.Duration, error) {
		start := time.Now()
		err := work(n)
		return time.Since(start), err
	}
}

// race runs Weir's arm and the peer's, if there is one, in turns. A step is worth so
// many of the unit.
func (s *session) race(unit string, step float64, arms ...arm) (result Result, err error) {
	if s.Profile != "" {
		arms = arms[:1]
	}
	steps, rates := make([]int, len(arms)), make([][]float64, len(arms))
	for i, arm := range arms { // this also warms them up
		// Fixed costs make a short run a poor guide, so it is scaled up in stages.
		steps[i] = 1
		for took := time.Duration(0); took < s.Time/2; {
			if took, err = arm(steps[i]); err != nil {
				return result, err
			}
			steps[i] = max(1, int(math.Round(float64(steps[i])*min(16, s.Time.Seconds()/took.Seconds()))))
		}
	}
	if err := s.startProfile(); err != nil {
		return result, err
	}
	for range s.Rounds {
		for i, arm := range arms {
			runtime.GC()
			took, err := arm(steps[i])
			if err = errors.Join(err, s.ctx.Err()); err != nil {
				return result, err
			}
			rates[i] = append(rates[i], float64(steps[i])*step/took.Seconds())
		}
	}
	result.Unit = unit
	result.Weir, result.WeirSpread = middle(rates[0])
	if len(arms) > 1 {
		result.Peer, result.PeerSpread = middle(rates[1])
		result.Ratio = result.Weir / result.Peer
	}
	return result, nil
}

func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[int(q*float64(len(values)-1)+0.5)]
}

func middle(values []float64) (median, spread float64) {
	median = quantile(values, 0.5)
	return median, (quantile(values, 0.75) - quantile(values, 0.25)) / 2 / median
}
