package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
)

// A series is short channels, one after another. The receiver opens each as the last one
// ends, so the time from one end to the next covers a channel's whole life at both nodes.
type series = struct {
	Via, ID string
	N       int
}

var tiny = shape{Rows: 8, Columns: 4}

func jobOf(all series, i int) job {
	return job{Via: all.Via, ID: fmt.Sprint(all.ID, "-", i), Producers: 1, Partitions: 1, Blocks: 1}
}

// ReadSeries reads Weir's channels.
func (r *Receiver) ReadSeries(all series, got *Tally) error {
	for i := range all.N {
		source, err := r.nodes[all.Via].Source(exchangeOf(jobOf(all, i)), 0)
		if err != nil {
			return err
		}
		for block, err := range source.All(r.ctx) {
			if err != nil {
				return err
			}
			got.add(block.Record())
		}
	}
	return nil
}

// ReadBareSeries makes a consumer for each channel, whose one message is also its end.
func (r *Receiver) ReadBareSeries(all series, got *Tally) error {
	for i := range all.N {
		name := jobOf(all, i).ID
		consumer, err := r.bare.stream.CreateConsumer(r.ctx, natsjs.ConsumerConfig{
			Name: name, FilterSubject: "bare." + name, AckPolicy: natsjs.AckExplicitPolicy, MemoryStorage: true,
		})
		if err != nil {
			return err
		}
		m, err := consumer.Next()
		if err != nil {
			return err
		}
		got.addMessage(m.Data())
		if err := errors.Join(m.Ack(), r.bare.stream.DeleteConsumer(r.ctx, name), r.bare.js.Conn().Publish("done", nil)); err != nil {
			return err
		}
	}
	return r.bare.stream.Purge(r.ctx) // a consumer may go before its ack has been handled
}

// ReadStandingSeries has one consumer for all messages. With no channel to open or close, it
// shows the least that anything on JetStream can take.
func (r *Receiver) ReadStandingSeries(all series, got *Tally) error {
	consumer, err := r.bare.stream.CreateConsumer(r.ctx, natsjs.ConsumerConfig{Name: "standing", AckPolicy: natsjs.AckExplicitPolicy})
	if err != nil {
		return err
	}
	*got, err = pull(r.ctx, consumer, all.N, func(m natsjs.Msg) {
		_ = r.bare.js.Conn().Publish("done", nil) // the sender would wait in vain
		ack(m)
	})
	return errors.Join(err, r.bare.stream.DeleteConsumer(r.ctx, "standing"), r.bare.stream.Purge(r.ctx))
}

func firstRow(via string) func(*session) (Result, error) {
	return func(s *session) (Result, error) { return s.raceSeries(via) }
}

func (s *session) raceSeries(via string) (Result, error) {
	node, nodeErr := s.connect(via)
	js, bareErr := s.openBare()
	if err := errors.Join(nodeErr, bareErr); err != nil {
		return Result{}, err
	}
	done, err := js.Conn().SubscribeSync("done")
	if err != nil {
		return Result{}, err
	}
	blocks := tiny.deck()[:1]
	message := blocks.messages()[0]

	var micros [3][]float64
	each := func(side int, method string, one func(context.Context, job) error) arm {
		return timed(func(n int) error {
			all := series{via, s.nextID(), n}
			got, err := together(s, method, all, func(ctx context.Context) error {
				for i := range n {
					start := time.Now()
					if err := one(ctx, jobOf(all, i)); err != nil {
						return err
					}
					micros[side] = append(micros[side], time.Since(start).Seconds()*1e6)
				}
				return nil
			})
			return errors.Join(err, blocks.verify(got, n))
		})
	}
	bare := func(ctx context.Context, j job) error {
		if err := js.Conn().Publish("bare."+j.ID, message); err != nil {
			return err
		}
		_, err := done.NextMsgWithContext(ctx)
		return err
	}
	result, err := s.race("µs", 1,
		each(0, "ReadSeries", func(ctx context.Context, j job) error {
			sink, err := node.Sink(exchangeOf(j), 0, blocks[0].Schema())
			if err != nil {
				return err
			}
			defer sink.Close()
			return errors.Join(sink.Send(ctx, blocks[0]), sink.Finish(ctx))
		}),
		each(1, "ReadBareSeries", bare), each(2, "ReadStandingSeries", bare))
	if err != nil || len(micros[1]) == 0 {
		return Result{Unit: "channels/s", Weir: result.Weir}, err
	}
	result.Weir, result.WeirSpread = middle(micros[0])
	result.Peer, result.PeerSpread = middle(micros[1])
	weir, peer := quantile(micros[0], 0.99), quantile(micros[1], 0.99)
	result.Ratio, result.Notes = result.Peer/result.Weir, map[string]float64{"weir_p99_us": weir, "peer_p99_us": peer, "p99_ratio": peer / weir}
	result.Notes["standing_consumer_us"] = quantile(micros[2], 0.5)
	return result, nil
}
