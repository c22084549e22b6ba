package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/broker"
)

// leastCommits keeps a round that is shorter than a second from doing without commits.
const leastCommits = 4

// continuous writes and then reads the same blocks, with a commit each second and with one at the end.
func continuous(s *session) (Result, error) {
	url, err := call[string](s, "Serve", true)
	if err != nil {
		return Result{}, err
	}
	node, err := s.openNode(broker.Config{URL: url}, "nats")
	if err != nil {
		return Result{}, err
	}
	blocks, every := large.deck(), min(time.Second, s.Time/leastCommits)
	storing := func(isContinuous bool) arm {
		return func(n int) (time.Duration, error) {
			ex, start := exchangeOf(job{ID: "stored", Producers: 1, Partitions: 1, Stored: true}), time.Now()
			ex.Continuous = isContinuous
			got, err := writeAndRead(s.ctx, node, ex, blocks, n, every)
			return time.Since(start), errors.Join(err, blocks.verify(got, n), node.Delete(s.ctx, ex.Name()))
		}
	}
	return s.race("MB/s", blocks.megabytes(), storing(true), storing(false))
}

func writeAndRead(ctx context.Context, node *broker.Node, ex broker.Exchange, blocks deck, n int, commitEvery time.Duration) (got Tally, err error) {
	sink, err := node.Sink(ex, 0, blocks[0].Schema())
	if err != nil {
		return got, err
	}
	defer sink.Close()
	for i, last := 0, time.Now(); i < n && err == nil; i++ {
		err = sink.Send(ctx, blocks.at(i))
		if err == nil && ex.Continuous && (i == n-1 || time.Since(last) >= commitEvery) {
			last, err = time.Now(), sink.Commit(ctx, fmt.Sprint(i))
		}
	}
	if err := cmp.Or(err, sink.Finish(ctx)); err != nil {
		return got, err
	}
	source, err := node.Source(ex, 0)
	if err != nil {
		return got, err
	}
	for block, err := range source.All(ctx) {
		if err != nil {
			return got, err
		}
		got.add(block.Record())
	}
	return got, nil
}

// A delayed is one way from a writer to a reader, each with a connection of its own. write runs beside read.
type delayed struct{ write, read func() error }

// commitDelay times one small block from the call of Commit until a follower has it, and the same bytes from
// a publish until a standing consumer has them. Both go through a file stream of the server in the other process.
func commitDelay(s *session) (Result, error) {
	url, err := call[string](s, "Serve", true)
	if err != nil {
		return Result{}, err
	}
	blocks := tiny.deck()[:1]
	weir, weirErr := s.followedCommits(url, blocks)
	peer, peerErr := s.consumedPublishes(url, blocks)
	if err := errors.Join(weirErr, peerErr); err != nil {
		return Result{}, err
	}
	var micros [2][]float64
	each := func(side int, d delayed) arm {
		return timed(func(n int) error {
			for range n {
				start, written := time.Now(), make(chan error, 1)
				go func() { written <- d.write() }()
				err := d.read()
				micros[side] = append(micros[side], time.Since(start).Seconds()*1e6)
				if err := errors.Join(err, <-written); err != nil {
					return err
				}
			}
			return nil
		})
	}
	result, err := s.race("commits/s", 1, each(0, weir), each(1, peer))
	if err != nil || len(micros[1]) == 0 {
		return result, err
	}
	result.Weir, result.WeirSpread = middle(micros[0])
	result.Peer, result.PeerSpread = middle(micros[1])
	result.Unit, result.Ratio = "µs", result.Peer/result.Weir
	result.Notes = map[string]float64{"weir_p99_us": quantile(micros[0], 0.99), "peer_p99_us": quantile(micros[1], 0.99)}
	return result, nil
}

func (s *session) followedCommits(url string, blocks deck) (d delayed, err error) {
	writer, writerErr := s.openNode(broker.Config{URL: url}, "nats")
	reader, readerErr := s.openNode(broker.Config{URL: url}, "nats")
	if err := errors.Join(writerErr, readerErr); err != nil {
		return d, err
	}
	ex := exchangeOf(job{ID: "followed", Producers: 1, Partitions: 1})
	ex.Continuous = true
	sink, sinkErr := writer.Sink(ex, 0, blocks[0].Schema())
	source, sourceErr := reader.Source(ex, 0, broker.Follow())
	d.write = func() error {
		err := cmp.Or(sink.Send(s.ctx, blocks[0]), sink.Commit(s.ctx, "position"))
		if err != nil {
			source.Abort(err)
		}
		return err
	}
	d.read = func() error {
		block, err := source.Next(s.ctx)
		if err != nil {
			return err
		}
		defer block.Release()
		var got Tally
		got.add(block.Record())
		return blocks.verify(got, 1)
	}
	return d, errors.Join(sinkErr, sourceErr)
}

func (s *session) consumedPublishes(url string, blocks deck) (d delayed, err error) {
	writer, writerErr := s.connectBare(url)
	reader, readerErr := s.connectBare(url)
	if err := errors.Join(writerErr, readerErr); err != nil {
		return d, err
	}
	// A consumer that is pushed to and acknowledges nothing is JetStream's quickest.
	pushed, err := reader.Conn().SubscribeSync(nats.NewInbox())
	if err != nil {
		return d, err
	}
	if _, err := reader.CreateStream(s.ctx, natsjs.StreamConfig{Name: "file", Storage: natsjs.FileStorage}); err != nil {
		return d, err
	}
	_, err = reader.CreatePushConsumer(s.ctx, "file", natsjs.ConsumerConfig{DeliverSubject: pushed.Subject, AckPolicy: natsjs.AckNonePolicy, MemoryStorage: true})
	message := blocks.messages()[0]
	d.write = func() error {
		_, err := writer.Publish(s.ctx, "file", message)
		return err
	}
	d.read = func() error {
		m, err := pushed.NextMsg(time.Minute)
		if err != nil {
			return err
		}
		var got Tally
		got.addMessage(m.Data)
		return blocks.verify(got, 1)
	}
	return d, err
}
