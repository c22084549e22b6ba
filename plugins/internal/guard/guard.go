// Package guard watches a driver during a conformance check, for the faults that show only in its own
// process: memory that it changes or keeps, calls that outlast their context, panics and leaks.
//
// Package channeltest puts a Guard around the driver that it is given. If that is a plugin, package rpc
// puts another around the driver in the plugin's process, and passes on what that finds.
package guard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/plugins"
)

// A BreachError is a way in which a driver has broken the contract.
type BreachError struct{ Did, Expected, Got string }

func (b *BreachError) Error() string {
	return fmt.Sprintf("did: %s\nexpected: %s\ngot: %s", b.Did, b.Expected, b.Got)
}

// A Guard watches all that one driver opens during one check.
type Guard struct {
	patience time.Duration
	id       string // labels the driver's goroutines
	onBreach func(*BreachError)

	mu      sync.Mutex
	first   *BreachError
	last    error                             // that the driver returned
	running map[chan struct{}]context.Context // the calls under way, by what is closed when the Guard returns from them
	given   []*gift
	remotes []Remote
}

// A Remote is a transport or store whose driver runs under a Guard in another process.
type Remote interface {
	// Audit is that Guard's. Once the process has been closed, it tells what was found by then.
	Audit() *BreachError
}

// New returns a Guard that gives a driver so long for what should be prompt. It tells onBreach of the first breach.
func New(patience time.Duration, onBreach func(*BreachError)) *Guard {
	return &Guard{patience: patience, id: rand.Text(), onBreach: onBreach, running: map[chan struct{}]context.Context{}}
}

type patienceKey struct{}

// Patience returns that of the Guard which is making a call, or 0 if none is.
func Patience(ctx context.Context) time.Duration {
	patience, _ := ctx.Value(patienceKey{}).(time.Duration)
	return patience
}

// breach records one. It also returns it, for a caller that has a call to fail.
func (g *Guard) breach(did, expected, got string) *BreachError {
	b := &BreachError{did, expected, got}
	g.mu.Lock()
	isFirst := g.first == nil
	if isFirst {
		g.first = b
	}
	g.mu.Unlock()
	if isFirst {
		g.onBreach(b)
	}
	return b
}

// Note makes err the driver's last error.
func (g *Guard) Note(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.last = err
}

// LastError returns the last that the driver returned or logged, or nil.
func (g *Guard) LastError() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.last
}

const label = "weir-check"

// Call runs one of the driver's methods. It returns a BreachError if that panics, or goes on for
// too long after ctx has ended, and then leaves it running.
func Call[T any](ctx context.Context, g *Guard, method string, call func(context.Context) (T, error)) (none T, _ error) {
	defer g.enter(ctx)()
	type outcome struct {
		value T
		err   error
	}
	ended := make(chan outcome, 1)
	// Goroutines inherit a label, so this also marks those that the driver starts.
	go pprof.Do(context.WithValue(ctx, patienceKey{}, g.patience), pprof.Labels(label, g.id), func(ctx context.Context) {
		var o outcome
		defer func() {
			if cause := recover(); cause != nil {
				o.err = g.breach("called "+method, "that it returns", fmt.Sprintf("a panic: %v\n%s", cause, debug.Stack()))
			}
			ended <- o
		}()
		if o.value, o.err = call(ctx); o.err != nil && !isAnswer(ctx, o.err) {
			g.Note(fmt.Errorf("%s: %w", method, o.err))
		}
	})
	select {
	case o := <-ended:
		return o.value, o.err
	case <-ctx.Done():
	}
	select {
	case o := <-ended:
		return o.value, o.err
	case <-time.After(g.patience):
		if method == "Close" {
			return none, g.breach("called Close", "that it returns soon", fmt.Sprintf("it was still running after %s", g.patience))
		}
		return none, g.breach("called "+method+", and ended its context", "that it returns soon", fmt.Sprintf("it ignores its context: it was still running %s later", g.patience))
	}
}

// isAnswer reports whether an error is no sign of trouble.
func isAnswer(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, ctx.Err()) || errors.Is(err, plugins.ErrNotFound)
}

func (g *Guard) enter(ctx context.Context) (leave func()) {
	left := make(chan struct{})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running[left] = ctx
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.running, left)
		close(left)
	}
}

// Do is Call for a method with no result.
func (g *Guard) Do(ctx context.Context, method string, call func(context.Context) error) error {
	_, err := Call(ctx, g, method, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
	return err
}

// Close calls a driver's Close, which has no context to end.
func (g *Guard) Close(opened io.Closer) error {
	if _, ok := opened.(Remote); ok { // which bounds its own wait, and may need patience for its Guard's
		return opened.Close()
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return g.Do(ended, "Close", func(context.Context) error { return opened.Close() })
}

// Audit returns the first breach so far, or nil. It waits for the calls whose context has ended.
func (g *Guard) Audit() *BreachError {
	g.mu.Lock()
	running, remotes := maps.Clone(g.running), slices.Clone(g.remotes)
	g.mu.Unlock()
	for left, ctx := range running {
		if ctx.Err() != nil {
			<-left
		}
	}
	for _, remote := range remotes {
		if b := remote.Audit(); b != nil {
			_ = g.breach(b.Did, b.Expected, b.Got)
		}
	}
	g.checkGifts()
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.first
}

// FinalAudit is Audit for when all has been closed, and so no goroutine of the driver's may be left.
func (g *Guard) FinalAudit() *BreachError {
	if b := g.Audit(); b != nil {
		return b
	}
	for start, wait := time.Now(), time.Millisecond; ; wait *= 2 {
		leaked := g.goroutine()
		if leaked == "" {
			return nil
		} else if time.Since(start) > g.patience {
			return g.breach("called Close", "that it frees everything", "goroutines outlast Close, such as this one:\n"+leaked)
		}
		time.Sleep(min(wait, g.patience/10))
	}
}

// goroutine returns the stack of one that the driver has started, or "".
func (g *Guard) goroutine() string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes all
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if _, frames, found := strings.Cut(stack, g.id+"\"}\n"); found {
			return strings.ReplaceAll(frames, "#", "")
		}
	}
	return ""
}
