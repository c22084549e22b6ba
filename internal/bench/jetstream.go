package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/plugins/jetstream"
)

// A bare message is the columns of four large blocks end to end: 512 KiB, with no
// metadata and no checksum.
var bare = shape{Rows: 4 * large.Rows, Columns: 4}

// bareWindow is how many messages may wait for JetStream's ack.
const bareWindow = 32

func (d deck) messages() (all [][]byte) {
	for _, block := range d {
		var columns [][]byte
		for _, column := range block.Record().Columns() {
			columns = append(columns, column.Data().Buffers()[1].Bytes()[:8*block.Len()])
		}
		all = append(all, slices.Concat(columns...))
	}
	return all
}

func (t *Tally) addMessage(m []byte) { t.addValues(arrow.Int64Traits.CastFromBytes(m[:len(m)/4])) }

func (s *session) connectBare(url string, options ...nats.Option) (natsjs.JetStream, error) {
	conn, err := nats.Connect(url, options...)
	if err != nil {
		return nil, err
	}
	s.later(func() error {
		conn.Close()
		return nil
	})
	return natsjs.New(conn)
}

func publish(ctx context.Context, js natsjs.JetStream, subject string, messages [][]byte, n int) error {
	var window [bareWindow]natsjs.PubAckFuture
	for i := range n + bareWindow {
		if earlier := window[i%bareWindow]; earlier != nil {
			select {
			case <-earlier.Ok():
			case err := <-earlier.Err():
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		var err error
		window[i%bareWindow] = nil
		if i < n {
			window[i%bareWindow], err = js.PublishAsync(subject, messages[i%len(messages)])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ack has no use for an error: the message would come again, and spoil the tally.
func ack(m natsjs.Msg) { _ = m.Ack() }

// pull takes n messages from a consumer, and calls then after each.
func pull(ctx context.Context, consumer natsjs.Consumer, n int, then func(natsjs.Msg)) (Tally, error) {
	var got Tally
	done := make(chan Tally, 1)
	consuming, err := consumer.Consume(func(m natsjs.Msg) {
		got.addMessage(m.Data())
		then(m)
		if n--; n == 0 {
			done <- got
		}
	}, natsjs.PullMaxBytes(8<<20))
	if err != nil {
		return Tally{}, err
	}
	defer consuming.Stop()
	select {
	case got := <-done:
		return got, nil
	case <-ctx.Done():
		return Tally{}, ctx.Err()
	}
}

// A bareReceiver reaches the server as Weir's node does: with no socket between, if that is in its process.
type bareReceiver struct {
	js     natsjs.JetStream
	stream natsjs.Stream
}

// OpenBare makes a work queue in memory for the subjects "bare.>".
func (r *Receiver) OpenBare(_ bool, url *string) (err error) {
	if err := r.Serve(true, url); err != nil {
		return err
	}
	r.bare = new(bareReceiver)
	var options []nats.Option
	if r.server != nil {
		options = r.server.Drivers()["nats"].(jetstream.Driver).Options
	}
	if r.bare.js, err = r.connectBare(*url, options...); err != nil {
		return err
	}
	r.bare.stream, err = r.bare.js.CreateStream(r.ctx, natsjs.StreamConfig{
		Name: "bare", Subjects: []string{"bare.>"}, Retention: natsjs.WorkQueuePolicy, Storage: natsjs.MemoryStorage,
	})
	return err
}

// ReadBare takes n messages from the work queue.
func (r *Receiver) ReadBare(n int, got *Tally) error {
	consumer, err := r.bare.stream.CreateConsumer(r.ctx, natsjs.ConsumerConfig{Name: "all", AckPolicy: natsjs.AckExplicitPolicy})
	if err != nil {
		return err
	}
	*got, err = pull(r.ctx, consumer, n, ack)
	// A new consumer and an empty queue for the next run, whatever became of the last acks.
	return errors.Join(err, r.bare.stream.DeleteConsumer(r.ctx, "all"), r.bare.stream.Purge(r.ctx))
}

func (s *session) openBare() (natsjs.JetStream, error) {
	url, err := call[string](s, "OpenBare", true)
	if err != nil {
		return nil, err
	}
	return s.connectBare(url)
}

func natsCeiling(s *session) (Result, error) {
	weir, weirErr := s.oneChannel("nats", large)
	js, bareErr := s.openBare()
	if err := errors.Join(weirErr, bareErr); err != nil {
		return Result{}, err
	}
	blocks := bare.deck()
	messages := blocks.messages()
	return s.race("MB/s", blocks.megabytes(), func(n int) (time.Duration, error) { return weir(4 * n) }, timed(func(n int) error {
		got, err := together(s, "ReadBare", n, func(ctx context.Context) error { return publish(ctx, js, "bare.all", messages, n) })
		if err != nil {
			return err
		}
		return blocks.verify(got, n)
	}))
}

// stored has the server in the other process. Each arm makes its stream, writes and reads.
// Deleting it is not timed.
func stored(s *session) (Result, error) {
	url, err := call[string](s, "Serve", true)
	if err != nil {
		return Result{}, err
	}
	node, nodeErr := s.openNode(broker.Config{URL: url}, "nats")
	js, bareErr := s.connectBare(url)
	if err := errors.Join(nodeErr, bareErr); err != nil {
		return Result{}, err
	}
	blocks, bareBlocks := large.deck(), bare.deck()
	messages := bareBlocks.messages()
	weir := timed(func(n int) error {
		j := job{ID: "stored", Producers: 1, Partitions: 1, Blocks: 4 * n, Stored: true}
		if err := produce(s.ctx, node, j, blocks); err != nil {
			return err
		}
		got, err := consume(s.ctx, node, j)
		return errors.Join(err, blocks.verify(got, 4*n))
	})
	peer := timed(func(n int) error {
		stream, err := js.CreateStream(s.ctx, natsjs.StreamConfig{Name: "file", Storage: natsjs.FileStorage})
		if err == nil {
			err = publish(s.ctx, js, "file", messages, n)
		}
		if err != nil {
			return err
		}
		consumer, err := stream.OrderedConsumer(s.ctx, natsjs.OrderedConsumerConfig{})
		if err != nil {
			return err
		}
		got, err := pull(s.ctx, consumer, n, func(natsjs.Msg) {})
		return errors.Join(err, bareBlocks.verify(got, n))
	})
	then := func(run arm, remove func() error) arm {
		return func(n int) (time.Duration, error) {
			took, err := run(n)
			return took, errors.Join(err, remove())
		}
	}
	return s.race("MB/s", bareBlocks.megabytes(),
		then(weir, func() error { return node.Delete(s.ctx, "stored/bench") }), then(peer, func() error { return js.DeleteStream(s.ctx, "file") }))
}
