package rpc

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/guard"
	"github.com/weir/weir/plugins/internal/pause"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// maxFrame caps what a plugin declares, so that any frame fits a mailbox.
const maxFrame = mailboxBytes / 2

// An opener opens a transport or a store in a process.
type opener func(context.Context, *process, *pb.Options) (*pb.Opened, error)

// A supervisor keeps a process running and open, until Close or until it gives up.
type supervisor struct {
	reporter
	plugin   Plugin
	options  *pb.Options
	opener   opener
	maxFrame int  // as first declared
	cells    bool // likewise
	cancel   context.CancelFunc
	running  sync.WaitGroup
	breach   atomic.Pointer[guard.BreachError] // the first, for a conformance check

	mu      sync.Mutex
	current *process // nil while there is none
	down    error    // why there is none
}

func supervise(ctx context.Context, p Plugin, options plugins.Options, open opener) (*supervisor, error) {
	s := &supervisor{
		reporter: newReporter(p.Path, options), plugin: p, opener: open,
		options: &pb.Options{Url: options.URL, Node: options.Node, MaxAgeNanos: int64(options.MaxAge), CheckPatienceNanos: int64(guard.Patience(ctx))},
	}
	proc, err := launch(ctx, p, s.reporter)
	if err != nil {
		return nil, s.named(final(ctx, err))
	}
	opened, err := s.open(ctx, proc, plugins.MinFrame)
	if err != nil {
		return nil, s.named(final(ctx, abandon(proc, err)))
	}
	s.current, s.maxFrame, s.cells = proc, int(min(opened.GetMaxFrame(), maxFrame)), opened.GetCells()
	ctx, s.cancel = context.WithCancel(context.Background())
	s.running.Go(func() { s.run(ctx, proc) })
	return s, nil
}

// final marks a fault of a first process as permanent. Only a plugin that has
// worked once is restarted.
func final(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, &driverError{}):
		return err
	}
	return plugins.Permanent(err)
}

// abandon stops a process that did not open, and returns the reason.
func abandon(proc *process, err error) error {
	proc.stop()
	if status.Code(err) == codes.Unavailable {
		return fmt.Errorf("it ended while opening: %w", proc.child.obituary())
	}
	return err
}

// open returns what the plugin declares. It must take frames of at least so many bytes.
func (s *supervisor) open(ctx context.Context, proc *process, least int) (*pb.Opened, error) {
	// A timer, since gRPC would pass a deadline on, and the driver might report it first.
	opening, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(limits.Open, cancel)
	opened, err := outcome(s.opener(opening, proc, s.options))
	switch {
	case !timer.Stop():
		return nil, plugins.Permanent(fmt.Errorf("it hangs: it did not open within %s", limits.Open))
	case err != nil:
		return nil, err
	case opened.GetMaxFrame() < int64(least):
		return nil, plugins.Permanent(fmt.Errorf("it takes frames of %d bytes, and Weir needs %d", opened.GetMaxFrame(), least))
	}
	return opened, nil
}

// run replaces each process that fails, until ctx ends or the failure is permanent.
func (s *supervisor) run(ctx context.Context, proc *process) {
	for crashes := 0; ; {
		opened := time.Now()
		err := watch(ctx, proc)
		if err == nil {
			return
		}
		s.set(nil, errors.New("it is being restarted"))
		proc.stop()
		if !errors.Is(err, plugins.ErrPermanent) {
			err = proc.child.obituary()
		}
		s.noteCrash("used the plugin", err)
		if time.Since(opened) >= limits.Steady {
			crashes = 0
		}
		for err != nil {
			crashes++
			if ctx.Err() != nil || s.giveUp(err, crashes) {
				return
			}
			s.logger.Warn("the plugin ended; restarting it", "error", s.mask(err.Error()))
			proc, err = s.restart(ctx, crashes)
		}
		s.set(proc, nil)
	}
}

