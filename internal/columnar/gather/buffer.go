// Package gather copies chosen rows of many records into one, a column at a time.
//
// It is the one kernel behind routing by key, merging small blocks, splitting
// big ones and compacting slices. What comes out is tight: every array starts
// at offset zero, and views and unordered dictionaries hold only what the rows use.
package gather

import (
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/memory/recycle"
)

// Rows chooses rows of a record, in order.
type Rows struct {
	base, n int
	list    []int32 // nil for a span
}

// Span chooses the rows from from up to to.
func Span(from, to int) Rows { return Rows{base: from, n: to - from} }

// All chooses every row of rec.
func All(rec arrow.Record) Rows { return Span(0, int(rec.NumRows())) }

// List chooses rows by number.
func List(rows []int32) Rows { return Rows{n: len(rows), list: rows} }

// Len returns how many rows are chosen.
func (r Rows) Len() int { return r.n }

// Cut splits the choice after its first n rows.
func (r Rows) Cut(n int) (head, tail Rows) {
	if r.list == nil {
		return Span(r.base, r.base+n), Span(r.base+n, r.base+r.n)
	}
	return Rows{r.base, n, r.list[:n]}, Rows{r.base, r.n - n, r.list[n:]}
}

func (r Rows) at(i int) int {
	if r.list == nil {
		return r.base + i
	}
	return r.base + int(r.list[i])
}

// A Buffer collects rows. It keeps no reference to the records they came from,
// and is not safe for concurrent use.
type Buffer struct {
	schema  *arrow.Schema
	columns []column
	rows    int
	arena   arena
	picky   bool // some column can refuse a record: see Fits
}

// New returns an empty Buffer whose working memory comes from mem.
func New(schema *arrow.Schema, mem memory.Allocator) *Buffer {
	b := &Buffer{schema: schema, columns: make([]column, schema.NumFields()), arena: arena{mem: mem}}
	for i := range b.columns {
		b.columns[i].init(schema.Field(i).Type, &b.arena)
		b.picky = b.picky || b.columns[i].picky()
	}
	return b
}

// Copy returns a tight copy of some rows of rec, in memory from mem.
func Copy(rec arrow.Record, rows Rows, mem memory.Allocator) arrow.Record {
	b := New(rec.Schema(), recycle.Allocator{})
	defer b.Free()
	b.Append(rec, rows)
	return b.Record(mem)
}

// Rows returns how many rows have been collected.
func (b *Buffer) Rows() int { return b.rows }

// Size returns the bytes of those rows.
func (b *Buffer) Size() int { return b.arena.used }

// Repeated returns the part of Size that any other rows of the same records would take too: ordered
// dictionaries, which are kept whole.
func (b *Buffer) Repeated() int { return b.arena.whole }

// Held returns the bytes of working memory, spare capacity included.
func (b *Buffer) Held() int { return b.arena.held }

// Fits reports whether rec's rows may join those collected. They may not when
// an ordered dictionary changes, or a narrow index or run end could overflow.
// An empty Buffer fits any record.
func (b *Buffer) Fits(rec arrow.Record) bool {
	if !b.picky || b.rows == 0 {
		return true
	}
	for i, col := range rec.Columns() {
		if !b.columns[i].fits(col.Data()) {
			return false
		}
	}
	return true
}

// Append collects rows of rec, which has the Buffer's columns and [Buffer.Fits].
func (b *Buffer) Append(rec arrow.Record, rows Rows) {
	for i, col := range rec.Columns() {
		b.columns[i].append(col.Data(), rows)
	}
	b.rows += rows.n
}

// A Share is the rows of a record that go to one Buffer.
type Share struct {
	To   *Buffer
	Rows Rows
}

// Deal is Append for several Buffers. It finishes one column before the next, so
// that the column is read from the core's own cache.
func Deal(rec arrow.Record, shares []Share) {
	for i, col := range rec.Columns() {
		d := col.Data()
		values, offset, whole := layout.Bytes(d, 1), d.Offset(), layout.Validity(d) == nil
		for _, s := range shares {
			if c := &s.To.columns[i]; whole && c.kind == layout.Fixed && c.validity.n == 0 {
				copyFixed(c.arena.extend(&c.first, s.Rows.n*c.width), values[offset*c.width:], c.width, s.Rows)
				c.n += s.Rows.n
			} else {
				c.append(d, s.Rows)
			}
		}
	}
	for _, s := range shares {
		s.To.rows += s.Rows.n
	}
}

// View returns the rows without copying them. The caller releases the record
// before the Buffer next changes.
func (b *Buffer) View() arrow.Record {
	return b.record(memory.NewBufferBytes)
}

// Record returns a copy of the rows, in memory from mem.
func (b *Buffer) Record(mem memory.Allocator) arrow.Record {
	return b.record(func(content []byte) *memory.Buffer {
		buf := memory.NewResizableBuffer(mem)
		buf.Resize(len(content))
		copy(buf.Bytes(), content)
		return buf
	})
}

// Detach returns the rows without copying them, and leaves the Buffer empty. Its memory
// must be from package recycle, and goes back there only if that is safe.
func (b *Buffer) Detach() arrow.Record {
	defer b.clear(giveAway)
	if !layout.Recyclable(b.schema) {
		return b.View()
	}
	return b.record(func(content []byte) *memory.Buffer {
		return memory.NewBufferWithAllocator(content, recycle.Allocator{})
	})
}

func (b *Buffer) record(wrap func([]byte) *memory.Buffer) arrow.Record {
	columns := make([]arrow.Array, len(b.columns))
	for i := range columns {
		data := b.columns[i].data(wrap)
		columns[i] = array.MakeFromData(data)
		data.Release()
	}
	rec := array.NewRecord(b.schema, columns, int64(b.rows))
	for _, col := range columns {
		col.Release()
	}
	return rec
}

// Reset forgets the rows, and keeps the working memory for the next ones.
func (b *Buffer) Reset() { b.clear(keepMemory) }

// Free forgets the rows, and returns the working memory. The Buffer stays usable.
func (b *Buffer) Free() { b.clear(keepNothing) }

// NextBatch is Reset, except that dictionaries keep their entries and go on
// growing, so that the last one serves all batches, as an IPC file requires.
// Fits does not apply then. NextBatch returns an error if the batch just
// collected took a dictionary past what its index type can count, or had ordered
// entries whose order the growing dictionary cannot keep.
func (b *Buffer) NextBatch() error {
	b.clear(keepDictionaries)
	for i := range b.columns {
		if b.columns[i].overflowed() {
			f := b.schema.Field(i)
			return fmt.Errorf("column %q has more distinct values than its type, %s, can index", f.Name, f.Type)
		}
		if b.columns[i].disordered() {
			return fmt.Errorf("column %q has ordered categories whose order differs between batches", b.schema.Field(i).Name)
		}
	}
	return nil
}

func (b *Buffer) clear(keep keeping) {
	for i := range b.columns {
		b.columns[i].clear(keep)
	}
	if keep != keepDictionaries {
		b.arena.whole = 0
	}
	b.rows = 0
}
