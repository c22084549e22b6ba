// Package embedded runs nats-server, with JetStream, inside this process.
//
// It is a package of its own so that programs with a server elsewhere do not
// link one.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/jetstream"
)

// Options describes a Server. The zero value works.
type Options struct {
	// Listen is the address for other processes, such as "127.0.0.1:4222". Port 0
	// picks a free one. By default the server opens no port, and only
	// [Server.Drivers] reaches it. There is no authentication.
	Listen string
	// MaxMemory caps the inboxes, of which each node has one of 64 MiB. At the
	// limit a further node cannot open. It defaults to 4 GiB, and is a cap only:
	// inboxes are nearly empty.
	MaxMemory int64
	// Logger defaults to silence.
	Logger *slog.Logger
}

// A Server is a running nats-server.
type Server struct {
	server *server.Server
	dir    string
	url    string
}

// Start returns once the server takes connections.
func Start(ctx context.Context, options Options) (*Server, error) {
	config := &server.Options{
		JetStream: true, JetStreamMaxMemory: cmp.Or(options.MaxMemory, 4<<30),
		DontListen: options.Listen == "", NoSigs: true,
	}
	if options.Listen != "" {
		host, port, err := net.SplitHostPort(options.Listen)
		if err == nil {
			config.Port, err = strconv.Atoi(port)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot listen on %q; write it like 127.0.0.1:4222", options.Listen)
		}
		config.Host, config.Port = host, cmp.Or(config.Port, server.RANDOM_PORT)
	}
	// JetStream wants a folder even for memory streams, and by default shares one.
	dir, err := os.MkdirTemp("", "weir-nats-")
	if err != nil {
		return nil, err
	}
	config.StoreDir = dir

	s := &Server{dir: dir, url: "nats://in-process.invalid"}
	if s.server, err = server.NewServer(config); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	log := &logger{cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), make(chan error, 1)}
	s.server.SetLogger(log, false, false)
	s.server.Start()
	if err := s.await(ctx, log.fatal); err != nil {
		return nil, errors.Join(fmt.Errorf("starting NATS: %w", err), s.Close())
	}
	if options.Listen != "" {
		s.url = "nats://" + s.server.Addr().String()
	}
	return s, nil
}

func (s *Server) await(ctx context.Context, fatal <-chan error) error {
	for {
		ready := s.server.ReadyForConnections(50 * time.Millisecond)
		select {
		case err := <-fatal:
			return err
		default:
		}
		if ready || ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// URL is for broker.Config. Without Listen, it works only together with Drivers.
func (s *Server) URL() string { return s.url }

// Drivers is for broker.Config. It connects a node without a socket.
func (s *Server) Drivers() map[string]plugins.Driver {
	return map[string]plugins.Driver{"nats": jetstream.Driver{Options: []nats.Option{nats.InProcessServer(s.server)}}}
}

// Close stops the server, and removes its temporary folder. Close its nodes first.
func (s *Server) Close() error {
	s.server.Shutdown()
	s.server.WaitForShutdown()
	return os.RemoveAll(s.dir)
}