// giveUp fails all further calls if a failure is permanent or one too many, and
// reports whether it did.
func (s *supervisor) giveUp(err error, crashes int) bool {
	if !errors.Is(err, plugins.ErrPermanent) {
		if crashes < limits.Crashes {
			return false
		}
		err = plugins.Permanent(fmt.Errorf("it keeps failing, %d times in a row: %w", crashes, err))
	}
	s.logger.Error("the plugin failed for good", "error", s.mask(err.Error()))
	s.set(nil, err)
	return true
}

// watch returns an error once a process is of no more use, or nil once ctx ends.
func watch(ctx context.Context, proc *process) error {
	ticker := time.NewTicker(limits.Heartbeat)
	defer ticker.Stop()
	for misses := 0; misses < limits.Misses; {
		select {
		case <-ctx.Done():
			return nil
		case <-proc.child.exited:
			return proc.child.obituary()
		case <-ticker.C:
		}
		beat, cancel := context.WithTimeout(ctx, limits.Heartbeat)
		_, err := proc.plugin.Describe(beat, &pb.Empty{})
		cancel()
		switch status.Code(err) {
		case codes.OK:
			misses = 0
		case codes.Unavailable: // the connection cannot be made again
			return err
		default:
			misses++
		}
	}
	return plugins.Permanent(fmt.Errorf("it hangs: it missed %d heartbeats", limits.Misses))
}

func (s *supervisor) restart(ctx context.Context, crashes int) (*process, error) {
	if err := backOff(ctx, crashes); err != nil {
		return nil, err
	}
	proc, err := launch(ctx, s.plugin, s.reporter)
	if err != nil {
		return nil, err
	}
	for tries, start := 1, time.Now(); ; tries++ {
		if _, err = s.open(ctx, proc, s.maxFrame); err == nil {
			return proc, nil
		}
		// The dead process may hold the name for a while yet.
		passing := errors.Is(err, plugins.ErrNameTaken) || !errors.Is(err, plugins.ErrPermanent)
		if !passing || !errors.As(err, &driverError{}) || backOff(ctx, tries) != nil {
			return nil, abandon(proc, err)
		}
		if time.Since(start) > limits.Open {
			return nil, abandon(proc, plugins.Permanent(fmt.Errorf("it could not open again for %s: %w", limits.Open, err)))
		}
	}
}

// backOff waits after a number of failures in a row.
func backOff(ctx context.Context, failures int) error {
	doublings := min(failures-1, 16) // more could overflow
	return pause.For(ctx, min(limits.MinBackoff<<doublings, limits.MaxBackoff))
}

func (s *supervisor) set(proc *process, down error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.down = proc, down
}

func (s *supervisor) get() (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.down
}

// do makes a call on the current process, and puts its error in the seam's terms.
func (s *supervisor) do(ctx context.Context, call func(context.Context, *process) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	proc, err := s.get()
	if err != nil {
		return s.named(err)
	}
	// The call has no deadline, or the plugin might see it pass before ctx does.
	calling, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	switch err = call(calling, proc); {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case status.Code(err) == codes.Unimplemented:
		err = plugins.Permanent(err)
	}
	return s.named(err)
}

func (s *supervisor) MaxFrame() int { return s.maxFrame }

func (s *supervisor) Close() error {
	s.cancel()
	s.running.Wait()
	proc, _ := s.get()
	if proc == nil {
		return nil
	}
	s.set(nil, plugins.Permanent(errors.New("it is closed")))
	defer proc.stop()
	s.audit(proc) // a call that hangs would keep it from closing
	ctx, cancel := context.WithTimeout(context.Background(), limits.Close)
	defer cancel()
	_, err := outcome(proc.plugin.Close(ctx, &pb.Empty{}))
	switch status.Code(err) {
	case codes.Unavailable: // it has just crashed, and holds nothing
		proc.stop()
		s.noteCrash("called Close", proc.child.obituary())
		return nil
	case codes.DeadlineExceeded:
		err = fmt.Errorf("it did not close within %s, and was killed", limits.Close)
	default:
		s.audit(proc)
	}
	return s.named(err)
}
