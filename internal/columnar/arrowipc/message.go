package arrowipc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"unsafe"

	flatbuffers "github.com/google/flatbuffers/go"
)

// maxBody is the limit on one batch's bytes, after decompression.
const maxBody = 1<<31 - 1

// Every message begins with the marker. The marker and four zeros end a stream.
var (
	marker      = []byte{0xFF, 0xFF, 0xFF, 0xFF}
	endOfStream = []byte{0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0}
)

// prefixSize is that of the marker and the length, which frame a message's metadata.
const prefixSize = 8

// A message is a schema, a dictionary or a batch of rows.
type message struct {
	kind    byte
	version int16
	meta    []byte
	header  table
	body    []byte
}

// A supply yields the next n bytes of input, or errCutOff.
type supply func(n int) ([]byte, error)

// fromBytes supplies slices of b itself.
func fromBytes(b *[]byte) supply {
	return func(n int) ([]byte, error) {
		if n > len(*b) {
			return nil, errCutOff
		}
		next := (*b)[:n:n]
		*b = (*b)[n:]
		return next, nil
	}
}

// fromReader allocates as bytes arrive, so that a false length costs little.
func fromReader(r io.Reader) supply {
	return func(n int) ([]byte, error) {
		var b []byte
		for len(b) < n {
			have, more := len(b), min(n-len(b), max(3*len(b), 4<<20))
			b = slices.Grow(b, more)[:have+more]
			if _, err := io.ReadFull(r, b[have:]); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return nil, errCutOff
			} else if err != nil {
				return nil, err
			}
		}
		return b, nil
	}
}

// readMessage returns the next message, or io.EOF at the end-of-stream mark.
func readMessage(next supply) (m message, err error) {
	prefix, err := next(prefixSize)
	if err != nil {
		return m, err
	}
	if !bytes.HasPrefix(prefix, marker) {
		return m, corrupt("a message does not begin with the marker, so it is damaged or from before Arrow 0.15")
	}
	size := int32(binary.LittleEndian.Uint32(prefix[4:]))
	if size == 0 {
		return m, io.EOF
	} else if size < 0 {
		return m, corrupt("a message has a negative length")
	}
	meta, err := next(int(size))
	if err != nil {
		return m, err
	}
	return parseMessage(meta, next)
}

// parseMessage takes a message's body from next.
func parseMessage(meta []byte, next supply) (m message, err error) {
	defer guard(&err)
	m.meta = meta
	t := root(meta)
	m.kind, m.version = t.byte(messageKind), t.int16(messageVersion)
	m.header, _ = t.child(messageHeader)
	length := t.int64(messageBodyLength)
	switch {
	case m.version != versionV4 && m.version != versionV5:
		return m, unsupported("Arrow metadata version %d", m.version+1)
	case length < 0:
		return m, corrupt("a body has a negative length")
	case length > maxBody:
		return m, errBodyTooLarge
	}
	m.body, err = next(int(length))
	m.body = aligned(m.body)
	return m, err
}

// IsAligned reports whether b starts where Arrow needs buffers to.
func IsAligned(b []byte) bool { return len(b) == 0 || uintptr(unsafe.Pointer(&b[0]))%8 == 0 }

// aligned returns b, or a copy that is aligned.
func aligned(b []byte) []byte {
	if IsAligned(b) {
		return b
	}
	return append(make([]byte, 0, padded(len(b))), b...)
}

func padded(n int) int { return (n + 7) &^ 7 }

// finishMessage wraps a header in a message, and returns its framed metadata.
func finishMessage(b *flatbuffers.Builder, kind byte, header flatbuffers.UOffsetT, bodyLength int) []byte {
	b.StartObject(4)
	b.PrependInt64Slot(messageBodyLength, int64(bodyLength), 0)
	b.PrependUOffsetTSlot(messageHeader, header, 0)
	b.PrependInt16Slot(messageVersion, versionV5, 0)
	b.PrependByteSlot(messageKind, kind, 0)
	b.Finish(b.EndObject())

	meta := b.FinishedBytes()
	framed := make([]byte, prefixSize+padded(len(meta)))
	copy(framed, marker)
	binary.LittleEndian.PutUint32(framed[4:], uint32(len(framed)-prefixSize))
	copy(framed[prefixSize:], meta)
	return framed
}
