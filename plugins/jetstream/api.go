package jetstream

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
)

// apiTimeout is how long JetStream may be silent before a request counts as lost.
const apiTimeout = 5 * time.Second

// ask is watch for a request to JetStream's API, such as "STREAM.INFO.name".
func (c *connection) ask(ctx context.Context, request string, timeout time.Duration, call func(context.Context) error) error {
	return c.watch(ctx, c.api+request, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return call(ctx)
	})
}

// insist is ask for a request that changes nothing. One that finds a stream with no
// leader is never answered, so it goes again each second, and the first answer counts.
func insist[T any](ctx context.Context, c *connection, request string, timeout time.Duration, call func(context.Context) (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	var first answer
	answers := make(chan answer, 1)
	err := c.ask(ctx, request, timeout, func(ctx context.Context) error {
		for {
			go func() {
				value, err := call(ctx)
				select {
				case answers <- answer{value, err}:
				default:
				}
			}()
			select {
			case first = <-answers:
				return first.err
			case <-time.After(time.Second):
			}
		}
	})
	return first.value, err
}

func (c *connection) stream(ctx context.Context, name string, timeout time.Duration) (natsjs.Stream, error) {
	return insist(ctx, c, "STREAM.INFO."+name, timeout, func(ctx context.Context) (natsjs.Stream, error) { return c.js.Stream(ctx, name) })
}

func (c *connection) createStream(ctx context.Context, config natsjs.StreamConfig, timeout time.Duration) (stream natsjs.Stream, err error) {
	err = c.ask(ctx, "STREAM.CREATE."+config.Name, timeout, func(ctx context.Context) (err error) {
		stream, err = c.js.CreateStream(ctx, config)
		return err
	})
	return stream, err
}

func (c *connection) deleteStream(ctx context.Context, name string, timeout time.Duration) error {
	return c.ask(ctx, "STREAM.DELETE."+name, timeout, func(ctx context.Context) error { return c.js.DeleteStream(ctx, name) })
}

func (c *connection) updateStream(ctx context.Context, config natsjs.StreamConfig) error {
	return c.ask(ctx, "STREAM.UPDATE."+config.Name, apiTimeout, func(ctx context.Context) error {
		_, err := c.js.UpdateStream(ctx, config)
		return err
	})
}

// streamNames returns the names of the streams that take a subject.
func (c *connection) streamNames(ctx context.Context, subject string, timeout time.Duration) ([]string, error) {
	return insist(ctx, c, "STREAM.NAMES", timeout, func(ctx context.Context) (names []string, err error) {
		lister := c.js.StreamNames(ctx, natsjs.WithStreamListSubject(subject))
		for name := range lister.Name() {
			names = append(names, name)
		}
		return names, lister.Err()
	})
}

// query is insist for a request that the client library cannot make, or only after another.
func query[R any](ctx context.Context, c *connection, request string, body []byte) (reply R, err error) {
	m, err := insist(ctx, c, request, apiTimeout, func(ctx context.Context) (*nats.Msg, error) {
		return c.RequestWithContext(ctx, c.api+request, body)
	})
	if err != nil {
		return reply, err
	}
	if err := errorIn(m.Data); err != nil {
		return reply, err
	}
	err = json.Unmarshal(m.Data, &reply)
	return reply, err
}
