// Package gateway serves exchanges over Arrow Flight and HTTP, to programs
// that know Arrow and nothing of Weir. docs/consumers.md shows their side. It also
// serves the status page and the metrics of docs/monitoring.md.
//
// An exchange that has failed or is incomplete is an error to the client, and
// never a short table.
package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/gateway/internal/flightpb"
	"github.com/weir/weir/internal/channel/remote"
)

const (
	// drainFor is how long requests under way get to finish on shutdown.
	drainFor   = 2 * time.Second
	sweepEvery = 30 * time.Second
	// greetWithin bounds a handshake, and the arrival of an HTTP request.
	greetWithin = 10 * time.Second
	// maxRequest bounds what is not rows: headers, a descriptor or a ticket.
	maxRequest = 64 << 10
	// idleFor is how long a connection stays open with no call on it.
	idleFor = time.Minute
	// streamWindow is what a Flight client may send before it is read, as while it waits
	// for its turn. gRPC would let that grow to 16 MiB. The window of a connection
	// holds no memory of its own.
	streamWindow, connectionWindow = 256 << 10, 16 << 20
)

// Config says where to serve. A nil listener leaves its protocol out.
type Config struct {
	Flight, HTTP net.Listener
	// Token is what every call must carry, as a bearer token or a password, except GET /healthz.
	// Without one, whoever reaches a listener may read and replace every exchange.
	Token string
	// TLS, if set, applies to both listeners.
	TLS *tls.Config
	// CORSOrigins are the origins, such as https://app.example.com, whose pages a browser lets
	// call HTTP. "*" is any. By default there is none.
	CORSOrigins []string
	// Live, if it has a URL, lets clients produce and read live exchanges. Each gets nodes of its
	// own, opened with this and with a name and a budget of the gateway's choosing.
	Live broker.Config
	// Ready, if set, is a further condition for /healthz, such as an embedded
	// server's Ready. It is called from any goroutine, and its error is shown to anybody.
	Ready func() error
	// MaxDownloads is how many partitions are read at once, over HTTP and Flight together,
	// and MaxUploads how many DoPuts run. Eight times as many may wait for a turn, for
	// twice StallTimeout. Others get 503 or RESOURCE_EXHAUSTED. The defaults are one
	// download for each MiB of the node's ReceiveMemory, one upload for each 4 MiB of its
	// SendMemory, and at least 4 of each.
	MaxDownloads, MaxUploads int
	// StallTimeout drops a client that takes that long to read a batch, or to write 1 MiB
	// of a message. A DoPut may rest between messages for 60 times as long, unless
	// another waits for its turn. It defaults to one minute.
	StallTimeout time.Duration
	// Logger defaults to silence.
	Logger *slog.Logger
}

// Serve serves the stored exchanges that node can reach, within node's budgets,
// until ctx ends or a listener fails. Meanwhile it deletes exchanges that have
// expired, trims continuous ones, remembers those that end, and logs the loss and return of the store's servers.
//
// Requests under way then get 2 s to finish. Serve closes the listeners, and leaves
// node open. The end of ctx is not an error.
func Serve(ctx context.Context, node *broker.Node, config Config) error {
	if config.MaxDownloads < 0 || config.MaxUploads < 0 || config.StallTimeout < 0 {
		return errors.New("a gateway's limits cannot be negative")
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	g := &gateway{Config: config, limits: newLimits(config, node.Stats()), node: node}
	group, ctx := errgroup.WithContext(ctx)
	g.lookout = newLookout(node)
	group.Go(func() error { return g.lookout.run(ctx) })
	if config.Flight != nil {
		g.startFlight(ctx, group)
	}
	if config.HTTP != nil {
		g.startHTTP(ctx, group)
	}
	group.Go(func() error {
		watchStore(ctx, node.StoreStatus, config.Logger)
		return nil
	})
	remote.Every(ctx, sweepEvery, func(time.Duration) {
		if _, err := node.List(ctx); err != nil && ctx.Err() == nil {
			config.Logger.Warn("expired exchanges were not swept", "error", err)
		}
	})
	return group.Wait()
}

type gateway struct {
	Config
	limits
	node    *broker.Node
	lookout *lookout
	probing singleflight.Group
}

func (g *gateway) logStall(client string) {
	g.Logger.Warn("a client that had stalled was dropped", "client", client)
}

// startFlight serves in group until ctx ends.
func (g *gateway) startFlight(ctx context.Context, group *errgroup.Group) {
	server := g.flightServer()
	group.Go(func() error {
		if err := server.Serve(closableListener{g.Flight}); !errors.Is(err, grpc.ErrServerStopped) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		defer time.AfterFunc(drainFor, server.Stop).Stop()
		server.GracefulStop()
		return nil
	})
}

// startHTTP serves in group until ctx ends.
func (g *gateway) startHTTP(ctx context.Context, group *errgroup.Group) {
	server := g.httpServer()
	serve := server.Serve
	if g.TLS != nil {
		serve = func(listener net.Listener) error { return server.ServeTLS(listener, "", "") }
	}
	group.Go(func() error {
		if err := serve(g.HTTP); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainFor)
		defer cancel()
		if server.Shutdown(draining) != nil {
			return server.Close()
		}
		return nil
	})
}

func (g *gateway) flightServer() *grpc.Server {
	options := []grpc.ServerOption{
		grpc.InTapHandle(g.guardFlight), grpc.ConnectionTimeout(greetWithin),
		grpc.MaxHeaderListSize(maxRequest), grpc.WaitForHandlers(true), passEncoded(),
		grpc.WriteBufferSize(256 << 10), // fewer system calls; a connection has the buffer only while it writes
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		// A producer whose machine has gone must not keep its attempt alive.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, MaxConnectionIdle: idleFor}),
	}
	if g.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(g.TLS)))
	}
	server := grpc.NewServer(options...)
	flightpb.Register(server, &flightService{gateway: g})
	return server
}

func (g *gateway) httpServer() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", g.serveHealth)
	mux.Handle("/", g.allowOrigins(g.guardHTTP(g.routes())))
	return &http.Server{
		Handler: g.dropStalled(mux), TLSConfig: g.TLS.Clone(), MaxHeaderBytes: maxRequest, ReadTimeout: greetWithin, IdleTimeout: idleFor,
		HTTP2:    &http.HTTP2Config{WriteByteTimeout: g.stall},
		ErrorLog: slog.NewLogLogger(g.Logger.Handler(), slog.LevelWarn),
	}
}
