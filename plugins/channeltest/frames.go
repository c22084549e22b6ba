package channeltest

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// newFrame returns a frame for a node, with its own ID and payload.
func newFrame(to string, control bool, payload int) plugins.Frame {
	f, seed := plugins.Frame{Control: control, Payload: make([]byte, payload)}, rand.Uint64()
	if !control {
		f.Channel = "query.exchange.0.1"
	}
	wire.Add(&f, "To", to)
	wire.Add(&f, "Id", strconv.FormatUint(seed, 10))
	for i, rng := 0, rand.New(rand.NewPCG(seed, 0)); i < payload; i++ {
		f.Payload[i] = byte(rng.Uint32()) & 0x7F // never spoilt
	}
	return f
}

func newFrames(to string, control bool, n, payload int) (frames []plugins.Frame) {
	for range n {
		frames = append(frames, newFrame(to, control, payload))
	}
	return frames
}

// fullFrame returns a data frame of exactly the largest size.
func fullFrame(to string, maxFrame int) plugins.Frame {
	f := newFrame(to, false, maxFrame)
	f.Payload = f.Payload[f.Size()-maxFrame:]
	return f
}

func clone(f plugins.Frame) plugins.Frame {
	f.Channel, f.Headers, f.Payload = strings.Clone(f.Channel), slices.Clone(f.Headers), bytes.Clone(f.Payload)
	return f
}

func same(a, b plugins.Frame) bool {
	sorted := func(f plugins.Frame) []plugins.Header {
		return slices.SortedFunc(slices.Values(f.Headers), func(a, b plugins.Header) int { return cmp.Compare(a.Name, b.Name) })
	}
	return a.Control == b.Control && a.Channel == b.Channel && bytes.Equal(a.Payload, b.Payload) && slices.Equal(sorted(a), sorted(b))
}
