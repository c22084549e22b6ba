package bench

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

const markEvery = 100 * time.Millisecond

func besideMarkers(s *session) (Result, error) {
	node, err := s.connect("tcp")
	if err != nil {
		return Result{}, err
	}
	plain := job{Via: "tcp", Shape: large, Producers: 4, Partitions: 4}
	marked := plain
	marked.Marked = true
	return s.race("MB/s", large.deck().megabytes(), s.weirArm(node, marked), s.weirArm(node, plain))
}

// A probe is an exchange whose markers, or else whose rows, hold the time at which they were
// sent. Both processes read one machine's clock.
type probe = struct {
	Exchange broker.Exchange
	// Pause is how long a reader takes over each MiB of rows.
	Pause time.Duration
}

// Delays reads all partitions of a probe, and returns how many microseconds each time took to come.
func (r *Receiver) Delays(p probe, delays *[]float64) error {
	var mu sync.Mutex
	note := func(sent int64) {
		took := time.Since(time.Unix(0, sent))
		mu.Lock()
		defer mu.Unlock()
		*delays = append(*delays, took.Seconds()*1e6)
	}
	group, ctx := errgroup.WithContext(r.ctx)
	for partition := range p.Exchange.Consumers {
		group.Go(func() error {
			source, err := r.nodes["tcp"].Source(p.Exchange, partition)
			if err != nil {
				return err
			}
			for block, err := range source.All(ctx) {
				var sent int64
				if payload, isMarker := block.Marker(); isMarker {
					sent, err = strconv.ParseInt(string(payload), 10, 64)
				} else if err == nil && !p.Exchange.Markers {
					sent = block.Column(0).(*array.Int64).Value(0)
				}
				if err != nil {
					return err
				} else if sent != 0 {
					note(sent)
				}
				time.Sleep(p.Pause * time.Duration(block.Size()) >> 20)
			}
			return nil
		})
	}
	return group.Wait()
}

// delays runs a probe, with one goroutine for all its sinks.
func (s *session) delays(node *broker.Node, p probe, of shape, send func(all []*sinks.Shuffle) error) (delays []float64, err error) {
	p.Exchange.Query = s.nextID()
	var all []*sinks.Shuffle
	for producer := range p.Exchange.Producers {
		sink, err := node.Sink(p.Exchange, producer, of.schema())
		if err != nil {
			return nil, err
		}
		defer sink.Close()
		all = append(all, sink)
	}
	var reading errgroup.Group
	reading.Go(func() (err error) {
		delays, err = call[[]float64](s, "Delays", p)
		return err
	})
	err = send(all)
	for _, sink := range all {
		sink.CloseSend()
	}
	if err = errors.Join(err, reading.Wait()); err == nil && len(delays) == 0 {
		err = errors.New("nothing was timed")
	}
	return delays, err
}

func markAll(ctx context.Context, all []*sinks.Shuffle) (err error) {
	payload := strconv.AppendInt(nil, time.Now().UnixNano(), 10)
	for _, sink := range all {
		err = errors.Join(err, sink.Mark(ctx, payload))
	}
	return err
}

// markerDelay counts from before the first producer's Mark, so it includes any wait for room.
func markerDelay(s *session) (Result, error) {
	node, err := s.connect("tcp")
	if err != nil {
		return Result{}, err
	}
	ex, blocks := exchangeOf(job{Shape: large, Producers: 4, Partitions: 4, Marked: true}), large.deck()
	lasts := s.Time * time.Duration(s.Rounds)
	idle, idleErr := s.delays(node, probe{Exchange: ex}, large, func(all []*sinks.Shuffle) (err error) {
		for start := time.Now(); err == nil && time.Since(start) < lasts; time.Sleep(2 * time.Millisecond) {
			err = markAll(s.ctx, all)
		}
		return err
	})
	// Each reader takes 50 MiB/s, and the producers keep their sinks full.
	behind, behindErr := s.delays(node, probe{ex, 20 * time.Millisecond}, large, func(all []*sinks.Shuffle) (err error) {
		for i, start, marks := 0, time.Now(), time.Duration(0); err == nil && (marks == 0 || time.Since(start) < lasts); i++ {
			err = all[i%len(all)].Send(s.ctx, blocks.at(i))
			if due := time.Since(start) / markEvery; due > marks {
				marks, err = due, errors.Join(err, markAll(s.ctx, all))
			}
		}
		return err
	})
	if err := errors.Join(idleErr, behindErr); err != nil {
		return Result{}, err
	}
	result := Result{Unit: "µs", Notes: map[string]float64{"p99_us": quantile(idle, 0.99), "slow_reader_ms": quantile(behind, 0.5) / 1e3}}
	result.Weir, result.WeirSpread = middle(idle)
	return result, nil
}

// flushedRow times one row after another, each on an idle channel to the only partition.
func flushedRow(s *session) (Result, error) {
	node, err := s.connect("tcp")
	if err != nil {
		return Result{}, err
	}
	one := shape{Rows: 1, Columns: 1}
	rows := array.NewRecordBuilder(memory.DefaultAllocator, one.schema())
	var micros [2][]float64
	for range s.Rounds {
		for arm, route := range []sinks.Route{sinks.Hash(one.key()), sinks.Broadcast()} {
			ex := exchangeOf(job{Producers: 1, Partitions: 1})
			ex.Route = route
			delays, err := s.delays(node, probe{Exchange: ex}, one, func(all []*sinks.Shuffle) (err error) {
				for start := time.Now(); err == nil && time.Since(start) < s.Time; time.Sleep(time.Millisecond) {
					rows.Field(0).(*array.Int64Builder).Append(time.Now().UnixNano())
					err = all[0].Send(s.ctx, arrowblock.New(rows.NewRecord()))
					if route.Kind == sinks.KindHash {
						all[0].Flush()
					}
				}
				return err
			})
			if err != nil {
				return Result{}, err
			}
			micros[arm] = append(micros[arm], delays...)
		}
	}
	result := Result{Unit: "µs"}
	result.Weir, result.WeirSpread = middle(micros[0])
	result.Peer, result.PeerSpread = middle(micros[1])
	result.Ratio = result.Peer / result.Weir
	return result, nil
}
