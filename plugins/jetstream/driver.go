// Package jetstream is the channel type for NATS JetStream: the nats:// and
// tls:// URLs. Package broker has it built in.
//
// Each node owns one inbox, a work-queue stream in the server's memory, through
// which all its data frames arrive. Nothing is created for a channel or an
// exchange. Control frames go over core NATS, on a second connection, so that
// they never wait behind data. docs/protocol.md lists the subjects and headers.
//
// A stored exchange is one stream on disk. docs/stored.md describes it.
package jetstream

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// Driver implements [plugins.Driver] and [plugins.StoreDriver]. The zero value works.
type Driver struct {
	// Options apply to every connection, for credentials or TLS for instance.
	Options []nats.Option
}

// Open implements [plugins.Driver]. The URL may list several servers, with commas
// between them.
func (d Driver) Open(ctx context.Context, options plugins.Options) (_ plugins.Transport, err error) {
	servers, err := describe(options.URL)
	if err != nil {
		return nil, err
	}
	t := newTransport(options)
	defer func() {
		if err != nil {
			t.disconnect()
			err = fmt.Errorf("NATS at %s: %w", servers, err)
		}
	}()
	if t.control, err = d.connect(ctx, options, "control"); err != nil {
		return nil, err
	}
	if t.data, err = d.connect(ctx, options, "data", nats.NoEcho()); err != nil {
		return nil, err
	}
	if err := t.claimName(ctx); err != nil {
		return nil, err
	}
	if err := t.subscribe(ctx); err != nil {
		return nil, err
	}
	if t.js, err = natsjs.New(t.data); err != nil {
		return nil, err
	}
	if err := t.openInbox(ctx); err != nil {
		return nil, err
	}
	t.data.SetReconnectHandler(func(*nats.Conn) { t.distrustInbox(errors.New("the connection was lost")) })
	return t, nil
}

// describe names the servers of a URL, without its credentials.
func describe(urls string) (string, error) {
	var hosts []string
	for one := range strings.SplitSeq(urls, ",") {
		if one = strings.TrimSpace(one); !strings.Contains(one, "://") {
			one = "nats://" + one
		}
		u, err := url.Parse(one)
		if err != nil || u.Host == "" {
			return "", errors.New("the NATS URL is malformed; write it like nats://host:4222")
		}
		hosts = append(hosts, u.Host)
	}
	return strings.Join(hosts, ", "), nil
}

func (d Driver) connect(ctx context.Context, options plugins.Options, purpose string, extra ...nats.Option) (*nats.Conn, error) {
	all := slices.Concat([]nats.Option{
		nats.Name("weir " + options.Node + " " + purpose),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectBufSize(-1), // the core resends; the client must not
		nats.PingInterval(2 * time.Second),
		nats.MaxPingsOutstanding(3),
		nats.FlusherTimeout(5 * time.Second),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			options.Logger.Warn("NATS reported an error", "connection", purpose, "error", err)
		}),
	}, d.Options, extra)

	// nats.Connect takes no context, so it is left behind if ctx ends.
	type result struct {
		conn *nats.Conn
		err  error
	}
	done := make(chan result)
	go func() {
		conn, err := nats.Connect(options.URL, all...)
		select {
		case done <- result{conn, err}:
		case <-ctx.Done():
			conn.Close()
		}
	}()
	select {
	case r := <-done:
		if errors.Is(r.err, nats.ErrNoServers) {
			r.err = errors.New("no server answers; start one there, as with 'weir serve', or correct the URL")
		}
		return r.conn, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// claimName answers for this node's name, and then asks whether another does too.
// In that order, two that open at once cannot both miss the other. The
// connection has no echo, so the node does not hear itself.
func (t *transport) claimName(ctx context.Context) (err error) {
	if t.name, err = t.data.Subscribe(nameSubject(t.node), func(m *nats.Msg) { _ = m.Respond(nil) }); err != nil {
		return err
	}
	// The server says at once that nobody listens, unless a bystander does.
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	if _, err := t.data.RequestWithContext(ctx, nameSubject(t.node), nil); err == nil {
		return plugins.ErrNameTaken
	}
	return nil
}
