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
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/jetstream"
)

// Config describes a Server. The zero value works.
type Config struct {
	// Listen is the address for other processes, such as "127.0.0.1:4222". Port 0
	// picks a free one. By default the server opens no port, and only
	// [Server.Drivers] reaches it.
	Listen string
	// Dir keeps stored exchanges across restarts. One server at a time may use it.
	// By default they go to a temporary folder, which Close removes.
	Dir string
	// MaxStore caps the bytes of stored exchanges. At the limit their producers
	// fail. It defaults to three quarters of the free space in Dir.
	MaxStore int64
	// Sync flushes every write to the disk before it is acknowledged. Without it a
	// finished producer's rows outlast this process, but not a power cut in the
	// next two minutes.
	Sync bool
	// ConfigFile is a nats-server configuration, for authentication or a cluster.
	// The fields above, where set, take its place. With one the server listens, by
	// default on 127.0.0.1:4222. Without one there is no authentication.
	ConfigFile string
	// AllowUnauthenticated lets a port that asks for no credentials listen beyond
	// loopback. By default Start refuses, with [ErrUnauthenticated].
	AllowUnauthenticated bool
	// Logger defaults to silence.
	Logger *slog.Logger
}

// maxInboxes caps the memory streams. Each named node reserves 64 MiB of it,
// though its inbox is nearly empty.
const maxInboxes = 1024 * 64 << 20

// A Server is a running nats-server. It is safe for concurrent use.
type Server struct {
	server  *server.Server
	url     string
	login   []nats.Option // from the configuration file
	release func() error  // its folder
}

// Start returns once the server takes connections. In a cluster that is before it
// is [Server.Ready]. ctx bounds the call, not the server's life.
func Start(ctx context.Context, config Config) (*Server, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	s := &Server{url: "nats://in-process.invalid", login: login(settings)}
	if s.release, err = claimDir(&settings.StoreDir); err != nil {
		return nil, err
	}
	if s.server, err = server.NewServer(settings); err != nil {
		return nil, errors.Join(err, s.release())
	}
	if !config.AllowUnauthenticated {
		if err := checkDoors(settings); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	log := &logger{cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), make(chan error, 1)}
	s.server.SetLogger(log, false, false)
	s.server.Start()
	if err := s.await(ctx, log.fatal); err != nil {
		return nil, errors.Join(fmt.Errorf("starting NATS: %w", err), s.Close())
	}
	if !settings.DontListen {
		s.url = "nats://" + s.server.Addr().String()
	}
	return s, nil
}

func (c Config) settings() (settings *server.Options, err error) {
	settings = new(server.Options)
	if c.ConfigFile != "" {
		if settings, err = readConfig(c.ConfigFile); err != nil {
			return nil, err
		}
	}
	if c.Listen != "" {
		host, port, err := net.SplitHostPort(c.Listen)
		if err == nil {
			settings.Port, err = strconv.Atoi(port)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot listen on %q; write it like 127.0.0.1:4222", c.Listen)
		}
		settings.Host, settings.Port = cmp.Or(host, "0.0.0.0"), cmp.Or(settings.Port, server.RANDOM_PORT)
	}
	settings.Host = cmp.Or(settings.Host, "127.0.0.1")
	settings.DontListen = c.Listen == "" && c.ConfigFile == ""
	settings.JetStream, settings.NoSigs = true, true
	settings.StoreDir = cmp.Or(c.Dir, settings.StoreDir)
	settings.SyncAlways = c.Sync || settings.SyncAlways
	settings.JetStreamMaxStore = cmp.Or(c.MaxStore, settings.JetStreamMaxStore)
	if settings.JetStreamMaxMemory <= 0 {
		settings.JetStreamMaxMemory = maxInboxes
	}
	return settings, nil
}

// claimDir locks a folder, since two servers would ruin each other's files. If
// there is none it makes one, as JetStream's default is shared by all.
func claimDir(dir *string) (release func() error, err error) {
	if *dir == "" {
		*dir, err = os.MkdirTemp("", "weir-nats-")
		temporary := *dir
		return func() error { return os.RemoveAll(temporary) }, err
	}
	if err := os.MkdirAll(*dir, 0o750); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(*dir, "weir.lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("another server is using %s; stop it, or choose another folder", *dir)
	}
	return lock.Unlock, err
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

// Ready returns nil if JetStream has a leader, and this server has caught up with
// it and with every stream that it holds. The error names no exchange.
func (s *Server) Ready() error {
	if meta := s.server.Healthz(&server.HealthzOptions{JSMetaOnly: true}); meta.Error != "" && s.server.JetStreamIsClustered() {
		return errors.New(meta.Error)
	} else if s.server.Healthz(nil).Error != "" {
		return errors.New("a stream on this server is behind, or has failed")
	}
	return nil
}

// URL is for broker.Config. Without Listen, it works only together with Drivers.
func (s *Server) URL() string { return s.url }

// Drivers is for broker.Config. It connects a node without a socket, and logs
// it in to the default account of ConfigFile.
func (s *Server) Drivers() map[string]plugins.Driver {
	return map[string]plugins.Driver{"nats": jetstream.Driver{Options: append([]nats.Option{nats.InProcessServer(s.server)}, s.login...)}}
}

// Close stops the server. Close its nodes first.
func (s *Server) Close() error {
	s.server.Shutdown()
	s.server.WaitForShutdown()
	return s.release()
}
