package plugins

import (
	"encoding/binary"
	"errors"
	"slices"
)

// A Frame is one message between nodes. A transport delivers it with the same
// fields, though the headers may come in another order.
//
// A transport with no use for the fields can move a Frame as opaque bytes, with
// [Frame.AppendBinary] and [ParseFrame].
type Frame struct {
	// Control is set on the small frames that steer channels, and clear on those
	// that carry their rows.
	Control bool
	// Channel names a data frame's channel, as query.exchange.producer.partition.
	// Each of the four parts is made like a node name. A control frame has none.
	Channel string
	Headers []Header
	// Payload, in a data frame, is an Arrow IPC stream or a fragment of one.
	Payload []byte
	// Recycle is for a transport that pools its buffers, and may be nil. The core calls it, at
	// most once and from any goroutine, if it finds that a delivered frame's memory is free again.
	// It may never do so.
	Recycle func()
}

// A Header is a name, of ASCII letters and '-', with a value in printable ASCII. Weir sends no
// value that is empty or has a space at either end, so a back end may trim them as HTTP does.
type Header struct{ Name, Value string }

// Size returns the length of the Frame's binary form.
func (f Frame) Size() int { return f.headSize() + len(f.Payload) }

func (f Frame) headSize() int {
	n := 6 + len(f.Channel)
	for _, h := range f.Headers {
		n += 4 + len(h.Name) + len(h.Value)
	}
	return aligned(n)
}

func aligned(n int) int { return (n + 7) &^ 7 }

// AppendBinary appends the Frame's binary form to b. It fails only if what comes
// before the payload would take 64 KiB or more.
//
// The form is the same in every release. Its numbers have 16 bits, little-endian,
// and a text is its length followed by its bytes:
//
//	number   1 for a control frame, 0 for a data frame
//	number   how many headers there are
//	text     the channel
//	texts    the name and the value of each header
//	zeros    up to a multiple of eight bytes, so that Arrow can use the payload where it lies
//	payload  all the rest
func (f Frame) AppendBinary(b []byte) ([]byte, error) {
	size := f.headSize()
	if size >= 1<<16 {
		return nil, errors.New("a frame's headers are over 64 KiB")
	}
	end, flag := len(b)+size, 0
	if f.Control {
		flag = 1
	}
	number := func(n int) { b = binary.LittleEndian.AppendUint16(b, uint16(n)) }
	text := func(s string) {
		number(len(s))
		b = append(b, s...)
	}
	number(flag)
	number(len(f.Headers))
	text(f.Channel)
	for _, h := range f.Headers {
		text(h.Name)
		text(h.Value)
	}
	b = append(b, make([]byte, end-len(b))...)
	return append(b, f.Payload...), nil
}

// ParseFrame is the reverse of [Frame.AppendBinary]. It does not copy: the payload
// points into b, which must not change while the Frame is in use.
func ParseFrame(b []byte) (Frame, error) {
	at := 0 // passes len(b) if b is too short
	number := func() int {
		if at += 2; at > len(b) {
			return 0
		}
		return int(binary.LittleEndian.Uint16(b[at-2:]))
	}
	f := Frame{Control: number() == 1}
	headers := number()
	// The texts are measured first, so that they can share one string.
	for range 1 + 2*headers {
		size := number()
		at += size
	}
	if aligned(at) > len(b) {
		return Frame{}, errors.New("a frame is cut off")
	}
	head := string(b[:at])
	text := func() string {
		size := number()
		at += size
		return head[at-size : at]
	}
	at = 4
	f.Channel, f.Headers = text(), slices.Grow(f.Headers, headers)
	for range headers {
		f.Headers = append(f.Headers, Header{text(), text()})
	}
	f.Payload = b[aligned(at):]
	return f, nil
}
