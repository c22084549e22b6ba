package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/broker/gateway"
	"github.com/weir/weir/internal/support/repeats"
)

type serve struct {
	Streams
	flags               *pflag.FlagSet
	server              embedded.Config
	url                 urlFlags
	doors               doorFlags
	maxMemory, maxStore size
	json                bool
}

func serveCommand(streams Streams) *cobra.Command {
	s := &serve{Streams: streams}
	cmd := &cobra.Command{
		Use:   "serve --data DIR",
		Short: "Run NATS with JetStream, and the gateway for Arrow Flight and HTTP",
		Long: `Run NATS with JetStream, and the gateway for Arrow Flight and HTTP. With --url in
place of --data, run only the gateway, for a server elsewhere.

It prints its addresses once it is ready, and runs until SIGTERM or Ctrl-C. What a
finished 'weir send' has stored outlasts this process, even if that is killed. To
outlast a power cut too, it needs --fsync, or two minutes. SIGHUP reloads --config
and --tls-cert.

It listens beyond loopback only with authentication: a token for Flight and HTTP,
and for NATS and its cluster port whatever --config sets.`,
		Example: `  weir serve --data ./weir-data
  weir serve --data /var/lib/weir --max-store 200GiB --fsync
  weir serve --url nats://nats.internal:4222
  weir serve --data ./weir-data --flight :8815 --token-file token --tls-cert cert.pem --tls-key key.pem`,
		Args: cobra.NoArgs,
		RunE: running(s.run),
	}
	s.flags = cmd.Flags()
	s.flags.SortFlags = false
	s.flags.StringVar(&s.server.Dir, "data", "", "`folder` for stored exchanges")
	s.flags.StringVar(&s.server.Listen, "listen", defaultListen, "`address` for NATS; port 0 picks a free one")
	s.doors.register(s.flags)
	s.flags.Var(&s.maxMemory, "max-memory", "memory that this process tries to stay within (default $GOMEMLIMIT, or else 1GiB, but at most half of a container's limit)")
	s.flags.Var(&s.maxStore, "max-store", "most that stored exchanges may take (default the free space, less a reserve)")
	s.flags.BoolVar(&s.server.Sync, "fsync", false, "flush every write to the disk before acknowledging it")
	s.flags.StringVar(&s.server.ConfigFile, "config", "", "nats-server configuration `file`; flags take its place where given")
	s.flags.StringVar(&s.url.given, "url", "", "`URL` of a server elsewhere, to run only the gateway (default, with no --data, $WEIR_URL, then $NATS_URL)")
	s.url.plugins.register(s.flags)
	s.flags.BoolVar(&s.json, "json", false, "print the addresses as JSON")
	return cmd
}

func (s *serve) check() error {
	if s.server.Dir == "" { // a URL with a password is better kept off the command line
		s.url.given = s.url.chosen()
	}
	if s.url.given == "" && s.server.Dir == "" {
		return usagef("name a folder for the data with --data, or a server elsewhere with --url")
	}
	for _, flag := range []string{"data", "listen", "max-store", "fsync", "config"} {
		if s.url.given != "" && s.flags.Changed(flag) {
			return usagef("--%s is for a server of its own, with --data; a URL runs only the gateway", flag)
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

func (s *serve) run(ctx context.Context, _ []string) error {
	if err := s.serve(ctx); !errors.Is(err, context.Canceled) { // a signal while it starts is a stop like any other
		return err
	}
	return nil
}

func (s *serve) serve(ctx context.Context) (err error) {
	if err := s.check(); err != nil {
		return err
	}
	hangups := make(chan os.Signal, 1) // one that comes during the start waits here
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	memory := limitMemory(s.maxMemory)
	paceCollector(ctx, memory)
	log := repeats.New(slog.NewTextHandler(s.Err, nil))
	defer log.Flush()
	logger := slog.New(log)
	options, at, err := s.openDoors()
	if err != nil {
		return err
	}
	options.Logger = logger

	budget := memory / 4
	config := broker.Config{SendMemory: budget, ReceiveMemory: budget / 2, QueryShare: 1, Logger: logger}
	var server *embedded.Server
	if s.url.given != "" {
		s.url.apply(&config, "")
	} else {
		if server, err = s.start(ctx, logger); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, server.Close()) }()
		config.URL, config.Drivers = server.URL(), server.Drivers()
		at.NATS, options.Ready = server.URL(), server.Ready
	}
	defer s.reloadOn(hangups, server, logger)()
	answered := func() {}
	if server == nil {
		answered = s.sayWaiting(func() string { return "the store, whose server does not answer or whose cluster has no leader" })
		defer answered()
	}
	node, err := broker.Open(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	if err := s.announce(at); err != nil {
		return err
	}
	if server == nil {
		go func() {
			defer answered()
			_, _ = node.Lookup(ctx, rand.Text()) // only a working store can tell that there is none
		}()
	}
	options.Live = config
	return gateway.Serve(ctx, node, options)
}

func (s *serve) start(ctx context.Context, logger *slog.Logger) (*embedded.Server, error) {
	options := s.server
	options.MaxStore, options.Logger, options.AllowUnauthenticated = int64(s.maxStore), logger, s.doors.allowUnauthenticated
	if options.ConfigFile != "" && !s.flags.Changed("listen") {
		options.Listen = ""
	}
	server, err := embedded.Start(ctx, options)
	if errors.Is(err, embedded.ErrUnauthenticated) {
		return nil, usagef("%w%s", err, orAllow)
	}
	return server, err
}

func (s *serve) announce(at addresses) error {
	var table [][]string
	for _, row := range [][]string{{"nats", at.NATS}, {"flight", at.Flight}, {"http", at.HTTP}} {
		if row[1] != "" {
			table = append(table, row)
		}
	}
	if s.json {
		return printJSON(s.Out, at)
	}
	return printTable(s.Out, table)
}
