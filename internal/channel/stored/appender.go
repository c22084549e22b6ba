package stored

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/plugins"
)

// An appender is one run of a producer in a continuous exchange. One goroutine uses it.
type appender struct {
	client   *Client
	w        *Writer
	producer int
	id       string
	x        Exchange // set by begin

	head head     // as this run last wrote it
	base []uint64 // by partition, the frames of earlier runs
	// committed has, by partition, how much of what this run was given is committed.
	committed []totals
	dirty     bool // the store may have frames beyond that
	// inVain is what the names of the logs with those frames begin with, if it is certain
	// that nothing in those logs is committed.
	inVain  string
	trimNow chan struct{}
}

var (
	errShutOut    = describedError{weir.ErrSuperseded, "a later run of this producer has begun, and shut this one out"}
	errOutlived   = fmt.Errorf("%w: this run went without a commit for longer than the exchange retains rows; run the producer again, from its position", weir.ErrAborted)
	errWentBack   = fmt.Errorf("%w: the store has gone back to an earlier state, and lost what it had acknowledged", weir.ErrCorrupt)
	errNoPosition = errors.New("rows were sent after the last commit, which had a position; commit them with theirs before finishing")
)

// A describedError is a kind of error in other words.
type describedError struct {
	kind error
	text string
}

func (e describedError) Error() string { return e.text }
func (e describedError) Unwrap() error { return e.kind }

// yieldKey is that of a record which asks a run to stop.
func yieldKey(run string) string { return "yield." + run }

func newAppender(w *Writer) *appender {
	return &appender{
		client: w.client, w: w, producer: w.output.Producer, id: newID(),
		committed: make([]totals, len(w.logWriters)), trimNow: make(chan struct{}, 1),
	}
}

// run takes the producer over, and writes until the sink has ended or fails.
func (a *appender) run(ctx context.Context) {
	err := a.begin(ctx)
	if err == nil {
		a.w.begin(a.head.Position)
		trimming, stopTrimming := context.WithCancel(ctx)
		var trimmer sync.WaitGroup
		trimmer.Go(func() { a.keepTrimming(trimming) })
		err = a.write(ctx)
		stopTrimming()
		trimmer.Wait()
	}
	if errors.Is(err, weir.ErrNotFound) {
		err = errGone
	}

	tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyFor)
	defer cancel()
	if err == nil {
		a.tidy(tidying)
	}
	a.w.stop(err)
	if err != nil && a.head.Run == a.id && !errors.Is(err, weir.ErrNotFound) {
		a.tidy(tidying)
	}
}

func (a *appender) begin(ctx context.Context) error {
	if err := a.client.join(ctx, &a.x, a.w.output, a.withRoom); err != nil {
		return err
	}
	was, err := a.client.loadHead(ctx, a.x, a.producer)
	for tries, wait := 1, time.Duration(0); err == nil; tries++ {
		var now head
		if now, err = a.takeOver(ctx, was); now.Run == a.id || err != nil {
			break
		}
		// A run that commits without a pause could win every time. It looks for this with each beat.
		if tries >= 4 && now.Run != "" {
			wait = longer(wait)
			_, err = a.client.claim(ctx, a.x, yieldKey(now.Run), []byte(a.id))
		}
		if was = now; err == nil {
			err = sleep(ctx, wait)
		}
	}
	return err
}

// takeOver is one try to replace a head. It returns the head as it then is.
func (a *appender) takeOver(ctx context.Context, was head) (now head, err error) {
	next, end := was, []plugins.Frame(nil)
	next.Run, next.Timeout = a.id, a.client.timeouts.Peer
	if was.Run != "" || was.Size == 0 {
		end = next.roll(a.producer)
	}
	err = a.withRoom(ctx, func() (err error) {
		now, _, err = a.client.swapHead(ctx, a.x, a.producer, next, end)
		return err
	})
	if err != nil || now.Run != a.id {
		return now, err
	}
	a.head, a.base = now, now.Frames
	if was.Run != "" && was.Size == 0 { // whatever is there was never committed
		a.warnIf(a.client.drop(ctx, a.x, was.logs(a.producer)))
	}
	return now, nil
}

// write returns nil once the sink has ended and all its rows are committed.
func (a *appender) write(ctx context.Context) error {
	for beats := time.Tick(a.client.beatInterval()); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-a.w.kick:
		case <-beats:
			if err := a.keepAlive(ctx); err != nil {
				return err
			}
			a.w.hurryFrom(ownSegment) // others may need the memory before this producer commits
		}
		runs, done := a.w.take()
		if done {
			return a.finish(ctx)
		}
		requests := a.w.commitsWith(runs)
		if len(runs)+len(requests) == 0 {
			continue
		}
		a.w.idle.Set(false)
		err := a.advance(ctx, runs, requests)
		a.w.idle.Set(true)
		a.w.releaseRuns(runs)
		if err != nil {
			return err
		}
		a.w.confirm(requests)
		signal(a.w.kick)
	}
}

// ownSegment is the size from which a write that does not commit begins a segment. If its run
// then fails, all that it wrote in vain can be dropped, and does not keep a store full.
const ownSegment = 1 << 20

