package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/broker/gateway"
)

type serve struct {
	Streams
	flags               *pflag.FlagSet
	server              embedded.Options
	url                 urlFlags
	flight, http        string
	maxMemory, maxStore size
	json                bool
}

func serveCommand(streams Streams) *cobra.Command {
	s := &serve{Streams: streams, maxMemory: 1 << 30}
	cmd := &cobra.Command{
		Use:   "serve --data DIR",
		Short: "Run NATS with JetStream, and the gateway for Arrow Flight and HTTP",
		Long: `Run NATS with JetStream, and the gateway for Arrow Flight and HTTP. With --url in
place of --data, run only the gateway, for a server elsewhere.

It prints its addresses once it is ready, and runs until SIGTERM or Ctrl-C. What a
finished 'weir send' has stored outlasts this process, even if that is killed. To
outlast a power cut too, it needs --fsync, or two minutes.`,
		Example: `  weir serve --data ./weir-data
  weir serve --data /var/lib/weir --max-store 200GiB --fsync
  weir serve --url nats://nats.internal:4222`,
		Args: cobra.NoArgs,
		RunE: running(s.run),
	}
	s.flags = cmd.Flags()
	s.flags.SortFlags = false
	s.flags.StringVar(&s.server.Dir, "data", "", "`folder` for stored exchanges")
	s.flags.StringVar(&s.server.Listen, "listen", defaultListen, "`address` for NATS; port 0 picks a free one")
	s.flags.StringVar(&s.flight, "flight", "127.0.0.1:8815", "`address` for Arrow Flight, or 'off'")
	s.flags.StringVar(&s.http, "http", "127.0.0.1:8816", "`address` for HTTP, or 'off'")
	s.flags.Var(&s.maxMemory, "max-memory", "memory that this process tries to stay within")
	s.flags.Var(&s.maxStore, "max-store", "most that stored exchanges may take (default 3/4 of the free space)")
	s.flags.Lookup("max-store").DefValue = "0"
	s.flags.BoolVar(&s.server.Sync, "fsync", false, "flush every write to the disk before acknowledging it")
	s.flags.StringVar(&s.server.ConfigFile, "config", "", "nats-server configuration `file`; flags take its place where given")
	s.flags.StringVar(&s.url.given, "url", "", "`URL` of a server elsewhere, to run only the gateway")
	s.url.plugins.register(s.flags)
	s.flags.BoolVar(&s.json, "json", false, "print the addresses as JSON")
	return cmd
}

func (s *serve) check() error {
	if s.url.given == "" && s.server.Dir == "" {
		return usagef("name a folder for the data with --data, or a server elsewhere with --url")
	}
	for _, flag := range []string{"data", "listen", "max-store", "fsync", "config"} {
		if s.url.given != "" && s.flags.Changed(flag) {
			return usagef("--%s is for a server of its own, and --url runs only the gateway", flag)
		}
	}
	return nil
}

// addresses is what serve prints.
type addresses struct {
	NATS   string `json:"nats,omitempty"`
	Flight string `json:"flight,omitempty"`
	HTTP   string `json:"http,omitempty"`
}

func (s *serve) run(ctx context.Context, _ []string) (err error) {
	if err := s.check(); err != nil {
		return err
	}
	// The file store caches whole blocks for as long as the collector lets it.
	debug.SetMemoryLimit(int64(s.maxMemory))
	logger := slog.New(slog.NewTextHandler(s.Err, &slog.HandlerOptions{Level: slog.LevelWarn}))
	var at addresses
	options := gateway.Options{Logger: logger}
	if options.Flight, at.Flight, err = listen("flight", "grpc", s.flight); err != nil {
		return err
	}
	if options.HTTP, at.HTTP, err = listen("http", "http", s.http); err != nil {
		return err
	}

	budget := int64(s.maxMemory) / 4
	config := broker.Config{SendMemory: budget, ReceiveMemory: budget / 2, QueryShare: 1, Logger: logger}
	if s.url.given != "" {
		s.url.apply(&config, "")
	} else {
		var server *embedded.Server
		if server, err = s.start(ctx, logger); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, server.Close()) }()
		config.URL, config.Drivers, at.NATS = server.URL(), server.Drivers(), server.URL()
	}
	node, err := broker.Open(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	if err := s.announce(at); err != nil {
		return err
	}
	return gateway.Serve(ctx, node, options)
}

func (s *serve) start(ctx context.Context, logger *slog.Logger) (*embedded.Server, error) {
	options := s.server
	options.MaxStore, options.Logger = int64(s.maxStore), logger
	if options.ConfigFile != "" && !s.flags.Changed("listen") {
		options.Listen = ""
	}
	return embedded.Start(ctx, options)
}

func listen(flag, scheme, address string) (net.Listener, string, error) {
	if address == "off" || address == "" {
		return nil, "", nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --%s", err, flag)
	}
	return listener, scheme + "://" + listener.Addr().String(), nil
}

func (s *serve) announce(at addresses) error {
	var table [][]string
	for _, row := range [][]string{{"nats", at.NATS}, {"flight", at.Flight}, {"http", at.HTTP}} {
		if u, err := url.Parse(row[1]); err == nil && u.Host != "" {
			if table = append(table, row); !net.ParseIP(u.Hostname()).IsLoopback() && (row[0] != "nats" || s.server.ConfigFile == "") {
				s.notice("%s has no authentication, and is open to other machines", row[1])
			}
		}
	}
	if s.json {
		return printJSON(s.Out, at)
	}
	return printTable(s.Out, table)
}
