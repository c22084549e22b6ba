// Package rpc runs a channel type as a process of its own, over go-plugin and gRPC.
//
// An author passes a [plugins.Driver] to [Serve]. A host gets a [Plugin] from
// [Find], and uses it like any other driver. channel.proto is the protocol, for
// plugins in other languages.
package rpc

// The protobuf runtime knows a file by its path, and panics if two have the same. So in Go
// this one is weir/channel/v1/channel.proto, which leaves the plain name to the program.
//go:generate protoc --proto_path=weir/channel/v1=. --go_out=. --go_opt=module=github.com/weir/weir/plugins/rpc --go-grpc_out=. --go-grpc_opt=module=github.com/weir/weir/plugins/rpc weir/channel/v1/channel.proto

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/hashicorp/go-plugin"

	"github.com/weir/weir/plugins"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// handshake has the version of channel.proto. Its cookie only lets a plugin tell
// that a person ran it by mistake.
var handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "WEIR_PLUGIN", MagicCookieValue: "channel"}

// A Plugin is a channel type in an executable file. Each transport or store that
// it opens has a process of its own, which ends with Close or with the host.
//
// A process that crashes is started and opened again, and calls fail with passing
// errors meanwhile. One that keeps failing, hangs or breaks the handshake gives a
// [plugins.Permanent] error. Errors name the plugin, and have passwords masked.
type Plugin struct {
	// Path is the executable. It is never looked up in PATH.
	Path string
	// SHA256, if set, is the file's checksum in hex. It is checked at every start.
	SHA256 string
	// Env names the host's environment variables that the process may see.
	Env []string
}

// A Description is what a plugin says of itself.
type Description struct {
	// Protocol is the version that it speaks.
	Protocol int
	// Store is whether it can hold stored exchanges.
	Store bool
}

// Describe runs the plugin for long enough to ask what it is.
func (p Plugin) Describe(ctx context.Context) (Description, error) {
	report := newReporter(p.Path, plugins.Options{Logger: slog.New(slog.DiscardHandler)})
	proc, err := launch(ctx, p, report)
	if err != nil {
		return Description{}, report.named(final(ctx, err))
	}
	proc.stop()
	return proc.description, nil
}

// Open implements [plugins.Driver].
func (p Plugin) Open(ctx context.Context, options plugins.Options) (plugins.Transport, error) {
	s, err := supervise(ctx, p, options, func(ctx context.Context, proc *process, o *pb.Options) (*pb.Opened, error) {
		return proc.plugin.Open(ctx, o)
	})
	if err != nil {
		return nil, err
	}
	return transport{s}, nil
}

// OpenStore implements [plugins.StoreDriver]. If the plugin has no store, the
// error wraps [errors.ErrUnsupported].
func (p Plugin) OpenStore(ctx context.Context, options plugins.Options) (plugins.Store, error) {
	s, err := supervise(ctx, p, options, func(ctx context.Context, proc *process, o *pb.Options) (*pb.Opened, error) {
		if !proc.description.Store {
			return &pb.Opened{Failure: encodeError(errNoStore)}, nil
		}
		return proc.plugin.OpenStore(ctx, o)
	})
	if err != nil {
		return nil, err
	} else if s.cells {
		return cellStore{store{s}}, nil
	}
	return store{s}, nil
}

var errNoStore = plugins.Permanent(fmt.Errorf("%w: it has no store", errors.ErrUnsupported))
