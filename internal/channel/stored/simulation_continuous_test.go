package stored_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/channel/stored"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// A feedSimulation is overlapping runs of the producers of a continuous exchange, and readers that
// are slow and start again, on the faulty store of a simulation. Each producer counts up from its
// own multiple of perAttempt, and broadcasts. So every channel has all numbers, and a gap, a repeat
// or a row of the wrong run shows at once.
type feedSimulation struct {
	simulation
	confirmed []int64 // by producer: the furthest position whose commit returned nil
}

func TestContinuousSimulation(t *testing.T) {
	outcomes := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+uint64(*seeds) && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &feedSimulation{simulation: simulation{server: newServer(t, seed, true), plan: rand.New(rand.NewPCG(seed, 3)), outcomes: outcomes}}
				s.run()
			})
		})
	}
	t.Log(outcomes)
	for _, outcome := range []string{"committed", "shut out", "full", "timed out", "resumed", "trimmed under a reader", "skipped"} {
		if outcomes[outcome] == 0 && *seeds >= 100 && !t.Failed() {
			t.Errorf("no run or reader came to %q: %v", outcome, outcomes)
		}
	}
}

func (s *feedSimulation) run() {
	s.ex = feed(1+s.plan.IntN(3), 1+s.plan.IntN(3))
	s.ex.Route, s.confirmed = sinks.Broadcast(), make([]int64, len(s.ex.Producers))
	s.faults = []float64{0, 0.01, 0.05, 0.15}[s.plan.IntN(4)]
	switch s.plan.IntN(4) {
	case 0:
		s.ex.RetainFor = time.Duration(1+s.plan.IntN(3000)) * time.Millisecond
	case 1, 2:
		s.ex.RetainBytes = int64(1+s.plan.IntN(30)) * blockBytes
	}
	if s.plan.IntN(4) == 0 {
		s.capacity = (20 + s.plan.IntN(100)) * blockBytes
	}
	s.node().add(s.ex, 0)

	var running sync.WaitGroup
	for producer := range s.ex.Producers {
		for range 1 + s.plan.IntN(4) {
			running.Go(s.producerRun(producer))
		}
	}
	readers := make([]*feedReader, 3)
	for i := range readers {
		readers[i] = &feedReader{feedSimulation: s, name: fmt.Sprint("r", i), partition: s.plan.IntN(len(s.ex.Consumers)), rng: rand.New(rand.NewPCG(s.plan.Uint64(), 0))}
		running.Go(readers[i].roam(s.faultyNode()))
	}
	running.Wait()

	// Once all is well, every reader accounts for each committed row: it read it, or was told that it missed it.
	last := s.node()
	last.link.set(func() { s.capacity = 0 })
	info := last.info(s.ex)
	var total int64
	for producer, commit := range info.Commits {
		position, _ := strconv.ParseInt(commit.Position, 10, 64)
		if total += position; position < s.confirmed[producer] || position != commit.Rows[0] {
			s.t.Errorf("producer %d was told that it had committed %d rows, and is at %d with %d", producer, s.confirmed[producer], position, commit.Rows[0])
		}
	}
	for _, r := range readers {
		if err := r.visit(last, time.Hour, false, true); err != nil {
			s.t.Fatal(err)
		}
		if r.cursor != "" && r.before+r.read+r.missed != total {
			s.t.Errorf("reader %s began after %d rows, read %d and missed %d, of %d", r.name, r.before, r.read, r.missed, total)
		}
	}
}

func (s *feedSimulation) count(outcome string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcomes[outcome]++
}

// producerRun plans one, and returns what runs it.
func (s *feedSimulation) producerRun(producer int) func() {
	n, start, stop, fate := s.faultyNode(), s.moment(), s.moment(), s.plan.IntN(5)
	rng := rand.New(rand.NewPCG(s.plan.Uint64(), 0))
	return func() {
		time.Sleep(start)
		sink := n.sink(s.ex, producer)
		defer time.AfterFunc(stop, func() {
			if fate == 0 {
				n.link.set(func() { n.link.dead = true })
			}
			if fate <= 1 {
				sink.Abort(weir.ErrAborted)
			}
		}).Stop()
		switch err := s.produce(sink, producer, rng); {
		case errors.Is(err, weir.ErrSuperseded):
			s.count("shut out")
		case errors.Is(err, weir.ErrStoreFull):
			s.count("full")
		case errors.Is(err, weir.ErrDeliveryTimeout):
			s.count("timed out")
		case err != nil && !errors.Is(err, weir.ErrAborted):
			s.t.Errorf("producer %d: %v", producer, err)
		}
		testkit.Check(s.t, n.Close())
	}
}

