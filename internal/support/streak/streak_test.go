package streak

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyFailuresThatLastAreWarnedOfAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Streak[string]
		var log strings.Builder
		// Each letter is a second: a capital is a failure of that thing, and a small one a success.
		for tries, want := range map[string]int{"AAaAAaAAa": 0, "AAAAAAa": 1, "AbAbAa": 1, "AAAaAAAa": 2} {
			log.Reset()
			for try := range strings.SplitSeq(tries, "") {
				var err error
				if try == strings.ToUpper(try) {
					err = errors.New("too large")
				}
				s.Note(slog.New(slog.NewTextHandler(&log, nil)), "sending", strings.ToLower(try), err)
				time.Sleep(time.Second)
			}
			if got := strings.Count(log.String(), `msg="sending keeps failing" error="too large"`); got != want {
				t.Errorf("%s gives %d warnings, want %d", tries, got, want)
			}
		}
	})
}
