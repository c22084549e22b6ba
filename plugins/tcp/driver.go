// Package tcp is the channel type for direct connections between nodes: the
// tcp:// URLs. It needs no broker, and cannot hold stored exchanges.
//
// Two nodes share one connection for all their data, and a second for control
// frames, so that those never wait behind data. The URL says how nodes find each
// other, and is the same for all of them:
//
//	tcp://                                        in one process
//	tcp://?dir=/run/weir                          through a folder
//	tcp://?nodes=a@10.0.0.1:7400,b@10.0.0.2:7400  from a list
//
// docs/tcp.md has the other parameters.
package tcp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/mesh"
)

// Driver implements [plugins.Driver]. The zero value works. Where the URL sets
// the same thing as a field, the URL wins.
type Driver struct {
	// Resolve returns the host:port of a node. It is asked in Open for the node's
	// own, and then before each dial, from several goroutines at once. An error
	// is taken as passing unless it is marked with [plugins.Permanent].
	Resolve func(ctx context.Context, node string) (address string, err error)

	// TLS serves both for dialling and for accepting, so it needs a certificate.
	// Without it, connections are not encrypted.
	TLS *tls.Config
	// Token is a secret that both ends of a connection must prove they have. It
	// is never sent.
	Token string

	// HighWatermark is how many bytes may wait for one connection's socket before
	// Send blocks. It defaults to 2 MiB, or twice LowWatermark if that is more.
	HighWatermark int
	// LowWatermark is how far they must fall before Send goes on. It defaults to
	// half of HighWatermark.
	LowWatermark int

	// Timeout bounds a dial with its handshake, and the silence after which a
	// connection counts as dead. It defaults to 10 s, and should be the same on
	// all nodes.
	Timeout time.Duration
}

// Open implements [plugins.Driver].
func (d Driver) Open(ctx context.Context, options plugins.Options) (plugins.Transport, error) {
	if !mesh.IsName(options.Node) {
		return nil, fmt.Errorf("TCP: %q is not a node name", options.Node)
	}
	c, err := configure(d, options.URL)
	if err != nil {
		return nil, fmt.Errorf("TCP: %w", err)
	}
	self := mesh.Identity{Name: options.Node, Token: func(string) string { return c.Token }, TLS: c.TLS, Timeout: c.Timeout}
	directory := c.directory(&self)
	listener, err := directory.join(ctx)
	if err != nil {
		return nil, fmt.Errorf("TCP: %w", err)
	}
	find := func(ctx context.Context, node string) (mesh.Contact, error) {
		address, err := directory.find(ctx, node)
		return mesh.Contact{Address: address, TLS: c.TLS}, err
	}
	return transport{mesh.Start(mesh.Config{Self: self, Limits: c.limits(), Find: find, Listener: listener, Logger: options.Logger}), directory}, nil
}

type transport struct {
	*mesh.Mesh
	directory directory
}

func (t transport) Close() error { return errors.Join(t.directory.leave(), t.Mesh.Close()) }
