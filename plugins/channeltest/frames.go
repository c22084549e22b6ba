package channeltest

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/guard"
)

// newFrame returns a frame for a node or a log, with its own ID and payload.
func newFrame(to string, control bool, payload int) plugins.Frame {
	f := plugins.Frame{Control: control, Payload: make([]byte, payload)}
	if !control {
		f.Channel = "query.exchange.0.1"
	}
	wire.Add(&f, "To", to)
	wire.Add(&f, "Id", rand.Text())
	_, _ = rand.Read(f.Payload) // which never fails
	return f
}

func newFrames(to string, control bool, n, payload int) (frames []plugins.Frame) {
	for range n {
		frames = append(frames, newFrame(to, control, payload))
	}
	return frames
}

// filled returns a frame with so much payload that it has exactly a size.
func filled(f plugins.Frame, size int) plugins.Frame {
	f.Payload = nil
	f.Payload = newFrame("", false, size-f.Size()).Payload
	return f
}

// wordy returns a frame with more headers than the core uses, and every printable character in one.
func wordy(f plugins.Frame) plugins.Frame {
	for _, name := range []string{"From-Run", "Seq", "Kind", "Checksum", "Want", "Need"} {
		wire.Add(&f, name, "18446744073709551615 0")
	}
	var all strings.Builder
	for c := '!'; c <= '~'; c++ {
		all.WriteRune(c)
	}
	wire.Add(&f, "Cause", all.String())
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

// howChanged says what became of a frame that is not among those that came out of a method's other end. It
// returns "" if there is no trace of it.
func howChanged(want plugins.Frame, among []plugins.Frame, method string) string {
	for _, got := range among {
		switch {
		case same(got, want):
		case wire.Get(got, "Id") != wire.Get(want, "Id") && (len(want.Payload) < 16 || !bytes.Equal(got.Payload, want.Payload)):
		case guard.IsSpoilt(got):
			return fmt.Sprintf("it came overwritten: %s keeps the frames' memory after it returns", method)
		case !bytes.Equal(got.Payload, want.Payload):
			return fmt.Sprintf("it came with another payload: %d bytes in the place of %d", len(got.Payload), len(want.Payload))
		default:
			return fmt.Sprintf("it came with Control %t, Channel %q and Headers %v, not %t, %q and %v", got.Control, got.Channel, got.Headers, want.Control, want.Channel, want.Headers)
		}
	}
	return ""
}
