package stored

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/plugins"
)

// A watch has the heads of a continuous exchange, as the store reports them. All readers of
// the exchange on a node share one.
type watch struct {
	client  *Client
	x       Exchange
	users   int // guarded by the lock of the watches
	cancel  context.CancelFunc
	stopped chan struct{}

	mu    sync.Mutex
	heads []*head // by producer, and nil until known; it is replaced, never changed
	err   error
	news  chan struct{} // closed and replaced when either of those changes
}

type watches struct {
	mu  sync.Mutex
	all []*watch
}

// enter returns the watch of an exchange. The caller leaves it before the client closes.
func (ws *watches) enter(c *Client, x Exchange) *watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.all {
		if _, _, err := w.state(); err == nil && w.x.Volume.Name == x.Volume.Name && w.x.Volume.Generation == x.Volume.Generation {
			w.users++
			return w
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	w := &watch{client: c, x: x, users: 1, cancel: cancel, stopped: make(chan struct{}), heads: make([]*head, x.Producers), news: make(chan struct{})}
	ws.all = append(ws.all, w)
	go func() {
		defer close(w.stopped)
		err := w.run(ctx)
		w.change(func() { w.err = err })
	}()
	return w
}

// leave stops the watch if nobody else uses it. w may be nil.
func (ws *watches) leave(w *watch) {
	if w == nil {
		return
	}
	ws.mu.Lock()
	w.users--
	isLast := w.users == 0
	if isLast {
		ws.all = slices.DeleteFunc(ws.all, func(other *watch) bool { return other == w })
	}
	ws.mu.Unlock()
	if isLast {
		w.cancel()
		<-w.stopped
	}
}

// state returns the heads, what is closed when they next change, and why the watch has failed.
func (w *watch) state() ([]*head, <-chan struct{}, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.heads, w.news, w.err
}

func (w *watch) change(apply func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	apply()
	close(w.news)
	w.news = make(chan struct{})
}

// run returns why the exchange can no longer be followed.
func (w *watch) run(ctx context.Context) error {
	for wait := longer(0); ; wait = longer(wait) {
		err := w.listen(ctx)
		if errors.Is(err, plugins.ErrPermanent) {
			return channel.Cause(err)
		}
		w.client.logger.Debug("a watch has ended; beginning it again", "error", err)
		// These calls fail at the delivery timeout. And while only watching fails, they keep the readers going.
		if err := w.client.stillThere(ctx, w.x); err != nil {
			return err
		}
		err = sideBySide(ctx, w.x.Producers, func(ctx context.Context, producer int) error {
			cell, err := w.client.load(ctx, w.x, headKey(producer))
			if err == nil {
				w.enter(cell)
			}
			return err
		})
		if err := errors.Join(err, sleep(ctx, wait)); err != nil {
			return err
		}
	}
}

func (w *watch) listen(ctx context.Context) error {
	if !w.x.Expires.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, w.x.Expires)
		defer cancel()
	}
	return w.client.cells.Watch(ctx, w.x.Volume, headCells, w.enter)
}

func (w *watch) enter(cell plugins.Cell) {
	producer, err := strconv.Atoi(strings.TrimPrefix(cell.Key, headCells+"."))
	if err != nil || producer < 0 || producer >= w.x.Producers || cell.Key != headKey(producer) {
		return
	}
	h, err := parseHead(cell, w.x.Partitions)
	w.change(func() {
		if err != nil {
			w.err = err
			return
		}
		w.heads = slices.Clone(w.heads)
		w.heads[producer] = &h
	})
}
