package bench

import (
	"context"
	"errors"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/pprof"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	pluginrpc "github.com/weir/weir/plugins/rpc"
	"github.com/weir/weir/plugins/tcp"
)

// roleVariable tells a copy of the running program that a benchmark has started it.
const roleVariable = "WEIR_BENCH_ROLE"

// Assist plays a part in a benchmark, if this process was started for that, and reports
// whether that part is over.
func Assist() bool {
	switch os.Getenv(roleVariable) {
	case "plugin":
		pluginrpc.Serve(tcp.Driver{})
	case "server":
		go attendServe()
		return false // the command does the serving
	case "receiver":
		signal.Ignore(os.Interrupt) // it ends with its standard input
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		r, server := &Receiver{session: session{ctx: ctx}, nodes: map[string]*broker.Node{}}, rpc.NewServer()
		_ = server.Register(r) // its methods have the right form
		server.ServeConn(pipe{input{cancel}, os.Stdout})
		_ = r.close()
	default:
		return false
	}
	return true
}

type pipe struct {
	io.Reader
	io.WriteCloser
}

// An input cancels the calls under way when it ends, as the first process has then gone.
type input struct{ cancel context.CancelFunc }

func (in input) Read(b []byte) (int, error) {
	n, err := os.Stdin.Read(b)
	if err != nil {
		in.cancel()
	}
	return n, err
}

// A Receiver is the second process. The first calls its exported methods, through net/rpc.
type Receiver struct {
	session
	server *embedded.Server
	nodes  map[string]*broker.Node // by channel type
	bare   *bareReceiver
}

// call calls a method of the second process, which it starts if need be.
func call[R, A any](s *session, method string, args A) (reply R, err error) {
	if s.other == nil {
		if err := s.startOther(); err != nil {
			return reply, err
		}
	}
	replied := new(R)
	select {
	case <-s.ctx.Done():
		return reply, s.ctx.Err()
	case done := <-s.other.Go("Receiver."+method, args, replied, nil).Done:
		return *replied, done.Error
	}
}

func (s *session) startOther() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"=receiver"), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	client := rpc.NewClient(pipe{out, in})
	s.other = client
	s.later(func() error { return errors.Join(client.Close(), cmd.Wait()) })
	return nil
}

// together runs this process's part beside a call that returns the other's tally.
func together[A any](s *session, method string, args A, own func(context.Context) error) (Tally, error) {
	ctx, cancel := context.WithCancelCause(s.ctx)
	defer cancel(nil)
	type outcome struct {
		Tally
		err error
	}
	replied := make(chan outcome, 1)
	go func() {
		got, err := call[Tally](s, method, args)
		replied <- outcome{got, err}
		if err != nil {
			cancel(err)
		}
	}()
	if err := own(ctx); err != nil {
		return Tally{}, errors.Join(err, context.Cause(ctx))
	}
	got := <-replied
	return got.Tally, got.err
}

func (r *Receiver) raiseFloor() {
	if r.floor == nil && r.serveURL == "" {
		r.floor = make([]byte, heapFloor)
	}
	runtime.GC()
}

func (s *session) startProfile() error {
	path, err := s.profilePath("sender")
	if path == "" || err != nil {
		return err
	}
	if s.other != nil {
		if _, err := call[bool](s, "StartProfile", s.Profile); err != nil {
			return err
		}
	}
	return s.profileInto(path)
}

// profilePath returns the file for the profile of a process, or "" if none is wanted.
func (s *session) profilePath(process string) (string, error) {
	if s.Profile == "" {
		return "", nil
	}
	return filepath.Join(s.Profile, process+".prof"), os.MkdirAll(s.Profile, 0o777)
}

// StartProfile starts a CPU profile in a folder.
func (r *Receiver) StartProfile(dir string, _ *bool) error {
	return r.profileInto(filepath.Join(dir, "receiver.prof"))
}

func (s *session) profileInto(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	s.later(func() error {
		pprof.StopCPUProfile()
		return file.Close()
	})
	return pprof.StartCPUProfile(file)
}