func (s *feedSimulation) produce(sink *sinks.Shuffle, producer int, rng *rand.Rand) error {
	ctx := s.t.Context()
	position, err := sink.Position(ctx)
	if err != nil {
		return err
	}
	next, _ := strconv.ParseInt(position, 10, 64)
	for range rng.IntN(12) {
		blocks := rng.IntN(1 << rng.IntN(5)) // some are more than the sink can hold back
		if err := send(ctx, sink, int64(producer)*perAttempt+next, blocks); err != nil {
			return err
		}
		next += int64(blocks) * blockRows
		time.Sleep(time.Duration(rng.IntN(1<<rng.IntN(9))) * time.Millisecond)
		if err := sink.Commit(ctx, fmt.Sprint(next)); err != nil {
			return err
		}
		s.mu.Lock()
		s.confirmed[producer] = max(s.confirmed[producer], next)
		s.outcomes["committed"]++
		s.mu.Unlock()
	}
	if rng.IntN(3) > 0 {
		return sink.Finish(ctx)
	}
	// It leaves rows behind that no reader may see.
	err = send(ctx, sink, -perAttempt, 12)
	sink.Close()
	return err
}

// A feedReader follows one partition over several visits, each from the cursor of the last.
type feedReader struct {
	*feedSimulation
	name      string
	partition int
	rng       *rand.Rand

	cursor sources.Cursor
	// before is how many rows had been trimmed when it first had a cursor, and missed how many were after.
	before, read, missed int64
	next                 map[int64]int64 // by producer, the least number that may come
}

func (r *feedReader) roam(n node) func() {
	r.next = map[int64]int64{}
	return func() {
		for skip, visits := false, 0; visits < 6; visits++ {
			time.Sleep(time.Duration(r.rng.IntN(1<<r.rng.IntN(11))) * time.Millisecond)
			err := r.visit(n, time.Duration(r.rng.IntN(2000))*time.Millisecond, r.rng.IntN(2) == 0, skip)
			if skip = errors.Is(err, weir.ErrTrimmed); skip {
				r.count("trimmed under a reader")
			} else if err != nil && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, weir.ErrDeliveryTimeout) {
				r.t.Errorf("reader %s: %v", r.name, err)
			}
		}
	}
}

// visit reads for a while.
func (r *feedReader) visit(n node, stay time.Duration, follow, skip bool) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), stay)
	defer cancel()
	options := []broker.SourceOption{broker.From(r.cursor)}
	if follow {
		options = append(options, broker.Follow())
	}
	var told atomic.Int64
	if skip {
		options = append(options, broker.SkipTrimmed(func(rows int64) { told.Add(rows) }))
	}
	source := testkit.Must(n.Source(r.ex, r.partition, options...))
	readBefore := r.read
	err := r.drain(ctx, source)
	source.Close()

	// The cursor tells how many rows were passed over. Only those that it was told of may be.
	passed, isPlaced := rowsBefore(source.Cursor())
	switch skipped := passed - r.before - r.read - r.missed; {
	case !isPlaced:
		return err
	case r.cursor == "" && !skip:
		r.before = skipped
	case skipped < 0 || skipped > told.Load() && r.cursor != "":
		r.t.Errorf("reader %s passed over %d rows, and was told of %d", r.name, skipped, told.Load())
	case skipped > 0:
		r.missed += skipped
		r.count("skipped")
	case r.read > readBefore:
		r.count("resumed")
	}
	r.cursor = source.Cursor()
	return err
}

func (r *feedReader) drain(ctx context.Context, source *sources.Source) error {
	for block, err := range source.All(ctx) {
		if err != nil {
			return err
		}
		ids := block.Column(0).(*array.Int64).Int64Values()
		producer := ids[0] / perAttempt
		for i, id := range ids {
			mayJump := i == 0 && r.ex.RetainFor+time.Duration(r.ex.RetainBytes) > 0
			if want := producer*perAttempt + r.next[producer]; id < 0 || id < want || id > want && !mayJump {
				r.t.Errorf("reader %s got the number %d, want %d", r.name, id, want)
				return nil
			}
			r.next[producer] = id%perAttempt + 1
		}
		r.read += int64(len(ids))
		time.Sleep(time.Duration(r.rng.IntN(1<<r.rng.IntN(8))) * time.Millisecond)
	}
	return nil
}

// rowsBefore returns how many rows a cursor has passed, and whether it has a place in the exchange.
func rowsBefore(cursor sources.Cursor) (rows int64, isPlaced bool) {
	for _, m := range testkit.Must(stored.ParseCursor(string(cursor))) {
		rows, isPlaced = rows+int64(m.Rows), isPlaced || m.Segment > 0
	}
	return rows, isPlaced
}