// advance stores runs, and with them commits the last of requests, if there is one.
func (a *appender) advance(ctx context.Context, runs []run, requests []commitRequest) error {
	next, committed := a.head, a.committed
	var frames []plugins.Frame
	if !a.dirty && next.Size > 0 && (a.x.isRipe(next.segment) || len(requests) == 0 && sizeOf(runs) >= ownSegment) {
		frames = next.roll(a.producer)
		defer signal(a.trimNow)
	}
	frames = append(frames, a.w.framesOf(runs, next.logs(a.producer), a.base)...)
	a.inVain = ""
	if next.Size == 0 {
		a.inVain = next.logs(a.producer)
	}
	if len(requests) > 0 {
		last := requests[len(requests)-1]
		committed = last.totals
		added := slices.Clone(committed)
		for p, before := range a.committed {
			added[p] = added[p].minus(before)
		}
		next.commit(last.position, added)
	}
	a.dirty = true // until the swap is known to have worked
	if err := a.swap(ctx, next, frames); err != nil {
		return err
	}
	a.committed, a.dirty = committed, a.w.hasWrittenBeyond(committed)
	return nil
}

// swap replaces the head, which nobody else may have done since.
func (a *appender) swap(ctx context.Context, next head, frames []plugins.Frame) error {
	if a.x.expired() {
		return weir.ErrNotFound
	}
	var now head
	var result outcome
	err := a.withRoom(ctx, func() (err error) {
		now, result, err = a.client.swapHead(ctx, a.x, a.producer, next, frames)
		if next.Size > 0 && result != refused {
			a.inVain = ""
		}
		return err
	})
	switch {
	case result == swapped:
		a.head = now
		return nil
	case err == nil:
		return a.explainLoss(ctx, now)
	default:
		return err
	}
}

// explainLoss says why the head is not as this run left it.
func (a *appender) explainLoss(ctx context.Context, now head) error {
	switch err := a.client.stillThere(ctx, a.x); {
	case err != nil:
		return err
	case now.Serial == a.head.Serial+1 && now.Run == "":
		return errOutlived
	case now.Serial > a.head.Serial:
		return errShutOut
	default:
		return fmt.Errorf("%w; run the producer again, from the position that the store then has", errWentBack)
	}
}

// keepAlive finds out, also while there is nothing to write, that the run has lost its place.
func (a *appender) keepAlive(ctx context.Context) error {
	if asked, err := a.client.get(ctx, a.x, yieldKey(a.id)); err != nil {
		return err
	} else if asked != nil {
		return errShutOut
	}
	switch now, err := a.client.loadHead(ctx, a.x, a.producer); {
	case err != nil:
		return err
	case now.version != a.head.version || a.x.expired():
		return a.explainLoss(ctx, now)
	case !a.dirty && a.x.isRipe(a.head.segment):
		return a.advance(ctx, nil, nil)
	default:
		return nil
	}
}

// finish commits what was sent after the last commit. With the position of that, the
// next run would send those rows again.
func (a *appender) finish(ctx context.Context) error {
	rest := a.w.requestNow("")
	switch {
	case slices.Equal(rest.totals, a.committed):
		return nil
	case a.head.Position != "":
		return errNoPosition
	default:
		return a.advance(ctx, nil, []commitRequest{rest})
	}
}

// tidy leaves the segment to the next run if it can, and else removes rows that nobody will read.
func (a *appender) tidy(ctx context.Context) {
	switch next := a.head; {
	case !a.dirty:
		next.Run = ""
		_, _, err := a.client.swapHead(ctx, a.x, a.producer, next, nil)
		a.warnIf(err)
	case a.inVain != "":
		a.warnIf(a.client.drop(ctx, a.x, a.inVain))
	}
	if a.x.trims() {
		_, _, err := a.client.trim(ctx, a.x)
		a.warnIf(err)
	}
	a.warnIf(a.client.shrink(ctx, a.x))
}

// keepTrimming trims beside the writing, whenever a segment has ended or may have aged.
func (a *appender) keepTrimming(ctx context.Context) {
	var ages <-chan time.Time
	if a.x.RetainFor > 0 {
		ages = time.Tick(min(max(a.x.RetainFor/segmentsRetained, tickEvery), time.Minute))
	}
	for a.x.trims() && ctx.Err() == nil {
		if _, _, err := a.client.trim(ctx, a.x); ctx.Err() == nil {
			a.warnIf(err)
		}
		select {
		case <-ctx.Done():
		case <-ages:
		case <-a.trimNow:
		}
	}
}

// withRoom runs a call that writes. It believes that the store is full only once nothing is left to trim.
func (a *appender) withRoom(ctx context.Context, write func() error) error {
	return a.client.withRoom(ctx, write, func() (trimmed bool, err error) {
		if a.x.trims() {
			_, trimmed, err = a.client.trim(ctx, a.x)
		}
		return trimmed, err
	})
}

func (a *appender) warnIf(err error) {
	if err != nil && !errors.Is(err, weir.ErrNotFound) {
		a.client.logger.Warn("rows that are no longer needed were not removed", "exchange", a.x.Name, "error", err)
	}
}
