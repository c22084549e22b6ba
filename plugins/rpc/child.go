package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// A child is a plugin's operating-system process. It stands in for go-plugin's
// runner, which shares the host's stdin, kills one pid only, and waits for as
// long as anything holds the plugin's output open.
type child struct {
	cmd    *exec.Cmd
	kill   context.CancelFunc
	report reporter
	// socketDir is private to this user, and made by go-plugin.
	socketDir string
	// lifeline is the plugin's stdin. It closes when the host ends, however it ends.
	lifeline  io.Closer
	handshake io.ReadCloser
	// network and address are from the handshake.
	network, address string
	dialed           atomic.Bool

	exited chan struct{}
	// These may be read once exited is closed.
	firstLine string // of stdout
	lastWords string // of stderr
}

func newChild(path string, report reporter) *child {
	ctx, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, path)
	cmd.SysProcAttr = processAttributes()
	cmd.Cancel = func() error { return killGroup(cmd.Process) }
	cmd.WaitDelay = 500 * time.Millisecond
	return &child{cmd: cmd, kill: kill, report: report, exited: make(chan struct{})}
}

func (c *child) Start(context.Context) (err error) {
	if c.lifeline, err = c.cmd.StdinPipe(); err != nil {
		return err
	}
	var handshake *io.PipeWriter
	c.handshake, handshake = io.Pipe()
	stdout := &lineWriter{emit: func(line string) {
		if c.firstLine != "" {
			c.report.log(line)
			return
		}
		c.firstLine = line
		_, err := io.WriteString(handshake, line+"\n")
		handshake.CloseWithError(err)
	}}
	stderr := &lineWriter{emit: func(line string) {
		// A Go panic gives its reason first, and then its stacks.
		if !strings.HasPrefix(c.lastWords, "panic: ") {
			c.lastWords = line
		}
		c.report.log(line)
	}}
	c.cmd.Stdout, c.cmd.Stderr = stdout, stderr

	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := c.cmd.Start()
		started <- err
		if err != nil {
			return
		}
		_ = c.cmd.Wait()             // the outcome is in ProcessState
		_ = killGroup(c.cmd.Process) // in case it left children
		stdout.flush()
		stderr.flush()
		_ = handshake.Close()
		close(c.exited)
	}()
	return whyNotStarted(c.cmd.Path, <-started)
}

// obituary says how the process ended. It is for after exited is closed.
func (c *child) obituary() error {
	if c.lastWords == "" {
		return errors.New(c.cmd.ProcessState.String())
	}
	return fmt.Errorf("%s, after printing: %s", c.cmd.ProcessState, c.lastWords)
}

func (c *child) Wait(context.Context) error {
	<-c.exited
	return nil
}

func (c *child) Kill(context.Context) error {
	c.kill()
	return nil
}

func (c *child) ID() string {
	if c.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(c.cmd.Process.Pid)
}

// PluginToHost refuses an address that other users could reach.
func (c *child) PluginToHost(network, address string) (string, string, error) {
	if !mutualTLS && (network != "unix" || filepath.Dir(address) != c.socketDir) {
		return "", "", fmt.Errorf("it listens on %s, not on a socket in $PLUGIN_UNIX_SOCKET_DIR", address)
	}
	c.network, c.address = network, address
	return network, address, nil
}

// dial connects once only. Later, the address may be someone else's.
func (c *child) dial(ctx context.Context, _ string) (net.Conn, error) {
	if c.dialed.Swap(true) {
		return nil, errors.New("the connection was lost")
	}
	conn, err := new(net.Dialer).DialContext(ctx, c.network, c.address)
	return widen(conn), err
}

func (c *child) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

func (c *child) Name() string                    { return c.report.name }
func (c *child) Diagnose(context.Context) string { return "" }
func (c *child) Stdout() io.ReadCloser           { return c.handshake }

// Stderr is empty, because the reporter gets the real one.
func (c *child) Stderr() io.ReadCloser { return io.NopCloser(strings.NewReader("")) }
