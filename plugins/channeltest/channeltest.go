// Package channeltest checks that a channel type keeps the contract of package
// plugins: directly, and under whole exchanges. In a driver's tests:
//
//	func TestDriver(t *testing.T) {
//		channeltest.Run(t, channeltest.Config{Driver: Driver{}, URL: "mine://127.0.0.1:7000"})
//	}
//
// "weir plugin check URL" runs the same checks on a plugin in any language.
package channeltest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

// Config says what to check.
type Config struct {
	Driver plugins.Driver
	// URL is given to every node. The checks use names of their own, and remove
	// what they store, so the server may be in use.
	URL string
	// Patience is how long a driver gets for what should be prompt, such as
	// returning once its context has ended. A whole check gets twelve times as
	// long. It defaults to 10 s.
	Patience time.Duration
}

// A Result is the outcome of one check.
type Result struct {
	Name string
	// Err says which clause of the contract was broken, and how.
	Err error
	// Skipped says why the check does not apply, if it does not.
	Skipped string
	Took    time.Duration
}

type check struct {
	name string
	run  func(*trial) error
}

// A skip is the error of a check that does not apply.
type skip struct{ error }

// Check runs the checks in turn, from the simplest. It stops at the first that
// fails, since later ones would only fail less clearly. Each also fails if it
// leaves a goroutine behind, so nothing else should be starting any.
func Check(ctx context.Context, config Config) iter.Seq[Result] {
	config.Patience = cmp.Or(config.Patience, 10*time.Second)
	return func(yield func(Result) bool) {
		for _, c := range slices.Concat(transportChecks, exchangeChecks, storeChecks, cellChecks) {
			start := time.Now()
			result := Result{Name: c.name, Err: runCheck(ctx, config, c)}
			if skipped := new(skip); errors.As(result.Err, skipped) {
				result.Err, result.Skipped = nil, skipped.Error()
			}
			result.Took = time.Since(start)
			if !yield(result) || result.Err != nil {
				return
			}
		}
	}
}

// Run is Check in a test, which must not run in parallel with others. It logs each
// result.
func Run(tb testing.TB, config Config) {
	tb.Helper()
	for result := range Check(tb.Context(), config) {
		if result.Err != nil {
			tb.Fatalf("%s: %v", result.Name, result.Err)
		}
		tb.Logf("%s: %s", result.Name, cmp.Or(result.Skipped, "ok"))
	}
}

// A trial is one run of one check.
type trial struct {
	Config
	ctx      context.Context
	prefix   string // of its names
	cleanups []func() error
}

func runCheck(ctx context.Context, config Config, c check) error {
	before, limit := goleak.IgnoreCurrent(), 12*config.Patience
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	t := &trial{Config: config, ctx: ctx, prefix: "check-" + strings.ToLower(rand.Text()[:8]) + "-"}
	err := within(limit+config.Patience, "the check", func() error { return c.run(t) })
	if errors.As(err, new(hangError)) && ctx.Err() != nil {
		return err // it still owns the trial
	}
	for _, cleanup := range slices.Backward(t.cleanups) {
		if failed := cleanup(); err == nil || errors.As(err, new(skip)) {
			err = cmp.Or(failed, err)
		}
	}
	for start := time.Now(); err == nil; {
		leak := goleak.Find(before)
		if leak == nil {
			break
		} else if time.Since(start) > config.Patience {
			return fmt.Errorf("goroutines outlast Close: %w", leak)
		}
	}
	return err
}

type hangError struct{ error }

// within gives up on a call that does not return, and leaves it running.
func within(limit time.Duration, what string, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-time.After(limit):
		return hangError{fmt.Errorf("%s did not return within %s", what, limit)}
	}
}

// closing has a trial close something when it ends.
func (t *trial) closing(what string, closeIt func() error) {
	t.cleanups = append(t.cleanups, func() error { return within(t.Patience, what, closeIt) })
}

var errImpatient = errors.New("it did not happen in time")

// until polls a condition, for as long as the trial has patience.
func (t *trial) until(holds func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < t.Patience; {
		if ok, err := holds(); ok || err != nil {
			return err
		}
		if err := pause.For(t.ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return errImpatient
}
