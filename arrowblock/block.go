// Package arrowblock has the unit of exchange: a [Block] of rows in Arrow's
// columnar format, which IoTDB calls a TsBlock. It also has a [Builder] for time
// series rows, the conversion to and from IPC bytes, and the [Hasher] that
// routes rows by key.
package arrowblock

import (
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/internal/columnar/layout"
)

// A Block is an immutable batch of rows. It is a small value: pass it by copy.
// Goroutines may share it.
//
// A Block counts references, as its record does. Whoever gets one from a
// constructor, Slice or a source calls Release once. Values read from it,
// strings too, point into its memory.
//
// The zero Block has no rows and no schema.
type Block struct{ *content }

// content never changes, so reading it does not contend with counting references.
type content struct {
	rec                  arrow.Record
	schema               *arrow.Schema
	rows, size, retained int
	kind                 kind
	watermark            int64
	key                  *content // the row of a key watermark, on the Go heap
	marker               string
}

var nothing content

func (b Block) get() *content {
	if b.content == nil {
		return &nothing
	}
	return b.content
}

// New returns a Block over rec, which it retains. The caller still releases rec.
func New(rec arrow.Record) Block {
	rec.Retain()
	return own(rec)
}

// own is New, taking over the caller's reference.
func own(rec arrow.Record) Block {
	// Arrow lets a column be longer than its record.
	if slices.ContainsFunc(rec.Columns(), func(col arrow.Array) bool { return int64(col.Len()) != rec.NumRows() }) {
		defer rec.Release()
		rec = rec.NewSlice(0, rec.NumRows())
	}
	for _, col := range rec.Columns() {
		fillCaches(col)
	}
	return Block{&content{rec: rec, schema: rec.Schema(), rows: int(rec.NumRows()), size: layout.Size(rec), retained: layout.Retained(rec)}}
}

// fillCaches makes an array compute what it would otherwise cache on first use, so
// that goroutines can share it.
func fillCaches(a arrow.Array) {
	a.NullN()
	switch a := a.(type) {
	case array.ExtensionArray:
		fillCaches(a.Storage())
	case *array.Dictionary:
		fillCaches(a.Indices())
		if layout.Values(a.Data()) != nil {
			fillCaches(a.Dictionary())
		}
	case array.ListLike:
		fillCaches(a.ListValues())
	case *array.RunEndEncoded:
		fillCaches(a.Values())
	case *array.Struct:
		for i := range a.NumField() {
			fillCaches(a.Field(i))
		}
	case array.Union:
		for i := range a.NumFields() {
			fillCaches(a.Field(i))
		}
	}
}

// Record returns the rows as an Arrow record, valid for as long as the Block is.
func (b Block) Record() arrow.Record { return b.get().rec }

// Schema returns the columns' names and types.
func (b Block) Schema() *arrow.Schema { return b.get().schema }

// Len returns the number of rows.
func (b Block) Len() int { return b.get().rows }

// Column returns column i, valid for as long as the Block is.
func (b Block) Column(i int) arrow.Array { return b.rec.Column(i) }

// Size returns the bytes that the rows' values take.
func (b Block) Size() int { return b.get().size }

// Retained returns the bytes that the Block keeps alive. For a slice, those of
// the whole.
func (b Block) Retained() int { return b.get().retained }

// Slice returns the rows from from up to to, sharing their memory. Like a slice
// expression, it panics if they are out of range.
func (b Block) Slice(from, to int) Block { return own(b.rec.NewSlice(int64(from), int64(to))) }

// Retain adds a reference.
func (b Block) Retain() {
	if b.content != nil {
		b.rec.Retain()
	}
}

// Release drops a reference. The last one frees the memory.
func (b Block) Release() {
	if b.content != nil {
		b.rec.Release()
	}
}
