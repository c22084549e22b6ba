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
	"sync"
	"sync/atomic"
	"time"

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
	// By default they go to a temporary folder, which Close removes. Start refuses
	// settings under which NATS would delete or hide what the folder holds.
	Dir string
	// MaxStore caps the bytes of stored exchanges. At the limit their producers
	// fail. So they do, with or without it, while the disk is nearly full.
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

// A Server is a running nats-server. It is safe for concurrent use.
type Server struct {
	config  Config
	log     *slog.Logger
	url     string
	folder  folder
	release func() error // the folder
	login   *login

	// current is replaced by a restart, which is how NATS gets over a failed write.
	current atomic.Pointer[instance]

	// changing is held for a reload, a restart or a change of limits.
	changing sync.Mutex
	// settings are those in force. NATS writes into the ones that it is given, so it
	// gets only copies.
	settings *server.Options

	stopWatching context.CancelFunc
	watching     sync.WaitGroup
}

// An instance is one run of nats-server.
type instance struct {
	*server.Server
	log *logger
}

// Start returns once the server takes connections. In a cluster that is before it
// is [Server.Ready]. ctx bounds the call, not the server's life.
func Start(ctx context.Context, config Config) (*Server, error) {
	s := &Server{config: config, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), url: "nats://in-process.invalid", login: newLogin()}
	var err error
	if s.settings, err = config.settings(); err != nil {
		return nil, err
	}
	s.login.admit(s.settings)
	s.login.use(s.settings)
	if s.release, err = claimDir(&s.settings.StoreDir); err != nil {
		return nil, err
	}
	s.folder = folder(s.settings.StoreDir)
	if err := s.run(ctx); err != nil {
		return nil, errors.Join(err, s.release())
	}
	if !s.settings.DontListen {
		s.url = "nats://" + s.current.Load().Addr().String()
	}

	life, stop := context.WithCancel(context.Background())
	s.stopWatching = stop
	if s.settings.Cluster.Port != 0 {
		s.watching.Go(func() { s.watchPeers(life) })
	}
	disk := &diskGuard{Server: s}
	pause := disk.look(life) // before the caller can write anything
	s.watching.Go(func() { disk.watch(life, pause) })
	return s, nil
}

// run starts an instance, and makes it the current one.
func (s *Server) run(ctx context.Context) error {
	settings := s.settings.Clone()
	natsServer, owner, err := s.prepare(settings)
	if err != nil {
		return err
	}
	next := &instance{natsServer, &logger{log: s.log, fatal: make(chan error, 1)}}
	if err = s.folder.handTo(owner); err == nil {
		err = s.folder.removeRemains(s.log)
	}
	if err == nil {
		err = next.start(ctx)
	}
	if err != nil {
		next.stop()
		return err
	}
	keepPorts(s.settings, settings)
	s.current.Store(next)
	return nil
}

// prepare returns a server that has touched no file and opened no port, or why
// these settings must not be used.
func (s *Server) prepare(settings *server.Options) (*server.Server, owner, error) {
	unstarted, err := server.NewServer(settings)
	if err != nil {
		return nil, owner{}, err
	}
	next := ownerOf(settings)
	if !s.config.AllowUnauthenticated {
		err = checkDoors(settings)
	}
	if err == nil {
		err = s.folder.checkOwner(next, settings)
	}
	if err != nil {
		unstarted.Shutdown()
		return nil, owner{}, err
	}
	return unstarted, next, nil
}

func (i *instance) start(ctx context.Context) error {
	i.SetLogger(i.log, false, false)
	i.Start()
	for {
		ready := i.ReadyForConnections(50 * time.Millisecond)
		select {
		case err := <-i.log.fatal:
			return fmt.Errorf("starting NATS: %w", err)
		case <-ctx.Done():
			return fmt.Errorf("starting NATS: %w", ctx.Err())
		default:
		}
		if ready {
			return nil
		}
	}
}

func (i *instance) stop() {
	i.Shutdown()
	i.WaitForShutdown()
}

// Ready returns nil if JetStream has a leader, and this server has caught up with
// it and with every stream that it holds. The error names no exchange.
func (s *Server) Ready() error {
	current := s.current.Load()
	if current.log.writeFailed.Load() {
		return errors.New("a write failed for lack of space, and the server waits for room on its disk")
	} else if meta := current.Healthz(&server.HealthzOptions{JSMetaOnly: true}); meta.Error != "" && current.JetStreamIsClustered() {
		return errors.New(meta.Error)
	} else if current.Healthz(nil).Error != "" {
		return errors.New("a stream on this server is behind, or has failed")
	}
	return nil
}

// URL is for broker.Config. Without Listen, it works only together with Drivers.
func (s *Server) URL() string { return s.url }

// Drivers is for broker.Config. It connects a node without a socket, and logs
// it in to the default account of ConfigFile.
func (s *Server) Drivers() map[string]plugins.Driver {
	options := []nats.Option{nats.InProcessServer(inProcess{s})}
	if s.config.ConfigFile != "" {
		options = append(options, s.login.options()...)
	}
	return map[string]plugins.Driver{"nats": jetstream.Driver{Options: options}}
}

// inProcess connects to whichever instance is running.
type inProcess struct{ *Server }

func (p inProcess) InProcessConn() (net.Conn, error) { return p.current.Load().InProcessConn() }

// Close stops the server. Close its nodes first.
func (s *Server) Close() error {
	s.stopWatching()
	s.watching.Wait()
	s.current.Load().stop()
	return s.release()
}
