package rpc

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/plugins"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// A process is one run of a plugin, with the connection to it.
type process struct {
	child       *child
	client      *plugin.Client
	conn        *grpc.ClientConn
	description Description
	// relayed takes what go-plugin redirects from os.Stdout and os.Stderr.
	relayed [2]lineWriter

	plugin    pb.PluginClient
	transport pb.TransportClient
	store     storeClient
	idle      chan sendStream
}

// launch starts a plugin and connects to it. Its error is permanent unless the
// process died, which may not happen again.
func launch(ctx context.Context, p Plugin, report reporter) (*process, error) {
	path, err := filepath.Abs(p.Path)
	if err == nil && p.SHA256 != "" {
		err = verify(path, p.SHA256)
	}
	if err != nil {
		return nil, plugins.Permanent(err)
	}
	c := newChild(path, report)
	proc := &process{child: c, idle: make(chan sendStream, idleStreams)}
	proc.relayed[0].emit, proc.relayed[1].emit = report.log, report.log
	proc.client = plugin.NewClient(proc.clientConfig(p.Env))

	starting, cancel := context.WithTimeout(ctx, limits.Start)
	defer cancel()
	// go-plugin takes no context, but it stops waiting for a dead process.
	spare := context.AfterFunc(starting, c.kill)
	err = proc.connect()
	// The one connection is made. With the socket gone nothing else can connect,
	// and a host that is killed leaves no file.
	_ = os.RemoveAll(c.socketDir)
	inTime := spare()
	if inTime && err == nil {
		return proc, nil
	}
	proc.stop()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !inTime:
		return nil, plugins.Permanent(fmt.Errorf("it hangs: it did not start within %s", limits.Start))
	}
	return nil, proc.explain(err)
}

// clientConfig has go-plugin run the child, which sees only the variables that env names.
func (p *process) clientConfig(env []string) *plugin.ClientConfig {
	c := p.child
	return &plugin.ClientConfig{
		HandshakeConfig:  handshake,
		Plugins:          plugin.PluginSet{},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		RunnerFunc: func(_ hclog.Logger, spec *exec.Cmd, socketDir string) (runner.Runner, error) {
			c.cmd.Env, c.socketDir = append(allowed(env), spec.Env...), socketDir
			return c, nil
		},
		SkipHostEnv:      true,
		AutoMTLS:         mutualTLS,
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: socketRoot()},
		StartTimeout:     2 * limits.Start, // launch's own timeout comes first
		Logger:           hclog.NewNullLogger(),
		SyncStdout:       &p.relayed[0],
		SyncStderr:       &p.relayed[1],
		GRPCDialOptions: []grpc.DialOption{
			grpc.WithContextDialer(c.dial), grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(4 * window),
			grpc.WithReadBufferSize(socketBuffer), grpc.WithWriteBufferSize(socketBuffer), grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newCodec())),
		},
	}
}

func (p *process) connect() error {
	client, err := p.client.Client()
	if err != nil {
		return err
	}
	p.conn = client.(*plugin.GRPCClient).Conn // no other protocol is allowed
	p.plugin, p.transport = pb.NewPluginClient(p.conn), pb.NewTransportClient(p.conn)
	p.store = storeClient{pb.NewStoreClient(p.conn), pb.NewCellsClient(p.conn)}
	description, err := p.plugin.Describe(context.Background(), &pb.Empty{})
	p.description = Description{Protocol: p.client.NegotiatedVersion(), Store: description.GetStore()}
	return err
}

var handshakeLine = regexp.MustCompile(`^\d+\|(\d+)\|.*\|`)

// explain says why a process that is now stopped did not start.
func (p *process) explain(err error) error {
	c := p.child
	switch line := handshakeLine.FindStringSubmatch(c.firstLine); {
	case c.cmd.Process == nil: // it never ran, and err says why
	case c.firstLine == "":
		return fmt.Errorf("it ended before its handshake: %w", c.obituary())
	case line == nil:
		err = fmt.Errorf("it printed %q before its handshake; log to stderr instead", c.report.mask(c.firstLine))
	case line[1] != fmt.Sprint(handshake.ProtocolVersion):
		err = fmt.Errorf("it speaks protocol version %s, and this host speaks %d", line[1], handshake.ProtocolVersion)
	case status.Code(err) == codes.Unavailable, status.Code(err) == codes.Canceled:
		return fmt.Errorf("it did not answer after its handshake: %w", c.obituary())
	}
	return plugins.Permanent(err)
}

// stop ends the process, by force if it must, and frees all that goes with it.
func (p *process) stop() {
	if c := p.child; c.cmd.Process != nil {
		_ = c.lifeline.Close()
		select {
		case <-c.exited:
		case <-time.After(limits.Exit):
		}
	}
	// go-plugin's Kill would wait for good on a process that is stopped.
	p.child.kill()
	p.client.Kill()
	p.relayed[0].flush()
	p.relayed[1].flush()
}

// allowed returns those of the named variables that are set.
func allowed(names []string) []string {
	var env []string
	for _, name := range names {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func verify(path, want string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if got := hex.EncodeToString(sum.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("its SHA-256 is %s, not %s", got, want)
	}
	return nil
}
