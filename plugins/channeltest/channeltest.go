// Package channeltest checks that a channel type keeps the contract of package
// plugins: directly, and under whole exchanges. In a driver's tests:
//
//	func TestDriver(t *testing.T) {
//		channeltest.Run(t, channeltest.Config{Driver: Driver{}, URL: "mine://127.0.0.1:7000"})
//	}
//
// "weir plugin check URL" runs the same checks on a plugin in any language. docs/plugins.md
// says what each of the two cannot find.
package channeltest

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugins"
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
	// Only picks the check of that name, or else those whose names contain it.
	Only string
	// KeepGoing runs the rest after one has failed.
	KeepGoing bool
}

// A Result is the outcome of one check.
type Result struct {
	Name string
	// Err says, on a line each, which clause of the contract was broken, what was done,
	// what was expected and what was got, and the driver's last error if it had one.
	Err error
	// Skipped says why the check does not apply, if it does not.
	Skipped string
	Took    time.Duration
}

type check struct {
	name, clause string
	run          func(*trial)
}

// checks has them all, from the simplest.
var checks = slices.Concat(transportChecks, exchangeChecks, volumeChecks, logChecks, recordChecks, storedChecks, cellChecks, optionalChecks, stallChecks)

// Check runs the checks in turn. Unless it is to keep going, it stops at the first
// that fails, since later ones would only fail less clearly.
func Check(ctx context.Context, config Config) iter.Seq[Result] {
	config.Patience = cmp.Or(config.Patience, 10*time.Second)
	return func(yield func(Result) bool) {
		picked := pick(config.Only)
		if len(picked) == 0 {
			yield(Result{Name: config.Only, Err: errors.New("no check has that in its name")})
		}
		for _, c := range picked {
			start := time.Now()
			result := runCheck(ctx, config, c)
			result.Took = time.Since(start)
			if !yield(result) || result.Err != nil && !config.KeepGoing || ctx.Err() != nil {
				return
			}
		}
	}
}

func pick(only string) []check {
	if i := slices.IndexFunc(checks, func(c check) bool { return strings.EqualFold(c.name, only) }); i >= 0 {
		return checks[i : i+1]
	}
	return slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return !strings.Contains(strings.ToLower(c.name), strings.ToLower(only)) })
}

// Run is Check in a test. It logs each result.
func Run(tb testing.TB, config Config) {
	tb.Helper()
	failed := false
	for result := range Check(tb.Context(), config) {
		if result.Err != nil {
			failed = true
			tb.Errorf("%s:\n%v", result.Name, result.Err)
		} else {
			tb.Logf("%s: %s", result.Name, cmp.Or(result.Skipped, "ok"))
		}
	}
	if failed {
		tb.FailNow()
	}
}
