package channeltest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/guard"
	"github.com/weir/weir/plugins/internal/pause"
)

// A trial is one run of one check. Its first failure ends its context, and later ones do not count. So a
// check reads as a script, whose steps do next to nothing once one has failed.
type trial struct {
	Config
	ctx    context.Context
	end    context.CancelCauseFunc // with a *guard.BreachError or a skip
	guard  *guard.Guard
	driver plugins.StoreDriver // Driver, as guard watches it
	prefix string              // of its names

	mu       sync.Mutex
	cleanups []func() error
}

// A skip ends a check that does not apply.
type skip string

func (s skip) Error() string { return string(s) }

func runCheck(ctx context.Context, config Config, c check) Result {
	limit := 12 * config.Patience
	limited, cancel := context.WithTimeoutCause(ctx, limit, &guard.BreachError{Did: "ran the check", Expected: "its end", Got: fmt.Sprint("it was still running after ", limit)})
	defer cancel()
	t := &trial{Config: config, prefix: "check-" + strings.ToLower(rand.Text()[:8]) + "-"}
	t.ctx, t.end = context.WithCancelCause(limited)
	defer t.end(nil)
	t.guard = guard.New(config.Patience, func(b *guard.BreachError) { t.end(b) })
	t.driver = t.guard.Watch(config.Driver)

	c.run(t)
	cause, last := context.Cause(t.ctx), t.guard.LastError()
	for _, cleanup := range slices.Backward(t.cleanups) {
		if err := cleanup(); err != nil && (cause == nil || errors.As(cause, new(skip))) {
			cause = &guard.BreachError{Did: "closed and removed what the check had made", Expected: "no error", Got: err.Error()}
		}
	}
	// What the guard has seen is nearer to the fault than what followed from it.
	if b := t.guard.FinalAudit(); b != nil {
		cause = b
	}
	switch skipped := new(skip); {
	case ctx.Err() != nil:
		return Result{Name: c.name, Err: ctx.Err()}
	case cause == nil || errors.As(cause, skipped):
		return Result{Name: c.name, Skipped: string(*skipped)}
	case last != nil:
		return Result{Name: c.name, Err: fmt.Errorf("clause: %s\n%w\nthe driver's last error: %w", c.clause, cause, last)}
	default:
		return Result{Name: c.name, Err: fmt.Errorf("clause: %s\n%w", c.clause, cause)}
	}
}

func (t *trial) isOver() bool { return t.ctx.Err() != nil }

func (t *trial) skip(why string) { t.end(skip(why)) }

// want fails the trial unless a condition holds. got is a format.
func (t *trial) want(holds bool, did, expected, got string, args ...any) bool {
	if !holds {
		t.end(&guard.BreachError{Did: did, Expected: expected, Got: fmt.Sprintf(got, args...)})
	}
	return holds
}

// wantNoError reports whether there is none.
func (t *trial) wantNoError(did string, err error) bool {
	return t.want(err == nil, did, "no error", "%v", err)
}

// closing has a trial close something when it ends.
func (t *trial) closing(closeIt func() error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, closeIt)
}

// until polls a condition, for as long as the trial has patience, and reports whether it came true.
func (t *trial) until(holds func() bool) bool {
	for start, wait := time.Now(), time.Millisecond; !holds(); wait = min(2*wait, 20*time.Millisecond) {
		if time.Since(start) > t.Patience || pause.For(t.ctx, wait) != nil {
			return false
		}
	}
	return true
}

// together runs n calls, which begin at the same moment.
func together(n int, call func(i int)) {
	var ready, done sync.WaitGroup
	ready.Add(n)
	for i := range n {
		done.Go(func() {
			ready.Done()
			ready.Wait()
			call(i)
		})
	}
	done.Wait()
}

// maxName is the length of the longest name at the seam.
const maxName = 64

// alike returns names that a careless back end confuses: by case, by '-' and '_', by taking '_' for a
// wildcard or a name for a prefix, and by cutting a long one short.
func alike(prefix string) []string {
	long := prefix + strings.Repeat("n", maxName-len(prefix)-1)
	return []string{prefix + "n_1", prefix + "N_1", prefix + "n-1", prefix + "nx1", prefix + "n", long + "a", long + "b"}
}

func (t *trial) options(node string) plugins.Options {
	return plugins.Options{URL: t.URL, Node: node, MaxAge: time.Minute, Logger: t.logger()}
}

// logger takes a warning of the driver's for its last error.
func (t *trial) logger() *slog.Logger {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(warnings{t.guard}, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: withoutTime}))
}

type warnings struct{ guard *guard.Guard }

func (w warnings) Write(line []byte) (int, error) {
	w.guard.Note(errors.New(strings.TrimSpace(string(line))))
	return len(line), nil
}

// settle waits for the calls whose context has ended. One that does not return ends the trial.
func (t *trial) settle() { _ = t.guard.Audit() }
