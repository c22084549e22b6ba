package sources_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// Two stages, with random places, routes, budgets and early closes. A row's id tells its epoch, and
// the watermark that it must not come after.
func TestMarkersAndWatermarksKeepTheirPlacesThroughStages(t *testing.T) {
	for seed := range uint64(rig.Scale(rig.Light(25, 12), 1000)) {
		rng := rand.New(rand.NewPCG(seed, 1))
		config := broker.Config{SendMemory: 1 << rng.IntN(20), ReceiveMemory: 1 << rng.IntN(20), FlushInterval: 5 * time.Millisecond}
		everywhere := rig.InBubbles
		if seed < uint64(rig.Scale(2, 20)) {
			everywhere = rig.Everywhere
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			everywhere(t, config, func(r *rig.Rig) { runStages(r, rand.New(rand.NewPCG(seed, 2))) })
		})
	}
}

const epochs, perEpoch = 5, 10_000

func runStages(r *rig.Rig, rng *rand.Rand) {
	nodes := []*broker.Node{r.From, r.To}
	place := func() (at []*broker.Node, names []string) {
		for range 1 + rng.IntN(3) {
			at = append(at, nodes[rng.IntN(2)])
			names = append(names, at[len(at)-1].Name())
		}
		return at, names
	}
	routes := []sinks.Route{sinks.RoundRobin(), sinks.Hash("id"), sinks.Broadcast()}
	first, second := marked(r, 1, routes[rng.IntN(3)]), marked(r, 1, routes[rng.IntN(3)])
	first.Watermarks, second.Watermarks = true, true
	var producers, tasks, readers []*broker.Node
	producers, first.Producers = place()
	tasks, first.Consumers = place()
	readers, second.Consumers = place()
	second.Producers = first.Consumers

	var group errgroup.Group
	sent := make([]int, len(producers))
	for p, node := range producers {
		sink, rng := testkit.Must(node.Sink(first, p, rig.Schema)), rand.New(rand.NewPCG(rng.Uint64(), 0))
		group.Go(func() (err error) {
			sent[p], err = produceEpochs(r, sink, rng, p == 0)
			return err
		})
	}
	exact := true
	for i, node := range tasks {
		source, sink, limit := testkit.Must(node.Source(first, i)), testkit.Must(node.Sink(second, i, rig.Schema)), -1
		if i > 0 && rng.IntN(6) == 0 {
			limit, exact = 1+rng.IntN(8), false
		}
		group.Go(func() error {
			for block, err := range source.All(r.Ctx) {
				if err = errors.Join(err, sink.Send(r.Ctx, block)); err != nil {
					return err
				}
				limit--
				if limit == 0 {
					break
				}
			}
			source.Close()
			return sink.Finish(r.Ctx)
		})
	}
	got := make([]int, len(readers))
	for i, node := range readers {
		source := testkit.Must(node.Source(second, i))
		group.Go(func() (err error) {
			got[i], err = checkEpochs(r, source)
			return err
		})
	}
	r.Check(group.Wait())
	want := sum(sent)
	for _, ex := range []broker.Exchange{first, second} {
		if ex.Route.Kind == sinks.KindBroadcast {
			want *= len(ex.Consumers)
		}
	}
	if exact && sum(got) != want {
		r.Errorf("%d rows came, of %d", sum(got), want)
	}
	r.WantIdle()
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

// produceEpochs sends rising ids, with watermarks that follow them. Unless whole, it may end early.
func produceEpochs(r *rig.Rig, sink sinks.Sink, rng *rand.Rand, whole bool) (rows int, err error) {
	for epoch := 0; epoch < epochs && err == nil && (whole || rng.IntN(8) > 0); epoch++ {
		id := epoch * perEpoch
		for range rng.IntN(5) {
			n := []int{1, 20, 100}[rng.IntN(3)]
			err = errors.Join(err, r.Send(sink, id, n, 100), sink.Send(r.Ctx, arrowblock.NewWatermark(rig.Schema, int64(id+n))))
			id, rows = id+n, rows+n
			time.Sleep(time.Duration(rng.IntN(3)) * 3 * time.Millisecond)
		}
		err = errors.Join(err, sink.Mark(r.Ctx, fmt.Append(nil, epoch)))
	}
	return rows, errors.Join(err, sink.Finish(r.Ctx))
}

func checkEpochs(r *rig.Rig, source *sources.Source) (rows int, err error) {
	epoch, watermark := int64(0), int64(-1)
	for {
		block, err := source.Next(r.Ctx)
		if errors.Is(err, io.EOF) && epoch == epochs {
			return rows, nil
		} else if err != nil {
			return rows, fmt.Errorf("in epoch %d: %w", epoch, err)
		}
		payload, isMarker := block.Marker()
		time, isWatermark := block.Watermark()
		var right bool
		switch {
		case isMarker:
			right, epoch = string(payload) == fmt.Sprint(epoch), epoch+1
		case isWatermark:
			right, watermark = time > watermark, time
		default:
			misplaced := func(id int64) bool { return id/perEpoch != epoch || id < watermark }
			right, rows = !slices.ContainsFunc(testkit.Must(rig.IDs(block)), misplaced), rows+block.Len()
		}
		what := describe(block)
		block.Release()
		if !right {
			source.Abort(nil)
			return rows, fmt.Errorf("in epoch %d, at the watermark %d, came %s", epoch, watermark, what)
		}
	}
}
