package bench

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
)

func alone(j job) func(*session) (Result, error) {
	return func(s *session) (Result, error) {
		node, err := s.connect("tcp")
		j.Via = "tcp"
		if err != nil {
			return Result{}, err
		}
		return s.race("MB/s", j.Shape.deck().megabytes(), s.weirArm(node, j))
	}
}

func watched(s *session) (Result, error) {
	node, err := s.connect("tcp")
	if err != nil {
		return Result{}, err
	}
	plain := job{Via: "tcp", Shape: small, Producers: 4, Partitions: 16}
	seen := plain
	seen.Watch = true
	return s.race("MB/s", small.deck().megabytes(), s.weirArm(node, seen), s.weirArm(node, plain))
}

// besideStalled fills a second channel between the same nodes, whose reader has stopped.
func besideStalled(s *session) (Result, error) {
	node, err := s.connect("tcp")
	if err != nil {
		return Result{}, err
	}
	j, blocks := job{Via: "tcp", Shape: large, Producers: 1, Partitions: 1}, large.deck()
	fast := s.weirArm(node, j)
	return s.race("MB/s", blocks.megabytes(), func(n int) (time.Duration, error) {
		j.ID, j.Unread = s.nextID(), true
		sink, err := node.Sink(exchangeOf(j), 0, blocks[0].Schema())
		if err != nil {
			return 0, err
		}
		defer sink.Close()
		_, err = together(s, "Read", j, func(ctx context.Context) error { return sink.Send(ctx, blocks[0]) })
		for refusals := 0; err == nil && refusals < 20; {
			if err = sink.TrySend(blocks[0]); errors.Is(err, weir.ErrFull) {
				refusals, err = refusals+1, nil
				time.Sleep(time.Millisecond)
			}
		}
		if err != nil {
			return 0, err
		}
		return fast(n)
	}, fast)
}

// A footprint is what a job took in a new process.
type footprint = struct{ Seconds, MiB float64 }

// Whole runs both ends of a job, over TCP.
func (r *Receiver) Whole(j job, took *footprint) error {
	sender, senderErr := r.openNode(broker.Config{Name: "sender", URL: "tcp://"}, "tcp")
	receiver, receiverErr := r.openNode(broker.Config{Name: "receiver", URL: "tcp://"}, "tcp")
	if err := errors.Join(senderErr, receiverErr); err != nil {
		return err
	}
	blocks, sent, start := j.Shape.deck(), make(chan error, 1), time.Now()
	go func() { sent <- produce(r.ctx, sender, j, blocks) }()
	got, err := consume(r.ctx, receiver, j)
	err = errors.Join(err, <-sent, blocks.verify(got, j.Blocks))
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	*took = footprint{time.Since(start).Seconds(), float64(stats.Sys) / (1 << 20)} // Sys never falls
	return err
}

// scaling compares a job with one that is ten times the work. It has no heap floor.
func scaling(grow func(*job)) func(*session) (Result, error) {
	return func(s *session) (Result, error) {
		base := job{ID: "scale", Shape: large, Producers: 4, Partitions: 16, Blocks: max(4, int(2048*s.Time.Seconds()))}
		grown := base
		grow(&grown)
		var seconds, peaks [2][]float64
		for range (s.Rounds + 1) / 2 {
			for i, j := range []job{base, grown} {
				took, err := call[footprint](s, "Whole", j)
				if err = errors.Join(err, s.close()); err != nil {
					return Result{}, err
				}
				seconds[i], peaks[i] = append(seconds[i], took.Seconds), append(peaks[i], took.MiB)
			}
		}
		result := Result{Unit: "s", Notes: map[string]float64{"peak_mib": quantile(peaks[0], 0.5), "peak_mib_at_10x": quantile(peaks[1], 0.5)}}
		result.Weir, result.WeirSpread = middle(seconds[1])
		result.Peer, result.PeerSpread = middle(seconds[0])
		result.Peer *= 10
		result.Ratio = result.Peer / result.Weir
		return result, nil
	}
}
