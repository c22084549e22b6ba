package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/jetstream"
	"github.com/weir/weir/sinks"
)

// The soak has a process of its own, so that its heap and goroutines are all Weir's.
func TestASoakLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	w := startTask(t, "the soak", task{Role: soaking, URL: startCluster(t, tagged).url(0), Soak: *soak, Seed: *seed})
	w.exits(0)
	t.Log(w.stdout.String())
}

// A footprint is what the nodes cost, here and on the broker.
type footprint struct {
	Heap, Goroutines, Subscriptions, Streams, Consumers int
	Messages                                            uint64
	Budget                                              int64
	Ends                                                int
}

// heapSlack covers what the runtime and the NATS client keep of their busiest moment.
const heapSlack = 1 << 20

type soaker struct {
	nodes [3]*broker.Node
	js    natsjs.JetStream

	mu    sync.Mutex
	conns []*nats.Conn // of the nodes
}

func (k task) soak(ctx context.Context) (err error) {
	s := new(soaker)
	conn, err := nats.Connect(k.URL, nats.Timeout(patience))
	if err != nil {
		return err
	}
	if s.js, err = natsjs.New(conn); err != nil {
		return err
	}
	for i := range s.nodes {
		// These timeouts also say how long ended channels are remembered.
		config := broker.Config{Name: fmt.Sprint("node-", i), URL: k.URL, OpenTimeout: 15 * time.Second, DeliveryTimeout: 30 * time.Second, Drivers: s.drivers()}
		if s.nodes[i], err = broker.Open(ctx, config); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.nodes[i].Close()) }()
	}
	// The first queries make what then stays: the register of names, and the buffers
	// of connections, which grow to the largest message.
	for i := range 2 * len(s.nodes) {
		from, to := s.nodes[i/2], s.nodes[(i/2+1)%len(s.nodes)]
		q := newQuery(fmt.Sprint("warm-", i), i%2 == 0, from, from, to, to)
		q.blocks, q.rows = 1, 5000
		if err := s.run(ctx, q); err != nil {
			return err
		}
	}
	var before, after footprint
	if err := poll(func() (err error) {
		before, err = s.measure(ctx)
		atRest := footprint{Streams: 4, Consumers: 3, Heap: before.Heap, Goroutines: before.Goroutines, Subscriptions: before.Subscriptions}
		return errors.Join(err, wantEqual("at rest", before, atRest))
	}); err != nil {
		return err
	}

	rng, queries := rand.New(rand.NewPCG(k.Seed, 0)), 0
	running, failed := errgroup.WithContext(ctx)
	running.SetLimit(8)
	for start, tick := time.Now(), time.Tick(25*time.Millisecond); failed.Err() == nil && (time.Since(start) < k.Soak || queries < 100); <-tick {
		q := s.plan(fmt.Sprint("query-", queries), rng, queries%10 == 0)
		running.Go(func() error { return s.run(ctx, q) })
		queries++
	}
	if err := running.Wait(); err != nil {
		return err
	}
	err = poll(func() (err error) {
		after, err = s.measure(ctx)
		want := before
		want.Heap, want.Goroutines = min(after.Heap, before.Heap+heapSlack), min(after.Goroutines, before.Goroutines)
		return errors.Join(err, wantEqual("after the soak", fmt.Sprintf("%+v", after), fmt.Sprintf("%+v", want)))
	})
	fmt.Printf("%d queries\nbefore: %+v\nafter:  %+v", queries, before, after)
	return err
}

func (s *soaker) measure(ctx context.Context) (f footprint, err error) {
	lister := s.js.ListStreams(ctx)
	for info := range lister.Info() {
		f.Streams, f.Consumers, f.Messages = f.Streams+1, f.Consumers+info.State.Consumers, f.Messages+info.State.Msgs
	}
	for _, node := range s.nodes {
		stats := node.Stats()
		f.Budget, f.Ends = f.Budget+stats.Send.Used+stats.Receive.Used, f.Ends+stats.Sinks+stats.Sources
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		f.Subscriptions += conn.NumSubscriptions()
	}
	// Twice, since a pool keeps its buffers for one collection.
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&memory)
	f.Heap, f.Goroutines = int(memory.HeapAlloc), runtime.NumGoroutine()
	return f, lister.Err()
}

