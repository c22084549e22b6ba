// Package remote runs the protocol over a transport. It is the thin shell that
// gives the state machine its goroutines and its clock.
package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/internal/channel/protocol"
	"github.com/weir/weir/internal/support/streak"
	"github.com/weir/weir/plugins"
)

const (
	// linger is how long Close waits for peers to confirm how their channels ended.
	linger = 2 * time.Second
	// idleTimeout is how long the goroutine of an idle lane stays. A new one would have to grow its stack again.
	idleTimeout = 100 * time.Millisecond
)

// A Port joins a node's Endpoint to its transport.
type Port struct {
	*protocol.Endpoint
	transport plugins.Transport
	logger    *slog.Logger
	ctx       context.Context // ends at Close, and with it every goroutine
	cancel    context.CancelFunc
	failures  streak.Streak[protocol.Lane]
	running   sync.WaitGroup // the goroutines that receive, tick and send

	mu sync.Mutex // taken after the Endpoint's, under which wake is called
	// lanes has those in use. Each has a goroutine of its own, so that neither a slow node
	// nor data holds up the rest.
	lanes  map[protocol.Lane]*worker
	closed bool // no more goroutines may start
}

// A worker is the state of the goroutine that sends the frames of one lane.
type worker struct {
	woken chan struct{} // holds a signal if it should poll again; filled only under the Port's lock
	busy  bool          // from a wake until all has been sent; guarded by the Port's lock
}

// Start takes over a transport. It fills in config's MaxFrame, Wake and Direct.
func Start(transport plugins.Transport, config protocol.Config, logger *slog.Logger) (*Port, error) {
	config.MaxFrame = transport.MaxFrame()
	if config.MaxFrame < plugins.MinFrame {
		err := fmt.Errorf("the channel type takes frames of %d bytes, and Weir needs %d", config.MaxFrame, plugins.MinFrame)
		return nil, errors.Join(err, transport.Close())
	}
	p := &Port{transport: transport, logger: logger, lanes: map[protocol.Lane]*worker{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	config.Wake = p.wake
	if transport, ok := transport.(plugins.DirectTransport); ok {
		config.Direct = transport.Direct
	}
	p.Endpoint = protocol.New(config)
	p.running.Go(p.receive)
	p.running.Go(func() { Every(p.ctx, config.Tick(), p.Tick) })
	return p, nil
}

// Every calls tick once a period, with the time that has passed, until ctx ends.
// A long pause of this process counts as a short one: its peers were not silent,
// it just was not listening.
func Every(ctx context.Context, period time.Duration, tick func(elapsed time.Duration)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			elapsed := time.Since(last)
			last = last.Add(elapsed)
			tick(min(elapsed, 4*period))
		}
	}
}

// wake has a lane polled, and starts its worker if there is none. It never blocks.
func (p *Port) wake(lane protocol.Lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	w := p.lanes[lane]
	if w == nil {
		w = &worker{woken: make(chan struct{}, 1)}
		p.lanes[lane] = w
		p.running.Go(func() { p.serve(lane, w) })
	}
	w.busy = true
	if len(w.woken) == 0 {
		w.woken <- struct{}{}
	}
}

// serve is a worker's goroutine. It exits once the lane has been idle for idleTimeout, and decides
// that under the lock, so that no wake is lost.
func (p *Port) serve(lane protocol.Lane, w *worker) {
	idle := time.NewTimer(idleTimeout)
	defer idle.Stop()
	for retired := false; !retired; idle.Reset(idleTimeout) {
		select {
		case <-p.ctx.Done():
			return
		case <-idle.C:
			retired = true
		case <-w.woken:
			p.drain(lane)
		}
		p.mu.Lock()
		w.busy = len(w.woken) > 0
		retired = retired && !w.busy
		if retired {
			delete(p.lanes, lane)
		}
		p.mu.Unlock()
	}
}

// drain sends a lane's frames until it has none.
func (p *Port) drain(lane protocol.Lane) {
	for p.ctx.Err() == nil {
		batch := p.Poll(lane)
		if len(batch.Frames) == 0 {
			return
		}
		err := p.transport.Send(p.ctx, lane.Node, batch.Frames)
		batch.Release()
		if p.ctx.Err() == nil {
			p.failures.Note(p.logger, "sending", lane, err)
		}
		if errors.Is(err, plugins.ErrPermanent) {
			p.FailLink(lane.Node, err)
		} else if err != nil {
			p.logger.Debug("frames were not sent", "to", lane.Node, "error", err)
			p.Trouble(lane.Node, err)
		}
	}
}

// receive feeds the Endpoint until the Port closes or the transport fails for good.
func (p *Port) receive() {
	var failures streak.Streak[struct{}]
	for {
		err := p.transport.Receive(p.ctx, p.Receive)
		if p.ctx.Err() != nil {
			return
		}
		if errors.Is(err, plugins.ErrPermanent) {
			p.Fail(err)
			return
		}
		p.logger.Warn("receiving stopped; trying again", "error", err)
		failures.Note(p.logger, "receiving", struct{}{}, err)
		select {
		case <-p.ctx.Done():
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Close aborts the channels that are left, waits up to linger for peers to confirm that, and closes
// the transport.
func (p *Port) Close(cause error) error {
	p.AbortAll(cause)
	for start := time.Now(); !p.controlFlushed() && time.Since(start) < linger; {
		time.Sleep(time.Millisecond)
	}
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.cancel()
	p.running.Wait()
	p.Fail(cause)
	return p.transport.Close()
}

// controlFlushed reports whether peers have confirmed every ending, and all control frames have been
// handed to the transport.
func (p *Port) controlFlushed() bool {
	if !p.Quiet() {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for lane, w := range p.lanes {
		if lane.Control && w.busy {
			return false
		}
	}
	return true
}
