package jetstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// apiTimeout is how long JetStream may be silent before a request counts as lost.
const apiTimeout = 5 * time.Second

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

// A refusal is a permission that the server denied.
type refusal struct{ action, subject string }

func (r *refusal) Error() string {
	return fmt.Sprintf("NATS does not let this user %s to %q; add that to its permissions", r.action, r.subject)
}

func (r *refusal) Unwrap() []error { return []error{plugins.ErrPermanent, nats.ErrPermissionViolation} }

const publishing, subscribing = "publish", "subscribe"

var violation = regexp.MustCompile(`Violation for (Publish|Subscription) to "([^"]*)"`)

// asRefusal returns nil for any other error.
func asRefusal(err error) *refusal {
	switch found := violation.FindStringSubmatch(fmt.Sprint(err)); {
	case found == nil:
		return nil
	case found[1] == "Publish":
		return &refusal{publishing, found[2]}
	default:
		return &refusal{subscribing, found[2]}
	}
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

// explain adds the cure to a failure to connect.
func explain(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return plugins.Permanent(fmt.Errorf("its certificate is not trusted; check the URL's ca and server-name: %w", err))
	}
	// This is the only form in which crypto/tls reports a peer's alert.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return plugins.Permanent(fmt.Errorf("it refused this node's certificate; check the URL's cert and key: %w", err))
	}
	switch {
	case errors.Is(err, nats.ErrNoServers):
		return errors.New("no server answers; start one there, as with 'weir serve', or correct the URL")
	case errors.Is(err, nats.ErrTLS): // a server that refuses a certificate may hang up before its alert is read
		return fmt.Errorf("%w; if the server wants a certificate, check the URL's cert and key", err)
	case errors.Is(err, nats.ErrAuthorization):
		return plugins.Permanent(fmt.Errorf("%w: the credentials are missing or wrong; give them in the URL, as user:password@, token-file, nkey or creds", err))
	default:
		return err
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
	if c.interrupt(r.subject, r); c.refused != nil {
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
	if c.waits[w] = struct{}{}; c.deaf != nil {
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

// ask is watch for a request to JetStream's API, such as "STREAM.INFO.name".
func (c *connection) ask(ctx context.Context, request string, timeout time.Duration, call func(context.Context) error) error {
	return c.watch(ctx, natsjs.DefaultAPIPrefix+request, func(ctx context.Context) error {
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

// nextReply bounds the silence between replies. A bound on them all would never
// let a big batch through a slow link.
func nextReply(ctx context.Context, replies *nats.Subscription, patience time.Duration) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return replies.NextMsgWithContext(ctx)
}
