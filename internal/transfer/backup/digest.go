package backup

import (
	"encoding/binary"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/columnar/layout"
)

// A digest sums up rows of one schema by their values and order. A file's checksum
// cannot do that: a store cuts the same rows into other blocks, with other dictionaries.
type digest struct {
	hash *xxh3.Hasher
	row  []byte // scratch
}

func newDigest() *digest { return &digest{hash: xxh3.New()} }

func (d *digest) sum() xxh3.Uint128 { return d.hash.Sum128() }

func (d *digest) add(rec arrow.Record) error {
	var columns []speller
	for _, column := range rec.Columns() {
		columns = append(columns, newSpeller(column.Data()))
	}
	for i := range int(rec.NumRows()) {
		d.row = append(d.row[:0], 0) // so that a row of no columns counts
		for _, spell := range columns {
			d.row = spell(d.row, i)
		}
		if _, err := d.hash.Write(d.row); err != nil {
			return err
		}
	}
	return nil
}

// A speller appends bytes that tell element i of an array from every other value of its type.
type speller func(b []byte, i int) []byte

func newSpeller(d arrow.ArrayData) speller {
	kind, width := layout.Of(d.DataType())
	var validity []byte
	if kind.HasValidity() {
		validity = layout.Validity(d)
	}
	spell, offset := valueSpeller(d, kind, width), d.Offset()
	return func(b []byte, i int) []byte {
		if kind == layout.Null || layout.IsNull(validity, offset+i) {
			return append(b, 0)
		}
		return spell(append(b, 1), offset+i)
	}
}

// valueSpeller is for values that are not null, and takes positions that include the array's offset.
func valueSpeller(d arrow.ArrayData, kind layout.Kind, width int) speller {
	first, second := layout.Bytes(d, 1), layout.Bytes(d, 2)
	var children []speller
	for _, child := range d.Children() {
		children = append(children, newSpeller(child))
	}
	items := func(b []byte, from, n int) []byte {
		b = binary.AppendUvarint(b, uint64(n))
		for i := range n {
			b = children[0](b, from+i)
		}
		return b
	}

	switch kind {
	case layout.Bool:
		return func(b []byte, pos int) []byte {
			if bitutil.BitIsSet(first, pos) {
				return append(b, 1)
			}
			return append(b, 0)
		}
	case layout.Fixed:
		return func(b []byte, pos int) []byte { return append(b, first[pos*width:][:width]...) }
	case layout.Binary, layout.View:
		return func(b []byte, pos int) []byte {
			value := layout.Value(d, kind, width, pos)
			return append(binary.AppendUvarint(b, uint64(len(value))), value...)
		}
	case layout.List:
		return func(b []byte, pos int) []byte {
			from := layout.Int(first, width, pos)
			return items(b, from, layout.Int(first, width, pos+1)-from)
		}
	case layout.ListView:
		return func(b []byte, pos int) []byte {
			return items(b, layout.Int(first, width, pos), layout.Int(second, width, pos))
		}
	case layout.FixedList:
		return func(b []byte, pos int) []byte { return items(b, pos*width, width) }
	case layout.SparseUnion, layout.DenseUnion:
		childOf := layout.Storage(d.DataType()).(arrow.UnionType).ChildIDs()
		return func(b []byte, pos int) []byte {
			code := first[pos]
			if kind == layout.DenseUnion {
				pos = layout.Int(second, 4, pos)
			}
			return children[childOf[code]](append(b, code), pos)
		}
	case layout.RunEnd:
		return func(b []byte, pos int) []byte { return children[1](b, layout.Run(d, width, pos)) }
	case layout.Dictionary:
		values := layout.Values(d)
		if values == nil {
			return nil // all are null
		}
		entry, mask := newSpeller(values), layout.IndexMask(layout.Storage(d.DataType()).(*arrow.DictionaryType))
		return func(b []byte, pos int) []byte { return entry(b, layout.Int(first, width, pos)&mask) }
	default: // a struct
		return func(b []byte, pos int) []byte {
			for _, field := range children {
				b = field(b, pos)
			}
			return b
		}
	}
}
