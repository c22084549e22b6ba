package guard

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/weir/weir/plugins"
)

// spoilt fills memory that a driver had only on loan.
const spoilt = 0xDB

// IsSpoilt reports whether a frame was read from memory that its caller had taken back.
func IsSpoilt(f plugins.Frame) bool {
	return len(f.Payload) >= 8 && bytes.Count(f.Payload, []byte{spoilt}) == len(f.Payload)
}

// lend gives a call a copy of frames, which must come back unchanged. It then spoils that, as the core reuses its buffers.
func (g *Guard) lend(method string, frames []plugins.Frame, call func([]plugins.Frame) error) error {
	lent := slices.Clone(frames)
	for i, f := range lent {
		lent[i].Headers, lent[i].Payload = slices.Clone(f.Headers), bytes.Clone(f.Payload)
	}
	payloads := slices.Clone(lent)
	err := call(lent)
	if !slices.EqualFunc(lent, frames, func(a, b plugins.Frame) bool {
		return a.Control == b.Control && a.Channel == b.Channel && slices.Equal(a.Headers, b.Headers) && bytes.Equal(a.Payload, b.Payload)
	}) {
		return g.breach("called "+method, "that it leaves the frames as they are", "the frames that it was given have been changed")
	}
	for _, f := range payloads {
		for i := range f.Payload {
			f.Payload[i] = spoilt
		}
	}
	return err
}

// A gift is memory that a driver has handed over, and so may not change.
type gift struct {
	method   string
	content  []byte
	sum      uint64
	recycled bool
}

// maxGifts bounds what a Guard keeps alive.
const maxGifts = 256

var seed = maphash.MakeSeed()

// keep notes what a method has handed over.
func (g *Guard) keep(method string, content []byte) *gift {
	kept := &gift{method: method, content: content, sum: maphash.Bytes(seed, content)}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.given) < maxGifts && len(content) > 0 {
		g.given = append(g.given, kept)
	}
	return kept
}

// keepFrame is keep for a frame, whose memory is the driver's again once it has been recycled.
func (g *Guard) keepFrame(method string, f plugins.Frame) plugins.Frame {
	if kept, recycle := g.keep(method, f.Payload), f.Recycle; recycle != nil {
		f.Recycle = func() {
			g.mu.Lock() // so that it is not being checked
			kept.recycled = true
			g.mu.Unlock()
			recycle()
		}
	}
	return f
}

func (g *Guard) checkGifts() {
	g.mu.Lock()
	i := slices.IndexFunc(g.given, func(kept *gift) bool { return !kept.recycled && maphash.Bytes(seed, kept.content) != kept.sum })
	given := g.given
	g.mu.Unlock()
	if i >= 0 {
		_ = g.breach("kept what "+given[i].method+" had handed over", "that it stays as it was", "it has changed: "+given[i].method+" reuses memory that its caller keeps")
	}
}
