package mesh

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"github.com/weir/weir/internal/memory/recycle"
	"github.com/weir/weir/plugins"
)

// After the handshake, each side sends frames in their binary form, each after
// its length in 32 bits. A length of zero is a ping.

const (
	lengthSize = 4
	// maxFrame leaves room above the 512 KiB that the core aims at. It is also the
	// most that a peer can have allocated without sending it.
	maxFrame = 1 << 20
)

var ping [lengthSize]byte

// An encoder lays frames out for one vectored write, without copying payloads.
type encoder struct {
	heads []byte
	parts net.Buffers
}

// encode takes frames until they pass room bytes, and says how many it took. The
// parts are valid until reset.
func (e *encoder) encode(frames []plugins.Frame, room int) (parts net.Buffers, taken int, err error) {
	for ; taken < len(frames) && room >= 0; taken++ {
		f, start := frames[taken], len(e.heads)
		size, payload := f.Size(), f.Payload
		if size > maxFrame {
			return nil, 0, plugins.Permanent(fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxFrame))
		}
		f.Payload = nil
		if e.heads, err = f.AppendBinary(binary.LittleEndian.AppendUint32(e.heads, uint32(size))); err != nil {
			return nil, 0, plugins.Permanent(err)
		}
		e.parts = append(e.parts, e.heads[start:], payload)
		room -= lengthSize + size
	}
	return e.parts, taken, nil
}

// reset lets go of the payloads.
func (e *encoder) reset() {
	clear(e.parts)
	e.heads, e.parts = e.heads[:0], e.parts[:0]
}

// readFrame returns the next frame, in memory of its own. It returns io.EOF only
// between frames, or within the length of the next.
func readFrame(r *bufio.Reader) (f plugins.Frame, err error) {
	var size uint32
	for size == 0 {
		length, err := r.Peek(lengthSize)
		if err != nil {
			return f, err
		}
		size = binary.LittleEndian.Uint32(length)
		_, _ = r.Discard(lengthSize) // they are buffered
	}
	if size > maxFrame {
		return f, fmt.Errorf("it announced a frame of %d bytes, over the limit of %d", size, maxFrame)
	}
	b := recycle.Allocator{}.Allocate(int(size))
	if _, err := io.ReadFull(r, b); err != nil {
		return f, fmt.Errorf("a frame is cut off: %s", err.Error()) // wrapped, io.EOF would pass for a clean end
	}
	f, err = plugins.ParseFrame(b)
	if !f.Control {
		f.Recycle = recycle.Once(b)
	}
	return f, err
}
