package sources_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// Three sorted stages, with random places, routes, budgets, ties and early closes.
func TestSortedStagesNeverStall(t *testing.T) {
	for seed := range uint64(rig.Scale(30, 1000)) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			r := rig.OnWire(t, broker.Config{SendMemory: 1 << (6 + rng.IntN(14)), ReceiveMemory: 1 << (6 + rng.IntN(14))}, &testkit.Wire{Faults: 0.005 * float64(rng.IntN(2))})
			ctx, cancel := context.WithTimeout(r.Ctx, 30*time.Minute)
			defer cancel()
			r.Ctx = ctx
			nodes := map[string]*broker.Node{"from": r.From, "to": r.To}
			place := func() (all []string) {
				for range 1 + rng.IntN(3) {
					all = append(all, []string{"from", "to"}[rng.IntN(2)])
				}
				return all
			}
			var exs []broker.Exchange
			at, exact := place(), true
			for range 3 {
				k := rng.IntN(5)
				ex := r.Sorted(1, 1, []sinks.Route{sinks.RoundRobin(), sinks.Hash("key"), sinks.Hash("key"), sinks.TimeBucket(3 * time.Second), sinks.Broadcast()}[k])
				ex.Producers, ex.Consumers = at, place()
				at, exs, exact = ex.Consumers, append(exs, ex), exact && k != 4
			}
			var g errgroup.Group
			total := 0
			for p, n := range exs[0].Producers {
				sink, rng, blocks := testkit.Must(nodes[n].Sink(exs[0], p, rig.Timed)), rand.New(rand.NewPCG(seed, uint64(p+2))), rng.IntN(30)
				size := []int{1, 50, 1500}[rng.IntN(3)]
				total += blocks * size
				g.Go(func() error {
					now, key, step := rng.Int64N(5000), int64(0), rng.Int64N(3)
					for range blocks {
						times := make([]int64, size)
						for i := range times {
							now += rng.Int64N(step + 1)
							times[i] = now
						}
						if rng.IntN(8) == 0 {
							key = rng.Int64N(9)
						}
						if err := r.SendTimes(sink, key, times...); err != nil {
							return err
						}
					}
					return sink.Finish(ctx)
				})
			}
			for s := range 2 {
				for i, n := range exs[s].Consumers {
					source, sink, limit := testkit.Must(nodes[n].Source(exs[s], i)), testkit.Must(nodes[n].Sink(exs[s+1], i, rig.Timed)), -1
					if rng.IntN(10) == 0 {
						limit, exact = rng.IntN(5), false
					}
					g.Go(func() error {
						for block, err := range source.All(ctx) {
							if err = errors.Join(err, sink.Send(ctx, block)); err != nil {
								return err
							}
							if limit--; limit == -1 {
								break
							}
						}
						source.Close()
						return sink.Finish(ctx)
					})
				}
			}
			var last []*sources.Source
			for i, n := range exs[2].Consumers {
				last = append(last, testkit.Must(nodes[n].Source(exs[2], i)))
			}
			times, err := r.ReadTimes(sources.Merge(arrowblock.Ascending, last...))
			if err = errors.Join(err, g.Wait()); err != nil || exact && len(times) != total {
				t.Errorf("seed %d: %d of %d: %v", seed, len(times), total, err)
			}
		})
	}
}