func (s *soaker) drivers() map[string]plugins.Driver {
	note := nats.ConnectHandler(func(conn *nats.Conn) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.conns = append(s.conns, conn)
	})
	return map[string]plugins.Driver{"nats": jetstream.Driver{Options: []nats.Option{note}}}
}

// A mishap is what one end does to its query, after its first block.
type mishap int

const (
	none mishap = iota
	sinkCloses
	sinkAborts
	sourceCloses
	sourceAborts
	nodeAborts
	mishaps
)

var errOnPurpose = errors.New("on purpose")

type query struct {
	broker.Exchange
	nodes        []*broker.Node // of the producers, then the consumers
	blocks, rows int64
	mishap       mishap
}

func newQuery(name string, stored bool, nodes ...*broker.Node) query {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name())
	}
	return query{nodes: nodes, Exchange: broker.Exchange{
		Query: name, ID: "x", Stored: stored, Route: sinks.Hash("key"), Producers: names[:producers], Consumers: names[producers:],
	}}
}

func (s *soaker) plan(name string, rng *rand.Rand, stored bool) query {
	pick := func() *broker.Node { return s.nodes[rng.IntN(len(s.nodes))] }
	q := newQuery(name, stored, pick(), pick(), pick(), pick())
	q.blocks, q.rows, q.mishap = 1+rng.Int64N(4), 100+rng.Int64N(300), mishap(rng.IntN(2)*rng.IntN(int(mishaps)))
	return q
}

// run wants exact rows from a query with no mishap. With one, the rows that do
// come must be right, and every end must stop, with no error but the mishap's.
func (s *soaker) run(ctx context.Context, q query) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var ledgers [partitions]ledger
	var ends [producers + partitions]error
	var running sync.WaitGroup
	for i := range producers {
		running.Go(func() { ends[i] = q.produce(ctx, i) })
	}
	if q.Stored {
		running.Wait()
	}
	if !q.Stored || errors.Join(ends[:producers]...) == nil { // or readers would wait for another attempt
		for i := range partitions {
			running.Go(func() { ends[producers+i] = q.consume(ctx, i, &ledgers[i]) })
		}
	}
	running.Wait()
	if q.Stored {
		if err := q.nodes[0].Delete(ctx, q.Name()); err != nil {
			return err
		}
	}
	for _, err := range ends {
		expected := errors.Is(err, errOnPurpose) || errors.Is(err, weir.ErrAborted) || errors.Is(err, weir.ErrTruncated)
		if err != nil && (q.mishap == none || !expected) {
			return fmt.Errorf("%s, with mishap %d: %w", q.Query, q.mishap, err)
		}
	}
	if q.mishap == none {
		return balance([producers]int64{q.blocks * q.rows, q.blocks * q.rows}, ledgers)
	}
	return nil
}

func (q query) produce(ctx context.Context, i int) error {
	sink, err := q.nodes[i].Sink(q.Exchange, i, schema)
	if err != nil {
		return err
	}
	defer sink.Close()
	for n := range q.blocks {
		block := makeBlock(q.ID, int64(i), n*q.rows, q.rows)
		err := sink.Send(ctx, block)
		if block.Release(); err != nil {
			return err
		} else if i > 0 {
			continue
		}
		// A stored attempt that is stopped while it creates its exchange may do so after the Delete.
		if q.Stored && n == 0 {
			if err := poll(func() error { return wantEqual("matched", sink.Stats().Channels[0].Matched, true) }); err != nil {
				return err
			}
		}
		switch q.mishap {
		case sinkCloses:
			return errOnPurpose
		case sinkAborts:
			sink.Abort(errOnPurpose)
		default:
		}
	}
	return sink.Finish(ctx)
}

func (q query) consume(ctx context.Context, i int, seen *ledger) error {
	node := q.nodes[producers+i]
	source, err := node.Source(q.Exchange, i)
	if err != nil {
		return err
	}
	defer source.Close()
	for {
		block, err := source.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		err = seen.enter(q.ID, block)
		switch block.Release(); {
		case err != nil:
			return err
		case i > 0:
		case q.mishap == sourceCloses:
			return nil
		case q.mishap == sourceAborts:
			source.Abort(errOnPurpose)
		case q.mishap == nodeAborts:
			node.Abort(q.Query, errOnPurpose)
		}
	}
}
