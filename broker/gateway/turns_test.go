package gateway

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit"
)

func TestTurnsGoInOrderAndTheQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := newTurns("downloads", 1, time.Minute)
		testkit.Check(t, turns.take(t.Context()))
		results := make([]chan error, waitersPerTurn)
		for i := range results {
			results[i] = make(chan error, 1)
			go func() { results[i] <- turns.take(t.Context()) }()
			synctest.Wait()
		}
		began := time.Now()
		if err := turns.take(t.Context()); !errors.Is(err, errBusy) || time.Since(began) > 0 {
			t.Errorf("with a full queue: %v after %s", err, time.Since(began))
		}
		for _, result := range results[:2] {
			turns.leave()
			testkit.Check(t, <-result)
		}
		for _, result := range results[2:] {
			if err := <-result; !errors.Is(err, errBusy) || time.Since(began) != time.Minute {
				t.Errorf("with no turn free: %v after %s", err, time.Since(began))
			}
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := turns.take(ctx); !errors.Is(err, context.DeadlineExceeded) || turns.wanted() {
			t.Errorf("a client that left got %v", err)
		}
		turns.leave()
		testkit.Check(t, turns.take(t.Context()))
	})
}

func TestDefaultLimitsFollowTheBudgets(t *testing.T) {
	for maxMemory, want := range map[int64][]int64{1 << 30: {128, 64}, 128 << 20: {16, 8}, 1 << 20: {4, 4}} {
		l := newLimits(Config{}, weir.NodeStats{Send: weir.MemoryStats{Limit: maxMemory / 4}, Receive: weir.MemoryStats{Limit: maxMemory / 8}})
		if got := []int64{l.downloads.limit, l.uploads.limit}; !slices.Equal(got, want) {
			t.Errorf("%d bytes give %v downloads and uploads, want %v", maxMemory, got, want)
		}
	}
}
