package jetstream

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

var (
	errDown   = errors.New("the connection to NATS is down")
	errSilent = errors.New("JetStream did not answer")
)

// A connection ends a wait as soon as its answer cannot come. The client library
// reports a refused permission only to a callback, and lets the caller time out.
type connection struct {
	*nats.Conn
	js     natsjs.JetStream
	logger *slog.Logger
	// refused hears every refusal. It may be nil.
	refused func(*refusal)

	mu    sync.Mutex
	waits map[*wait]struct{}
	deaf  error // a refused subscription, without which no answer may arrive
}

// A wait is for the answer to messages whose subjects begin with subject.
type wait struct {
	subject string
	cancel  context.CancelCauseFunc
}

func (d Driver) connect(ctx context.Context, config *config, options plugins.Options, purpose string, refused func(*refusal), extra ...nats.Option) (*connection, error) {
	c := &connection{logger: options.Logger.With("connection", purpose), refused: refused, waits: map[*wait]struct{}{}}
	all := slices.Concat([]nats.Option{
		nats.Name("weir " + options.Node + " " + purpose),
		nats.Timeout(2 * apiTimeout), // the default of 2 s fails the handshake with a busy server
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectBufSize(-1), // the core resends; the client must not
		nats.PingInterval(2 * time.Second),
		nats.MaxPingsOutstanding(3),
		nats.FlusherTimeout(5 * time.Second),
		nats.ReconnectOnFlusherError(),
	}, d.Options, config.options, extra, []nats.Option{
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.hear(err) }),
		nats.DisconnectErrHandler(func(*nats.Conn, error) { c.interrupt("", errDown) }),
	})

	// nats.Connect takes no context, so it is left behind if ctx ends.
	done := make(chan error)
	go func() {
		var err error
		c.Conn, err = nats.Connect(strings.Join(config.seeds, ","), all...)
		select {
		case done <- err:
		case <-ctx.Done():
			c.Close()
		}
	}()
	select {
	case err := <-done:
		if err != nil {
			return nil, explain(err)
		}
		c.js, err = natsjs.New(c.Conn)
		return c, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *connection) hear(err error) {
	c.logger.Warn("NATS reported an error", "error", err)
	r := asRefusal(err)
	if r == nil {
		return
	}
	if r.action == subscribing {
		c.mu.Lock()
		c.deaf = r
		c.mu.Unlock()
	}
	c.interrupt(r.subject, r)
	if c.refused != nil {
		c.refused(r)
	}
}

// interrupt ends the waits that a subject concerns, or with none all of them.
func (c *connection) interrupt(subject string, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for w := range c.waits {
		if subject == "" || c.deaf != nil || strings.HasPrefix(subject, w.subject) {
			w.cancel(cause)
		}
	}
}

// watch runs a call that publishes to subjects that begin with subject. It ends
// the call's context if that is refused, or the connection is lost.
func (c *connection) watch(ctx context.Context, subject string, call func(context.Context) error) error {
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	w := &wait{subject, cancel}
	c.mu.Lock()
	c.waits[w] = struct{}{}
	if c.deaf != nil {
		cancel(c.deaf)
	}
	c.mu.Unlock()

	err := call(watched)
	c.mu.Lock()
	delete(c.waits, w)
	c.mu.Unlock()
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case watched.Err() != nil:
		return context.Cause(watched)
	case errors.Is(err, context.DeadlineExceeded):
		return errSilent
	case errors.Is(err, nats.ErrReconnectBufExceeded):
		return errDown
	default:
		return err
	}
}

// confirm returns once the server has taken, or refused, the subscriptions so far.
func (c *connection) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	err := c.FlushWithContext(ctx)
	if r := asRefusal(c.LastError()); r != nil {
		return r
	}
	return err
}
