// Package gateway serves stored exchanges over Arrow Flight and HTTP, to programs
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

	"github.com/apache/arrow/go/v15/arrow/flight"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/remote"
	"github.com/weir/weir/sinks"
)

const (
	// drainFor is how long requests under way get to finish on shutdown.
	drainFor   = 2 * time.Second
	sweepEvery = 30 * time.Second
	// greetWithin bounds a handshake, and the arrival of an HTTP request.
	greetWithin = 10 * time.Second
	// maxRequest bounds what is not rows: headers, a descriptor or a ticket.
	maxRequest = 64 << 10
)

// Config says where to serve. A nil listener leaves its protocol out.
type Config struct {
	Flight, HTTP net.Listener
	// Token is the bearer token that every call must carry, except GET /healthz.
	// Without one, whoever reaches a listener may read and replace every exchange.
	Token string
	// TLS, if set, applies to both listeners.
	TLS *tls.Config
	// Ready, if set, is a further condition for /healthz, such as an embedded
	// server's Ready. It is called from any goroutine, and its error is shown to anybody.
	Ready func() error
	// Logger defaults to silence.
	Logger *slog.Logger
}

// Serve serves the stored exchanges that node can reach, within node's budgets,
// until ctx ends or a listener fails. Meanwhile it deletes exchanges that have
// expired.
//
// Requests under way then get 2 s to finish. Serve closes the listeners, and leaves
// node open. The end of ctx is not an error.
func Serve(ctx context.Context, node *broker.Node, config Config) error {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	g := &gateway{Config: config, node: node}
	group, ctx := errgroup.WithContext(ctx)
	if config.Flight != nil {
		g.startFlight(ctx, group)
	}
	if config.HTTP != nil {
		g.startHTTP(ctx, group)
	}
	remote.Every(ctx, sweepEvery, func(time.Duration) {
		if _, err := node.List(ctx); err != nil && ctx.Err() == nil {
			config.Logger.Warn("expired exchanges were not swept", "error", err)
		}
	})
	return group.Wait()
}

type gateway struct {
	Config
	node    *broker.Node
	probing singleflight.Group
}

// startFlight serves in group until ctx ends.
func (g *gateway) startFlight(ctx context.Context, group *errgroup.Group) {
	server := g.flightServer()
	group.Go(func() error {
		if err := server.Serve(g.Flight); !errors.Is(err, grpc.ErrServerStopped) {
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
		grpc.InTapHandle(token(g.Token).guardFlight), grpc.ConnectionTimeout(greetWithin),
		grpc.MaxHeaderListSize(maxRequest), grpc.MaxRecvMsgSize(sinks.MaxBlockSize), grpc.WaitForHandlers(true),
		// A producer whose machine has gone must not keep its attempt alive.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second}),
	}
	if g.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(g.TLS)))
	}
	server := grpc.NewServer(options...)
	flight.RegisterFlightServiceServer(server, &flightService{gateway: g})
	return server
}

func (g *gateway) httpServer() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", g.serveHealth)
	mux.Handle("/", token(g.Token).guardHTTP(g.routes()))
	return &http.Server{
		Handler: mux, TLSConfig: g.TLS.Clone(), MaxHeaderBytes: maxRequest, ReadTimeout: greetWithin, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(g.Logger.Handler(), slog.LevelWarn),
	}
}
