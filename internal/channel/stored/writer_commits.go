package stored

import (
	"slices"

	"github.com/weir/weir/internal/channel"
)

var _ channel.Committer = (*Writer)(nil)

// A commitRequest asks to commit all that the channels had been given when it was made. Its
// producer may stop waiting and send more, which is then no part of it.
type commitRequest struct {
	position string
	totals   []totals // by partition
	done     chan struct{}
}

// begin says that the store has accepted the run, whose producer last committed at a position.
func (w *Writer) begin(position string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.position = position
	close(w.begun)
}

// Begun implements [channel.Committer].
func (w *Writer) Begun() <-chan struct{} { return w.begun }

func (w *Writer) hasBegun() bool {
	select {
	case <-w.begun:
		return true
	default:
		return false
	}
}

// Position implements [channel.Committer].
func (w *Writer) Position() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.position
}

// Commit implements [channel.Committer].
func (w *Writer) Commit(position string) <-chan struct{} {
	request := w.requestNow(position)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests = append(w.requests, request)
	signal(w.kick)
	return request.done
}

func (w *Writer) requestNow(position string) commitRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	request := commitRequest{position, make([]totals, len(w.logWriters)), make(chan struct{})}
	for p, o := range w.logWriters {
		request.totals[p] = o.given
	}
	return request
}

// commitsWith returns the first requests, of which the store will have all frames once it has runs.
func (w *Writer) commitsWith(runs []run) []commitRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.requests) == 0 {
		return nil
	}
	frames := make([]uint64, len(w.logWriters))
	for p, o := range w.logWriters {
		frames[p] = o.frames
	}
	for _, r := range runs {
		for _, m := range r.blocks {
			frames[r.logWriter.partition] += uint64(len(m.Sums))
		}
	}
	for i, request := range w.requests {
		if !slices.EqualFunc(request.totals, frames, func(t totals, written uint64) bool { return t.frames <= written }) {
			return w.requests[:i]
		}
	}
	return w.requests
}

// confirm tells the first requests that they are committed.
func (w *Writer) confirm(requests []commitRequest) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, request := range requests {
		w.position = request.position
		close(request.done)
	}
	w.requests = slices.Delete(w.requests, 0, len(requests))
}

// hasWrittenBeyond reports whether any partition has handed the store more than its totals.
func (w *Writer) hasWrittenBeyond(all []totals) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.logWriters, func(o *logWriter) bool { return o.frames > all[o.partition].frames })
}
