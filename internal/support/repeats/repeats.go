// Package repeats keeps a log readable when a message comes again and again.
package repeats

import (
	"context"
	"hash/maphash"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"
)

const (
	// interval is how often a message that keeps coming is logged.
	interval = 20 * time.Second
	// maxKinds bounds the memory, and the lines of an interval. Messages of further
	// kinds are counted together, by their level.
	maxKinds = 100
)

// varying matches what differs between the repeats of a message: numbers, such as
// ports and connection ids, and random names. The digits of a name like nats-2 count.
var varying = regexp.MustCompile(`[A-Za-z0-9]{16,}|(^|[^\w-])\d+`)

// A Handler passes on the first message of a kind at once. Of those that follow it
// passes on the latest, every 20 s, with their number as the attribute "repeats".
type Handler struct {
	next    slog.Handler
	context string // the attributes and groups that next adds
	*counts
}

// counts are shared by a Handler and those made from it.
type counts struct {
	seed maphash.Seed

	mu     sync.Mutex
	kinds  map[uint64]*kind
	serial int // of the latest message
}

type kind struct {
	timer  *time.Timer // ends the interval
	held   int         // messages since the last one that was passed on
	serial int
	latest slog.Record
	next   slog.Handler
}

// New returns a Handler that writes to next.
func New(next slog.Handler) *Handler {
	return &Handler{next: next, counts: &counts{seed: maphash.MakeSeed(), kinds: map[uint64]*kind{}}}
}

// Enabled implements [slog.Handler].
func (h *Handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

// WithAttrs implements [slog.Handler].
func (h *Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &Handler{h.next.WithAttrs(attrs), h.context + slog.GroupValue(attrs...).String(), h.counts}
}

// WithGroup implements [slog.Handler].
func (h *Handler) WithGroup(name string) slog.Handler {
	return &Handler{h.next.WithGroup(name), h.context + name + ".", h.counts}
}

// Handle implements [slog.Handler].
func (h *Handler) Handle(ctx context.Context, record slog.Record) error {
	text := record.Level.String() + " " + h.context + " " + record.Message
	record.Attrs(func(attr slog.Attr) bool {
		text += " " + attr.String()
		return true
	})
	key := maphash.String(h.seed, varying.ReplaceAllString(text, "$1"))

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.kinds[key] == nil && len(h.kinds) >= maxKinds {
		key = uint64(record.Level)
	}
	if k := h.kinds[key]; k != nil {
		h.serial++
		k.held, k.serial, k.latest, k.next = k.held+1, h.serial, record.Clone(), h.next
		return nil
	}
	h.kinds[key] = &kind{timer: time.AfterFunc(interval, func() { h.endInterval(key) })}
	return h.next.Handle(ctx, record)
}

func (c *counts) endInterval(key uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := c.kinds[key]; k != nil && k.held > 0 {
		k.report()
		k.timer.Reset(interval)
	} else {
		delete(c.kinds, key)
	}
}

func (k *kind) report() {
	k.latest.AddAttrs(slog.Int("repeats", k.held))
	_ = k.next.Handle(context.Background(), k.latest) // a log has nowhere to report its own failure
	k.held, k.latest = 0, slog.Record{}
}

// Flush passes on what has been held back, in its order. Call it before exiting.
func (h *Handler) Flush() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, k := range slices.SortedFunc(maps.Values(h.kinds), func(a, b *kind) int { return a.serial - b.serial }) {
		k.timer.Stop()
		if k.held > 0 {
			k.report()
		}
	}
	clear(h.kinds)
}
