package channeltest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/pause"
)

// transportChecks has the clauses of [plugins.Driver] and [plugins.Transport].
var transportChecks = []check{
	{"frames arrive, and Close frees everything", "Driver.Open: once it returns, frames can reach the node, and ctx bounds only the call. Transport.Close frees everything.", checkLife},
	{"frames reach only their node", "Options.Node: names have up to 64 characters, and those that differ in any, or in case, are different.", checkRouting},
	{"frames of every shape arrive whole", "Frame: a transport delivers it with the same fields. MaxFrame returns the largest Size that Send takes.", checkShapes},
	{"sent memory is left alone", "Transport.Send neither changes the frames nor keeps their memory after it returns.", checkOwnership},
	{"delivered memory is left alone", "Transport.Receive: deliver keeps the frame's memory, which must not be reused unless Recycle is called.", checkDelivered},
	{"a node can send to itself", "Transport.Send: the node may be this one.", checkSelf},
	{"Receive ends with its context, and starts again", "Transport.Receive runs until ctx ends, does not call deliver after it returns, and is then called again.", checkReceiveEnds},
	{"Send ends with its context", "Transport.Send: the node may not exist. It may block while the link is congested, and returns soon after ctx ends.", checkSendEnds},
	{"sends overlap", "Transport.Send: calls overlap, at most one of each sort for a node at a time.", checkOverlap},
	{"a congested node holds up no other", "Transport.Send: calls overlap, and control frames should not wait behind data.", checkCongestion},
	{"Close passes on what was sent", "Transport.Close makes a brief effort to pass on what Send has accepted.", checkLastWords},
	{"a name is free again after Close", "Driver.Open: once a node has closed, its name is free.", checkReopen},
	{"a name in use is refused", "Driver.Open: if it can tell that a live node has the name, its error wraps ErrNameTaken.", checkNameTaken},
}

func checkLife(t *trial) {
	a, b := t.pair()
	a.pass(b, newFrame(b.name, false, 100))
}

func checkRouting(t *trial) {
	var names []string
	for _, name := range alike(t.prefix) {
		names = append(names, strings.TrimPrefix(name, t.prefix))
	}
	from, all := t.listening("m")[0], t.listening(names...)
	for _, to := range all {
		from.greet(to)
		from.pass(to, newFrame(to.name, false, 100))
	}
	for _, e := range all {
		for _, f := range e.received() {
			to := wire.Get(f, "To") // which a transport may have damaged
			isOthers := to != e.name && slices.ContainsFunc(all, func(other *endpoint) bool { return other.name == to })
			t.want(!isOthers, "sent a frame to the node "+to, "that no other gets it", "it was delivered to the node %s", e.name)
		}
	}
}

func checkShapes(t *trial) {
	a, b := t.pair()
	limit := a.maxFrame()
	if !t.want(limit >= plugins.MinFrame, "called MaxFrame", fmt.Sprint("at least ", plugins.MinFrame), "%d", limit) {
		return
	}
	long, part := wordy(newFrame(b.name, false, 1)), strings.Repeat("Aa-_0", 10)[:wire.MaxToken]
	long.Channel = part + "." + part + ".65535.65535"
	a.pass(b, newFrame(b.name, false, 0), long)
	a.pass(b, filled(newFrame(b.name, false, 0), min(limit, 32<<20)))
	a.pass(b, filled(long, min(limit, 32<<20)))
	a.pass(b, newFrames(b.name, true, 50, 3000)...)
	a.pass(b, filled(wordy(newFrame(b.name, true, 0)), plugins.MinFrame))
}

// checkOwnership and checkDelivered only make traffic, for the guard to watch.
func checkOwnership(t *trial) {
	a, b := t.pair()
	a.pass(b, newFrames(b.name, false, 16, 2000)...)
	a.pass(b, newFrames(b.name, true, 16, 200)...)
}

func checkDelivered(t *trial) {
	a, b := t.pair()
	for range 4 {
		a.pass(b, newFrames(b.name, false, 16, 2000)...)
		a.pass(b, newFrames(b.name, true, 16, 200)...)
	}
}

