package gather

import (
	"encoding/binary"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

// Packed is a copy of a Buffer's rows in one piece of the Go heap. It takes a few
// bytes for each column, where a record's objects take hundreds.
type Packed struct {
	schema *arrow.Schema
	rows   int
	bytes  []byte // for each column: its length, its nulls, and each vector after its size
}

// Pack returns a copy of the rows.
func (b *Buffer) Pack() Packed {
	out := make([]byte, 0, b.Size()+8*len(b.columns))
	put := func(n int) { out = binary.AppendUvarint(out, uint64(n)) }
	walk(b.columns, func(c *column) {
		put(c.n)
		put(c.nulls)
		for _, v := range c.vectors() {
			put(v.n)
			out = append(out, v.bytes()...)
		}
	})
	return Packed{b.schema, b.rows, out}
}

// Held returns the bytes that p keeps alive.
func (p Packed) Held() int { return cap(p.bytes) }

// Record returns a copy of the rows, in memory from mem.
func (p Packed) Record(mem memory.Allocator) arrow.Record {
	b, rest := New(p.schema, nil), p.bytes // b only points into p, so it needs no allocator
	next := func() int {
		n, width := binary.Uvarint(rest)
		rest = rest[width:]
		return int(n)
	}
	b.rows = p.rows
	walk(b.columns, func(c *column) {
		c.n, c.nulls = next(), next()
		for _, v := range c.vectors() {
			v.n = next()
			v.all, rest = rest[:v.n], rest[v.n:]
		}
	})
	return b.Record(mem)
}

// walk visits columns, their children and their dictionaries' values, always in one order.
func walk(columns []column, visit func(*column)) {
	for i := range columns {
		columns[i].walk(visit)
	}
}

func (c *column) walk(visit func(*column)) {
	visit(c)
	walk(c.children, visit)
	if c.dictionary != nil {
		c.dictionary.values.walk(visit)
	}
}
