package parquetfile

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/bitutil"

	"github.com/weir/weir/internal/columnar/layout"
)

// A branch takes the values of one field apart, into the entries of its leaves.
// Dictionaries and runs have no level of their own: they pass values to their child.
type branch struct {
	field    arrow.Field
	kind     layout.Kind
	width    int
	mask     int  // of a dictionary's indices
	rep      byte // the lists above it
	children []*branch
	chunk    *chunk // of a leaf
	sawNull  bool

	// The array being written.
	data            arrow.ArrayData
	offset          int
	validity, first []byte
}

func (b *branch) bind(d arrow.ArrayData) {
	b.data, b.offset, b.first = d, d.Offset(), layout.Bytes(d, 1)
	if b.kind.HasValidity() {
		b.validity = layout.Validity(d)
	}
	switch b.kind {
	case layout.Dictionary:
		values := b.children[0]
		if d := layout.Values(d); d != nil {
			values.bind(d)
			if layout.Storage(b.field.Type).(*arrow.DictionaryType).Ordered && (values.kind == layout.Binary || values.kind == layout.View) {
				values.chunk.coming = values.strings()
			}
		}
	case layout.RunEnd:
		b.children[0].bind(d.Children()[1])
	default:
		for i, child := range b.children {
			child.bind(d.Children()[i])
		}
	}
}

func (b *branch) unbind() {
	b.data, b.validity, b.first = nil, nil, nil
	for _, child := range b.children {
		child.unbind()
	}
}

// strings copies the values of a leaf that are not null.
func (b *branch) strings() (all []string) {
	for pos := b.offset; pos < b.offset+b.data.Len(); pos++ {
		if !layout.IsNull(b.validity, pos) {
			all = append(all, string(layout.Value(b.data, b.kind, b.width, pos)))
		}
	}
	return all
}

// shredRows writes at most writeStep rows of a column. Where its values are as Parquet has
// them, those between two nulls are copied together.
func (b *branch) shredRows(from, to int) {
	verbatim := b.chunk != nil && b.chunk.encode == nil && (b.kind == layout.Binary || b.kind == layout.Fixed && b.width > 0)
	for from < to {
		end := to
		if !verbatim || b.validity != nil {
			for end = from; verbatim && end < to && !layout.IsNull(b.validity, b.offset+end); {
				end++
			}
		}
		if end == from {
			b.shred(from, 0, 0)
			end++
		} else {
			b.copyRun(b.offset+from, b.offset+end)
		}
		from = end
	}
}

func (b *branch) copyRun(from, to int) {
	switch {
	case b.kind == layout.Fixed:
		b.chunk.addRun(to-from, b.first[from*b.width:to*b.width])
	case b.width == 4:
		copyBytes(b.chunk, layout.Cast[int32](b.first)[from:to+1], layout.Bytes(b.data, 2))
	default:
		copyBytes(b.chunk, layout.Cast[int64](b.first)[from:to+1], layout.Bytes(b.data, 2))
	}
}

func copyBytes[Offset int32 | int64](c *chunk, offsets []Offset, content []byte) {
	shift := len(c.values.data) - int(offsets[0])
	for _, end := range offsets[1:] {
		c.values.offsets = append(c.values.offsets, offsetOf(int(end)+shift))
	}
	c.addRun(len(offsets)-1, content[offsets[0]:offsets[len(offsets)-1]])
}

// shred writes element i, whose parent is present at def. Its first entry takes rep.
func (b *branch) shred(i int, def, rep byte) {
	pos := b.offset + i
	switch {
	case b.kind == layout.Null || layout.IsNull(b.validity, pos):
		if !b.field.Nullable {
			fail(cannotHold("a null in a field that is declared never null"))
		}
		b.absent(def, rep, true)
		return
	case b.kind == layout.Dictionary:
		b.children[0].shred(layout.Int(b.first, b.width, pos)&b.mask, def, rep)
		return
	case b.kind == layout.RunEnd:
		b.children[0].shred(layout.Run(b.data, b.width, pos), def, rep)
		return
	case b.field.Nullable:
		def++
	}

	switch b.kind {
	case layout.Struct:
		for _, child := range b.children {
			child.shred(pos, def, rep)
		}
	case layout.List:
		b.shredItems(layout.Int(b.first, b.width, pos), layout.Int(b.first, b.width, pos+1), def, rep)
	case layout.ListView:
		from := layout.Int(b.first, b.width, pos)
		b.shredItems(from, from+layout.Int(layout.Bytes(b.data, 2), b.width, pos), def, rep)
	case layout.FixedList:
		b.shredItems(pos*b.width, (pos+1)*b.width, def, rep)
	case layout.Bool:
		b.chunk.add(def, rep, truth(bitutil.BitIsSet(b.first, pos)))
	case layout.Fixed:
		b.chunk.add(def, rep, b.first[pos*b.width:][:b.width])
	default:
		b.chunk.add(def, rep, layout.Value(b.data, b.kind, b.width, pos))
	}
}

func (b *branch) shredItems(from, to int, def, rep byte) {
	if from == to {
		b.children[0].absent(def, rep, false)
	}
	for i := from; i < to; i++ {
		b.children[0].shred(i, def+1, rep)
		rep = b.rep + 1
	}
}

// absent gives each leaf an entry with no value. A reader makes that a null here,
// or else no element at all, as below an empty list.
func (b *branch) absent(def, rep byte, null bool) {
	if b.sawNull = b.sawNull || null; b.chunk != nil {
		b.chunk.addLevels(def, rep)
	}
	for _, child := range b.children {
		child.absent(def, rep, null && b.kind != layout.List && b.kind != layout.ListView)
	}
}