func checkSelf(t *trial) {
	a := t.listening("a")[0]
	a.greet(a)
	a.pass(a, newFrame(a.name, false, 100))
}

func checkReceiveEnds(t *trial) {
	a, b := t.pair()
	a.send(t.ctx, b.name, newFrames(b.name, false, 20, 100)...)
	b.stop()
	t.settle() // by which a plugin's own Receive has returned too
	briefly, cancel := context.WithTimeout(t.ctx, 200*time.Millisecond)
	defer cancel()
	a.send(briefly, b.name, newFrames(b.name, true, 5, 100)...)
	a.send(briefly, b.name, newFrames(b.name, false, 5, 100)...)
	if pause.For(t.ctx, 100*time.Millisecond) == nil {
		b.listen()
	}
	a.greet(b)
	a.pass(b, newFrame(b.name, false, 100))
}

// checkSendEnds floods a node that does not exist, and one that does not receive.
func checkSendEnds(t *trial) {
	a, b := t.pair()
	b.stop()
	for _, to := range []string{t.prefix + "nobody", b.name} {
		ctx, cancel := context.WithTimeout(t.ctx, 300*time.Millisecond)
		a.send(ctx, to, newFrame(to, true, 0))
		a.flood(ctx, to)
		cancel()
		t.settle()
	}
}

func checkOverlap(t *trial) {
	all := t.listening("a", "b", "c")
	for i, e := range all {
		e.greet(all[(i+1)%len(all)])
	}
	together(4*len(all), func(i int) {
		from, to := all[i%3], all[(i%3+1+i/3%2)%3]
		from.pass(to, newFrames(to.name, i < 6, 20, 1000)...)
	})
}

func checkCongestion(t *trial) {
	all := t.listening("a", "stopped", "other")
	a, stopped, other := all[0], all[1], all[2]
	a.greet(stopped)
	a.greet(other)
	stopped.stop()
	ctx, cancel := context.WithCancel(t.ctx)
	var flooding sync.WaitGroup
	flooded := make(chan struct{})
	flooding.Go(func() {
		defer close(flooded)
		a.flood(ctx, stopped.name)
	})
	select {
	case <-flooded: // it never blocks
	case <-time.After(300 * time.Millisecond):
	}
	a.greet(other)
	a.pass(other, newFrame(other.name, false, 100))
	cancel()
	flooding.Wait()
}

func checkLastWords(t *trial) {
	const tries = 5 // as any one frame may be lost
	b := t.listening("b")[0]
	for i := range tries {
		a, last := t.listening(fmt.Sprint("a", i))[0], newFrame(b.name, true, 100)
		a.greet(b)
		a.send(t.ctx, b.name, last)
		t.wantNoError("called Close", a.close())
		for start := time.Now(); time.Since(start) < t.Patience/tries; {
			if b.has(last) || pause.For(t.ctx, 5*time.Millisecond) != nil {
				return
			}
		}
	}
	t.want(false, fmt.Sprintf("sent a frame and closed the transport at once, %d times", tries), "that some arrive", "none did")
}

func checkReopen(t *trial) {
	a, b := t.pair()
	a.pass(b, newFrame(b.name, false, 100))
	t.wantNoError("called Close", b.close())
	a.send(t.ctx, b.name, newFrame(b.name, true, 0)) // which the next may get, or not
	again := t.listening("b")[0]
	a.greet(again)
	a.pass(again, newFrame(b.name, false, 100))
}

func checkNameTaken(t *trial) {
	a, b := t.pair()
	_, err := t.tryOpen(b.name)
	if err == nil {
		t.skip("the driver cannot tell")
	}
	t.want(errors.Is(err, plugins.ErrNameTaken), "opened a second node named "+b.name, "no error, or one that wraps plugins.ErrNameTaken", "%v", err)
	a.greet(b) // the refusal must not have cost the first its inbox
	a.pass(b, newFrame(b.name, false, 100))
}
