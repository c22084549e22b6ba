package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weir/weir"
)

const (
	// A transfer holds a few blocks and buffers that no budget counts. By default one
	// runs for so many bytes of the node's budget, which keeps those in proportion.
	budgetPerDownload, budgetPerUpload = 1 << 20, 4 << 20
	leastTransfers                     = 4
	// waitersPerTurn bounds the queue, since a waiter holds a connection and a window.
	waitersPerTurn = 8
)

var errBusy = errors.New("the gateway is busy")

// limits keeps the gateway's memory from growing with its clients. Uploads have turns
// of their own, so that followers cannot keep out the producer that they wait for.
type limits struct {
	downloads, uploads *turns
	// stall is how long a client may keep its transfer waiting.
	stall time.Duration
	// bigMessages counts the bytes of uploaded messages that a turn does not cover.
	bigMessages *semaphore.Weighted
	bigLimit    int64
}

func newLimits(config Config, node weir.NodeStats) limits {
	stall := cmp.Or(config.StallTimeout, time.Minute)
	downloads := cmp.Or(config.MaxDownloads, max(leastTransfers, int(node.Receive.Limit/budgetPerDownload)))
	uploads := cmp.Or(config.MaxUploads, max(leastTransfers, int(node.Send.Limit/budgetPerUpload)))
	return limits{
		// A waiter outlasts a stalled client ahead of it.
		downloads: newTurns("downloads", downloads, 2*stall), uploads: newTurns("uploads", uploads, 2*stall),
		stall: stall, bigMessages: semaphore.NewWeighted(node.Send.Limit), bigLimit: node.Send.Limit,
	}
}

// turns lets a number of transfers run at once, in the order in which they came.
type turns struct {
	what  string
	limit int64
	wait  time.Duration
	free  *semaphore.Weighted

	running, waiting atomic.Int64
}

func newTurns(what string, limit int, wait time.Duration) *turns {
	return &turns{what: what, limit: int64(limit), wait: wait, free: semaphore.NewWeighted(int64(limit))}
}

// take waits for a turn, which the caller gives back with leave. It returns errBusy if
// the queue is full or the wait too long.
func (t *turns) take(ctx context.Context) error {
	if !t.free.TryAcquire(1) {
		if err := t.queue(ctx); err != nil {
			return err
		}
	}
	t.running.Add(1)
	return nil
}

func (t *turns) queue(ctx context.Context) error {
	place := t.waiting.Add(1)
	defer t.waiting.Add(-1)
	if place > waitersPerTurn*t.limit {
		return t.busy("its queue is full")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, t.wait, t.busy("none ended in time"))
	defer cancel()
	if err := t.free.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	return nil
}

func (t *turns) leave() {
	t.running.Add(-1)
	t.free.Release(1)
}

// wanted reports whether anybody is waiting.
func (t *turns) wanted() bool { return t.waiting.Load() > 0 }

func (t *turns) busy(why string) error {
	return fmt.Errorf("%w: it runs %d %s at once, and %s; try again, or give it more memory", errBusy, t.limit, t.what, why)
}
