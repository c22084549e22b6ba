package tsblock

import (
	"encoding/binary"
	"iter"
)

// entries is a body in a plain encoding, which a parser has checked.
type entries struct {
	encoding encoding
	count    int
	present  int    // how many are not null
	nulls    []byte // nil if the body has no bitmap
	values   []byte // of those present, but for booleans of all
}

var falseAndTrue = []byte{0, 1}

// all yields each entry that is not null, with its bytes. A boolean is one byte, 0 or 1.
func (e entries) all() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		rest, width := e.values, e.encoding.width()
		for i := range e.count {
			var value []byte
			switch {
			case e.nulls != nil && bit(e.nulls, i):
				continue
			case e.encoding == encodingBits && bit(e.values, i):
				value = falseAndTrue[1:]
			case e.encoding == encodingBits:
				value = falseAndTrue[:1]
			case e.encoding == encodingBytes:
				end := 4 + int(binary.BigEndian.Uint32(rest))
				value, rest = rest[4:end], rest[end:]
			default:
				value, rest = rest[:width], rest[width:]
			}
			if !yield(i, value) {
				return
			}
		}
	}
}

// A column is a body in any encoding: entries, and which of them each row is.
type column struct {
	rows     int
	entries  entries
	repeated bool   // every row is like the first
	indices  []byte // a dictionary's: an int32 for each row, or only for the first if repeated
}

// isPlain reports whether row i is simply entry i.
func (c column) isPlain() bool { return !c.repeated && c.indices == nil }

// all yields each row that is not null, with its bytes.
func (c column) all() iter.Seq2[int, []byte] {
	if c.isPlain() {
		return c.entries.all()
	}
	return func(yield func(int, []byte) bool) {
		table := make([][]byte, c.entries.count) // nil for a null
		for i, value := range c.entries.all() {
			table[i] = value
		}
		for row := range c.rows {
			value := table[c.entryOf(row)]
			if value != nil && !yield(row, value) {
				return
			}
		}
	}
}

func (c column) entryOf(row int) int {
	if c.repeated {
		row = 0
	}
	if c.indices == nil {
		return row
	}
	return int(binary.BigEndian.Uint32(c.indices[4*row:]))
}

// fixedSize returns the memory that decoding takes, apart from the bytes of text and blobs.
func (c column) fixedSize() int64 {
	size := int64(bitmapBytes(c.rows))
	switch c.entries.encoding {
	case encodingBits:
		size *= 2
	case encodingBytes:
		size += 4 * (int64(c.rows) + 1)
	default:
		size += int64(c.rows) * int64(c.entries.encoding.width())
	}
	if !c.isPlain() {
		// The table of all has a slice for each entry, and is made to measure and to copy.
		size += 2 * 24 * int64(c.entries.count)
	}
	return size
}

// textSize returns the bytes of text or blobs in all rows. It takes time and memory
// in proportion to fixedSize, so check that first.
func (c column) textSize() (size int64) {
	switch {
	case c.entries.encoding != encodingBytes:
	case c.isPlain():
		size = int64(len(c.entries.values) - 4*c.entries.present)
	default:
		for _, value := range c.all() {
			size += int64(len(value))
		}
	}
	return size
}
