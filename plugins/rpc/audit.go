package rpc

import (
	"context"
	"strings"
	"time"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/guard"
	pb "github.com/weir/weir/plugins/rpc/internal/channelv1"
)

// The process boundary hides some faults of a driver from the host. So during a conformance check the
// plugin's side watches for them, and the host asks what it has found. Nor is a crash forgiven then.

// driverFor returns the driver to open, which during a check is watched.
func (s *server) driverFor(o *pb.Options) plugins.Driver {
	if o.GetCheckPatienceNanos() <= 0 {
		return s.driver
	}
	s.guard.CompareAndSwap(nil, guard.New(time.Duration(o.GetCheckPatienceNanos()), func(*guard.BreachError) {}))
	return s.guard.Load().Watch(s.driver)
}

func (s *server) Audit(context.Context, *pb.Empty) (*pb.Breach, error) {
	var b *guard.BreachError
	if g := s.guard.Load(); g != nil && s.closed.Load() {
		b = g.FinalAudit()
	} else if g != nil {
		b = g.Audit()
	}
	if b == nil {
		return &pb.Breach{}, nil
	}
	return &pb.Breach{Did: b.Did, Expected: b.Expected, Got: strings.ToValidUTF8(b.Got, "\uFFFD")}, nil
}

// patience is that of the check which has opened the plugin, or 0 if none has.
func (s *supervisor) patience() time.Duration {
	return time.Duration(s.options.GetCheckPatienceNanos())
}

// Audit implements [guard.Remote].
func (s *supervisor) Audit() *guard.BreachError {
	if proc, _ := s.get(); proc != nil {
		s.audit(proc)
	}
	return s.breach.Load()
}

func (s *supervisor) audit(proc *process) {
	if s.patience() == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), limits.Close+2*s.patience())
	defer cancel()
	if b, _ := proc.plugin.Audit(ctx, &pb.Empty{}); b.GetDid() != "" { // a plugin need not serve this
		s.breach.CompareAndSwap(nil, &guard.BreachError{Did: b.GetDid(), Expected: b.GetExpected(), Got: s.mask(b.GetGot())})
	}
}

// noteCrash keeps why a process ended, for a check.
func (s *supervisor) noteCrash(did string, err error) {
	s.breach.CompareAndSwap(nil, &guard.BreachError{Did: did, Expected: "that its process goes on", Got: s.mask(err.Error())})
}
