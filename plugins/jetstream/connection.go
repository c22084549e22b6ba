package jetstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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
	options nats.Options
	js      natsjs.JetStream
	api     string // what the subjects of JetStream's API begin with
	logger  *slog.Logger
	refused func(*refusal)

	// isDown keeps calls away from the client's lock, which it holds all through a handshake.
	isDown      atomic.Bool
	barrier     atomic.Pointer[string] // why it is still down
	preferred   atomic.Pointer[string] // the URL to reconnect to
	further     atomic.Pointer[check]  // for roam to make beside hasLeader
	encrypted   atomic.Bool            // by TLS, as of the last handshake
	stopRoaming context.CancelFunc
	roaming     sync.WaitGroup

	mu    sync.Mutex
	waits map[*wait]struct{}
	deaf  error // a refused subscription, without which no answer may arrive
}

// A wait is for the answer to messages whose subjects begin with subject.
type wait struct {
	subject string
	cancel  context.CancelCauseFunc
}

// A purpose is what a connection is for.
type purpose struct {
	name string
	// refused hears every refusal. It may be nil.
	refused func(*refusal)
	// reconnected may be nil too.
	reconnected func()
	options     []nats.Option
}

func (d Driver) connect(ctx context.Context, config *config, options plugins.Options, purpose purpose) (_ *connection, err error) {
	c := &connection{
		options: nats.GetDefaultOptions(), api: natsjs.DefaultAPIPrefix,
		logger: options.Logger.With("connection", purpose.name), refused: purpose.refused, waits: map[*wait]struct{}{},
	}
	for _, option := range slices.Concat([]nats.Option{
		nats.Name("weir " + options.Node + " " + purpose.name),
		nats.Timeout(2 * apiTimeout), // the default of 2 s fails the handshake with a busy server
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(), // a password may be refused only while it is being changed
		nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectBufSize(-1), // the core resends; the client must not
		nats.ReconnectToServer(c.chooseServer),
		nats.PingInterval(2 * time.Second),
		nats.MaxPingsOutstanding(3),
		nats.FlusherTimeout(5 * time.Second),
		nats.ReconnectOnFlusherError(),
	}, d.Options, config.options, purpose.options, []nats.Option{nats.ReconnectErrHandler(c.noteBarrier)}) {
		if option == nil {
			continue
		}
		if err := option(&c.options); err != nil {
			return nil, err
		}
	}
	if c.Conn, err = dial(ctx, c.options, config.seeds); err != nil {
		return nil, explain(err)
	}
	c.noteEncryption()
	// These come only now, so that they hear nothing of the tries that dial has left behind.
	c.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.hear(err) })
	c.SetReconnectHandler(func(*nats.Conn) {
		c.noteEncryption()
		c.isDown.Store(false)
		if purpose.reconnected != nil {
			purpose.reconnected()
		}
	})
	c.SetDisconnectErrHandler(func(*nats.Conn, error) {
		c.barrier.Store(nil)
		c.isDown.Store(true)
		c.interrupt("", errDown)
	})
	if config.domain != "" {
		c.api = "$JS." + config.domain + ".API."
	}
	if c.js, err = natsjs.NewWithAPIPrefix(c.Conn, c.api); err != nil {
		c.Conn.Close()
		return nil, err
	}
	life, cancel := context.WithCancel(context.Background())
	c.stopRoaming = cancel
	c.roaming.Go(func() { c.roam(life) })
	return c, nil
}

// Close takes the place of the client's, which waits for a handshake or a write to time out. With
// a server that hangs, that is left to go on by itself.
func (c *connection) Close() {
	c.stopRoaming()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		c.Conn.Close()
		c.roaming.Wait()
	}()
	select {
	case <-closed:
	case <-time.After(answerWithin):
	}
}

func (c *connection) noteEncryption() {
	if _, err := c.TLSConnectionState(); !errors.Is(err, nats.ErrDisconnected) {
		c.encrypted.Store(err == nil)
	}
}

// noteBarrier keeps why a server did not let the connection back in. A server that refuses
// it tells more than another that is down.
func (c *connection) noteBarrier(_ *nats.Conn, err error) {
	err = explain(err)
	if errors.Is(err, plugins.ErrPermanent) || c.barrier.Load() == nil {
		c.barrier.Store(new(err.Error()))
	}
}

// down returns errDown with its cause, as text: even a refused password may pass.
func (c *connection) down() error {
	if barrier := c.barrier.Load(); barrier != nil {
		return fmt.Errorf("%w: %s", errDown, *barrier)
	}
	return errDown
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
	if c.isDown.Load() {
		return c.down()
	}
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
		return c.down()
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
