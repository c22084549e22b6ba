package stored_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
)

var (
	seeds     = flag.Int("seeds", 150, "how many runs the simulation makes")
	firstSeed = flag.Uint64("seed", 1, "the seed of its first run")
)

// The rows of each attempt count up from a multiple of this.
const perAttempt = 1_000_000

// A simulation is racing attempts and readers of one exchange, each in a process of its own,
// on a store that is slow, hangs, fails, forgets and fills up. Some attempts are killed or
// aborted. The seed decides all but the order of goroutines that are ready at once.
type simulation struct {
	*server
	plan   *rand.Rand
	ex     broker.Exchange
	blocks int
	faults float64

	mu       sync.Mutex
	producer []int          // of each attempt
	winners  map[int]int    // by producer: the attempt that was told that it committed
	reads    [][]int64      // that ended with no error
	outcomes map[string]int // of all runs
}

func TestSimulation(t *testing.T) {
	outcomes := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+uint64(*seeds) && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &simulation{server: newServer(t, seed, seed%2 == 0), plan: rand.New(rand.NewPCG(seed, 2)), winners: map[int]int{}, outcomes: outcomes}
				s.run()
			})
		})
	}
	t.Log(outcomes)
	for _, outcome := range []string{"committed", "superseded", "full", "lost", "timed out", "read"} {
		if outcomes[outcome] == 0 && *seeds >= 100 && !t.Failed() {
			t.Errorf("no attempt or reader ended as %q: %v", outcome, outcomes)
		}
	}
}

func (s *simulation) run() {
	s.ex, s.blocks = exchange("x", 1+s.plan.IntN(3), 1+s.plan.IntN(4)), s.plan.IntN(24)
	s.faults = []float64{0, 0.01, 0.05, 0.15}[s.plan.IntN(4)]
	if s.plan.IntN(2) == 0 { // around what the winners need
		s.capacity = 2000 + len(s.ex.Producers)*s.blocks*blockBytes*(8+s.plan.IntN(12))/10
	}
	var running sync.WaitGroup
	for producer := range s.ex.Producers {
		for range 1 + s.plan.IntN(3) {
			running.Go(s.attempt(producer))
		}
	}
	for range 2 {
		running.Go(s.reader())
	}
	running.Wait()

	// Once all is well, each producer that runs again either commits or finds a commit.
	last := s.node()
	last.link.set(func() { s.capacity = 0 })
	for producer := range s.ex.Producers {
		attempt := len(s.producer)
		s.producer = append(s.producer, producer)
		err := last.produce(s.ex, producer, int64(attempt)*perAttempt, s.blocks)
		if s.note(attempt, err); err != nil {
			wantErr(s.t, err, weir.ErrSuperseded)
		}
	}
	final := testkit.Must(read(s.t.Context(), s.node().gather(s.ex)))
	slices.Sort(final)
	s.wantOneAttemptEach(final)
	for _, ids := range s.reads {
		if slices.Sort(ids); !slices.Equal(ids, final) {
			s.t.Errorf("a reader ended cleanly with %d rows that are not the %d committed", len(ids), len(final))
		}
	}
}

func (s *simulation) moment() time.Duration {
	return time.Duration(s.plan.IntN(1<<s.plan.IntN(12))) * time.Millisecond
}

func (s *simulation) faultyNode() node {
	n := s.node()
	n.link.set(func() { n.link.faults = s.faults })
	return n
}

// attempt plans one, and returns what runs it.
func (s *simulation) attempt(producer int) func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, attempt, start, stop, fate := s.faultyNode(), len(s.producer), s.moment(), s.moment(), s.plan.IntN(6)
	s.producer = append(s.producer, producer)
	return func() {
		time.Sleep(start)
		ctx, sink := s.t.Context(), n.sink(s.ex, producer)
		defer time.AfterFunc(stop, func() {
			if fate == 0 {
				n.link.set(func() { n.link.dead = true })
			}
			if fate <= 1 {
				sink.Abort(errors.New("stopped"))
			}
		}).Stop()
		err := send(ctx, sink, int64(attempt)*perAttempt, s.blocks)
		if err == nil {
			err = sink.Finish(ctx)
		}
		s.note(attempt, err)
		if err := n.Close(); err != nil {
			s.t.Error(err)
		}
	}
}

func (s *simulation) note(attempt int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for outcome, kind := range map[string]error{
		"committed": nil, "superseded": weir.ErrSuperseded, "full": weir.ErrStoreFull, "lost": weir.ErrCorrupt, "timed out": weir.ErrDeliveryTimeout,
	} {
		if errors.Is(err, kind) {
			s.outcomes[outcome]++
		}
	}
	if err != nil {
		return
	}
	if other, ok := s.winners[s.producer[attempt]]; ok {
		s.t.Errorf("the attempts %d and %d were both told that they committed", other, attempt)
	}
	s.winners[s.producer[attempt]] = attempt
}

// reader plans one, and returns what runs it.
func (s *simulation) reader() func() {
	var options []broker.SourceOption
	if s.plan.IntN(2) == 0 {
		options = append(options, broker.Follow())
	}
	n, start := s.faultyNode(), s.moment()
	return func() {
		time.Sleep(start)
		ctx, cancel := context.WithTimeout(s.t.Context(), 90*time.Second) // no attempt may commit
		defer cancel()
		if ids, err := read(ctx, n.gather(s.ex, options...)); err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.reads = append(s.reads, ids)
			s.outcomes["read"]++
		}
	}
}

// wantOneAttemptEach checks sorted rows.
func (s *simulation) wantOneAttemptEach(ids []int64) {
	each := s.blocks * blockRows
	if len(ids) != each*len(s.ex.Producers) {
		s.t.Fatalf("got %d rows, want %d of each of %d producers", len(ids), each, len(s.ex.Producers))
	}
	seen := map[int]bool{}
	for rows := range slices.Chunk(ids, max(each, 1)) {
		attempt := int(rows[0] / perAttempt)
		for i, id := range rows {
			if id != int64(attempt*perAttempt+i) {
				s.t.Fatalf("row %d of attempt %d is %d", i, attempt, id)
			}
		}
		producer := s.producer[attempt]
		if winner, told := s.winners[producer]; seen[producer] || told && winner != attempt {
			s.t.Errorf("producer %d has the rows of attempt %d; those told that they committed are %v", producer, attempt, s.winners)
		}
		seen[producer] = true
	}
}
