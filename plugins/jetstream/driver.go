// Package jetstream is the channel type for NATS JetStream: the nats://, tls://,
// ws:// and wss:// URLs. Package broker has it built in.
//
// Each node owns one inbox, a stream in the server's memory, through
// which all its data frames arrive. Nothing is created for a channel or an
// exchange. Control frames go over core NATS, on a second connection, so that
// they never wait behind data. docs/protocol.md lists the subjects and headers.
//
// With direct=true in the URL, nodes that can reach each other send frames over TCP
// instead, and fall back on NATS. docs/direct.md describes that.
//
// A stored exchange is one stream on disk. docs/stored.md describes it.
//
// The URL also carries credentials, TLS settings and a prefix for all names, as
// docs/operations.md describes.
package jetstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/plugins"
)

// Driver implements [plugins.Driver], [plugins.StoreDriver] and
// [plugins.SurveyDriver]. The zero value works.
type Driver struct {
	// Options apply to every connection, and the URL wins over them. The driver
	// sets its own handlers for errors, disconnections and reconnections.
	Options []nats.Option
}

// Open implements [plugins.Driver]. The URL may list several servers, with commas
// between them.
func (d Driver) Open(ctx context.Context, options plugins.Options) (_ plugins.Transport, err error) {
	config, err := configure(options.URL)
	if err != nil {
		return nil, err
	}
	t := newTransport(&config.names, options)
	defer func() {
		if err != nil {
			t.disconnect()
			err = fmt.Errorf("NATS at %s: %w", config.hosts, err)
		}
	}()
	if t.control, err = d.connect(ctx, config, options, purpose{name: "control", refused: t.noteRefusal}); err != nil {
		return nil, err
	}
	if t.data, err = d.connect(ctx, config, options, purpose{
		name: "data", refused: t.noteRefusal, options: []nats.Option{nats.NoEcho()},
		reconnected: func() { t.distrustInbox(errors.New("the connection was lost")) },
	}); err != nil {
		return nil, err
	}
	if err := t.subscribe(ctx); err != nil {
		return nil, err
	}
	if err := t.claimName(ctx); err != nil {
		return nil, err
	}
	if err := t.openInbox(ctx); err != nil {
		return nil, err
	}
	if config.direct.on {
		return t.openDirect(ctx, config.direct)
	}
	return t, nil
}

// claimName answers for this node's name, and then asks whether another does too.
// In that order, two that open at once cannot both miss the other. The
// connection has no echo, so the node does not hear itself.
func (t *transport) claimName(ctx context.Context) (err error) {
	subject := t.claims + t.node
	if t.name, err = t.data.Subscribe(subject, func(m *nats.Msg) { _ = m.Respond(nil) }); err != nil {
		return err
	}
	err = t.data.watch(ctx, subject, func(ctx context.Context) error {
		// The server says at once that nobody listens, unless a bystander does.
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		_, err := t.data.RequestWithContext(ctx, subject, nil)
		return err
	})
	if err == nil {
		return plugins.ErrNameTaken
	}
	return t.data.confirm(ctx)
}
