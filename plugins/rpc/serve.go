package rpc

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/guard"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// Serve makes this program a plugin for driver, and for its store if it is a
// [plugins.StoreDriver]. Call it from main, before anything prints to stdout.
//
// It does not return: the process exits when its host closes it or ends. Serve
// owns stdin, which is how it can tell.
func Serve(driver plugins.Driver) {
	// Taken now, this is the real stderr, which loses nothing in a crash.
	logger := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s := &server{driver: driver, logger: logger}
	if os.Getenv(handshake.MagicCookieKey) == handshake.MagicCookieValue {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			s.exit(0)
		}()
	}
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         plugin.PluginSet{"channel": services{server: s}},
		Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: os.Stderr}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			if len(options) == 0 { // else they are those of mutual TLS
				options = append(options, grpc.Creds(widening{insecure.NewCredentials()}))
			}
			return grpc.NewServer(append(options,
				grpc.MaxRecvMsgSize(math.MaxInt32), grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(4*window),
				grpc.ReadBufferSize(socketBuffer), grpc.WriteBufferSize(socketBuffer), grpc.ForceServerCodecV2(newCodec()))...)
		},
	})
	s.exit(1)
}

// services is a server in the shape that go-plugin asks for.
type services struct {
	plugin.NetRPCUnsupportedPlugin
	server *server
}

func (s services) GRPCServer(_ *plugin.GRPCBroker, g *grpc.Server) error {
	pb.RegisterPluginServer(g, s.server)
	pb.RegisterTransportServer(g, newTransportServer(&s.server.transport))
	pb.RegisterStoreServer(g, storeServer{slot: &s.server.store})
	pb.RegisterCellsServer(g, cellsServer{slot: &s.server.store})
	return nil
}

// GRPCClient is never called: hosts use the connection directly.
func (services) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}

// A server opens and closes the driver for its host.
type server struct {
	pb.UnimplementedPluginServer
	driver    plugins.Driver
	logger    *slog.Logger
	transport slot[plugins.Transport]
	store     slot[plugins.Store]
	guard     atomic.Pointer[guard.Guard] // set during a conformance check
	closed    atomic.Bool
}

func (s *server) Describe(context.Context, *pb.Empty) (*pb.Description, error) {
	_, ok := s.driver.(plugins.StoreDriver)
	return &pb.Description{Store: ok}, nil
}

func (s *server) options(o *pb.Options) plugins.Options {
	return plugins.Options{URL: o.GetUrl(), Node: o.GetNode(), MaxAge: time.Duration(o.GetMaxAgeNanos()), Logger: s.logger}
}

func (s *server) Open(ctx context.Context, o *pb.Options) (*pb.Opened, error) {
	return s.transport.fill(func() (plugins.Transport, error) { return s.driverFor(o).Open(ctx, s.options(o)) }), nil
}

func (s *server) OpenStore(ctx context.Context, o *pb.Options) (*pb.Opened, error) {
	driver, ok := s.driverFor(o).(plugins.StoreDriver)
	if !ok {
		return &pb.Opened{Failure: encodeError(errNoStore)}, nil
	}
	var cells bool
	opened := s.store.fill(func() (plugins.Store, error) {
		store, err := driver.OpenStore(ctx, s.options(o))
		_, cells = store.(plugins.CellStore)
		return store, err
	})
	opened.Cells = cells
	return opened, nil
}

func (s *server) Close(context.Context, *pb.Empty) (*pb.Result, error) { return result(s.close()), nil }

func (s *server) close() error {
	defer s.closed.Store(true)
	return errors.Join(s.transport.close(), s.store.close())
}

// exit ends the process, after a brief chance for the driver to close.
func (s *server) exit(code int) {
	time.AfterFunc(limits.Close, func() { os.Exit(1) })
	if err := s.close(); err != nil {
		s.logger.Warn("closing failed", "error", err)
	}
	os.Exit(code)
}

func result(err error) *pb.Result { return &pb.Result{Failure: encodeError(err)} }
