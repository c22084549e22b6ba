package rpc

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir/weir/plugins"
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
}

func (s *server) Describe(context.Context, *pb.Empty) (*pb.Description, error) {
	_, ok := s.driver.(plugins.StoreDriver)
	return &pb.Description{Store: ok}, nil
}

func (s *server) options(o *pb.Options) plugins.Options {
	return plugins.Options{URL: o.GetUrl(), Node: o.GetNode(), MaxAge: time.Duration(o.GetMaxAgeNanos()), Logger: s.logger}
}

func (s *server) Open(ctx context.Context, o *pb.Options) (*pb.Opened, error) {
	return s.transport.fill(func() (plugins.Transport, error) { return s.driver.Open(ctx, s.options(o)) }), nil
}

func (s *server) OpenStore(ctx context.Context, o *pb.Options) (*pb.Opened, error) {
	driver, ok := s.driver.(plugins.StoreDriver)
	if !ok {
		return &pb.Opened{Failure: encodeError(errNoStore)}, nil
	}
	return s.store.fill(func() (plugins.Store, error) { return driver.OpenStore(ctx, s.options(o)) }), nil
}

func (s *server) Close(context.Context, *pb.Empty) (*pb.Result, error) { return result(s.close()), nil }

func (s *server) close() error { return errors.Join(s.transport.close(), s.store.close()) }

// exit ends the process, after a brief chance for the driver to close.
func (s *server) exit(code int) {
	time.AfterFunc(limits.Close, func() { os.Exit(1) })
	if err := s.close(); err != nil {
		s.logger.Warn("closing failed", "error", err)
	}
	os.Exit(code)
}

func result(err error) *pb.Result { return &pb.Result{Failure: encodeError(err)} }

// An opened is a transport or a store.
type opened interface {
	MaxFrame() int
	Close() error
}

// A slot holds what a driver has opened. A call that the host has given up on may
// still be running, so it is here that Close is made to come last, and once.
type slot[T opened] struct {
	mu    sync.RWMutex
	value T
	open  bool
}

func (s *slot[T]) fill(open func() (T, error)) *pb.Opened {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open {
		return &pb.Opened{Failure: encodeError(errors.New("it is already open"))}
	}
	value, err := open()
	if err != nil {
		return &pb.Opened{Failure: encodeError(err)}
	}
	s.value, s.open = value, true
	return &pb.Opened{MaxFrame: int64(value.MaxFrame())}
}

func (s *slot[T]) use(call func(T) error) *pb.Failure {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.open {
		return encodeError(errors.New("it is not open"))
	}
	return encodeError(call(s.value))
}

func (s *slot[T]) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.open {
		return nil
	}
	s.open = false
	return s.value.Close()
}
