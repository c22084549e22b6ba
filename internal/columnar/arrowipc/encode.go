package arrowipc

import (
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/memory"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/memory/recycle"
)

// An Encoder encodes records of one schema. It is safe for concurrent use.
type Encoder struct {
	schema []byte // the framed message
	shapes []shape
	empty  Pieces
}

// NewEncoder returns an Encoder, or an error if IPC cannot hold the schema.
func NewEncoder(schema *arrow.Schema) (*Encoder, error) {
	if e, ok := encoders.get(schema); ok {
		return e, nil
	}
	framed, shapes, err := writeSchema(schema)
	if err != nil {
		return nil, err
	}
	e := &Encoder{schema: framed, shapes: shapes}
	e.empty = e.Stream(gather.New(schema, memory.DefaultAllocator).View())
	if schema.NumFields() > 0 { // one of no columns is a marker or the like, and comes once
		encoders.put(schema, e, len(framed))
	}
	return e, nil
}

var encoders cache[*arrow.Schema, *Encoder]

// Pieces is encoded IPC that has not been copied together yet. The pieces point
// into the record's buffers, and each is padded to eight bytes on the way out.
type Pieces [][]byte

// Len returns the encoded size.
func (p Pieces) Len() int {
	n := 0
	for _, piece := range p {
		n += padded(len(piece))
	}
	return n
}

var zeros [8]byte

func padding(piece []byte) []byte { return zeros[:padded(len(piece))-len(piece)] }

// Append appends the encoded bytes to dst.
func (p Pieces) Append(dst []byte) []byte {
	dst = slices.Grow(dst, p.Len())
	for _, piece := range p {
		dst = append(append(dst, piece...), padding(piece)...)
	}
	return dst
}

// writeTo joins the pieces first, as a write to a file costs more than a copy, unless they are large.
func (p Pieces) writeTo(w io.Writer) error {
	const mostJoined = 1 << 20
	if size := p.Len(); size <= mostJoined {
		joined := recycle.Allocator{}.Allocate(size)
		defer recycle.Allocator{}.Free(joined)
		_, err := w.Write(p.Append(joined[:0]))
		return err
	}
	for _, piece := range p {
		if _, err := w.Write(piece); err != nil {
			return err
		}
		if _, err := w.Write(padding(piece)); err != nil {
			return err
		}
	}
	return nil
}

// Stream encodes rec as a complete IPC stream.
func (e *Encoder) Stream(rec arrow.Record) Pieces { return e.Compressed(rec, "") }

// Empty returns a stream with a batch of no rows, which the caller does not change.
func (e *Encoder) Empty() Pieces { return e.empty }

// Compressed is Stream with each buffer compressed, unless codec is empty.
func (e *Encoder) Compressed(rec arrow.Record, codec Codec) Pieces {
	return e.Enclose(e.compressed(rec, codec)...)
}

// Batch encodes rec as the middle of a stream.
func (e *Encoder) Batch(rec arrow.Record) Pieces { return slices.Concat(e.messages(rec)...) }

// Enclose makes a complete stream of batches.
func (e *Encoder) Enclose(batches ...Pieces) Pieces {
	n := 2
	for _, batch := range batches {
		n += len(batch)
	}
	p := append(make(Pieces, 0, n), e.schema)
	for _, batch := range batches {
		p = append(p, batch...)
	}
	return append(p, endOfStream)
}

// messages encodes the dictionaries of rec, inner ones first, and last its rows.
func (e *Encoder) messages(rec arrow.Record) []Pieces { return e.compressed(rec, "") }

func (e *Encoder) compressed(rec arrow.Record, codec Codec) []Pieces {
	if slices.ContainsFunc(rec.Columns(), func(a arrow.Array) bool {
		return int64(a.Len()) != rec.NumRows() || !startsAtZero(a.Data())
	}) {
		// The copy is the collector's, as the pieces outlive this call.
		rec = gather.Copy(rec, gather.All(rec), memory.NewGoAllocator())
	}
	var messages []Pieces
	rows := batch{nodes: make([][2]int, 0, len(e.shapes)), body: make(Pieces, 0, 2*len(e.shapes)), dictionaries: &messages, codec: codec}
	for i, col := range rec.Columns() {
		rows.add(&e.shapes[i], col.Data())
	}
	b := flatbuffers.NewBuilder(128 + 64*len(rows.nodes))
	return append(messages, rows.message(b, kindBatch, rows.header(b, int(rec.NumRows()))))
}

// startsAtZero reports whether d's buffers can be written as they are. An empty
// array may lack its first offset or its dictionary.
func startsAtZero(d arrow.ArrayData) bool {
	switch kind, width := layout.Of(d.DataType()); {
	case d.Offset() != 0:
		return false
	case kind == layout.Binary || kind == layout.List:
		if len(layout.Bytes(d, 1)) < width {
			return false
		}
	case kind == layout.Dictionary:
		values := layout.Values(d)
		return values != nil && startsAtZero(values)
	}
	return !slices.ContainsFunc(d.Children(), func(child arrow.ArrayData) bool { return !startsAtZero(child) })
}

// A batch collects the arrays of one message.
type batch struct {
	nodes        [][2]int // length and null count
	body         Pieces
	variadic     []int
	dictionaries *[]Pieces
	codec        Codec
}

func (m *batch) add(s *shape, d arrow.ArrayData) {
	n, nulls := d.Len(), 0
	if s.kind == layout.Null {
		nulls = n
	} else if validity := layout.Validity(d); s.kind.HasValidity() {
		if validity != nil {
			nulls = n - bitutil.CountSetBits(validity, 0, n)
			validity = validity[:(n+7)/8]
		}
		m.body = append(m.body, validity)
	}
	m.nodes = append(m.nodes, [2]int{n, nulls})

	first, second := layout.Bytes(d, 1), layout.Bytes(d, 2)
	switch s.kind {
	case layout.Null, layout.FixedList, layout.Struct, layout.RunEnd:
	case layout.Bool:
		m.body = append(m.body, first[:(n+7)/8])
	case layout.Fixed:
		m.body = append(m.body, first[:n*s.width])
	case layout.Binary:
		m.body = append(m.body, first[:(n+1)*s.width], second[:layout.Int(first, s.width, n)])
	case layout.View:
		m.body = append(m.body, first[:n*s.width])
		m.variadic = append(m.variadic, len(d.Buffers())-2)
		for i := 2; i < len(d.Buffers()); i++ {
			m.body = append(m.body, layout.Bytes(d, i))
		}
	case layout.List:
		m.body = append(m.body, first[:(n+1)*s.width])
	case layout.ListView:
		m.body = append(m.body, first[:n*s.width], second[:n*s.width])
	case layout.SparseUnion:
		m.body = append(m.body, first[:n])
	case layout.DenseUnion:
		m.body = append(m.body, first[:n], second[:4*n])
	case layout.Dictionary:
		m.body = append(m.body, first[:n*s.width])
		m.addDictionary(s, d.Dictionary())
	}
	for i, child := range d.Children() {
		m.add(&s.children[i], child)
	}
}

func (m *batch) addDictionary(s *shape, d arrow.ArrayData) {
	values := batch{dictionaries: m.dictionaries, codec: m.codec}
	values.add(s.values, d)
	b := flatbuffers.NewBuilder(256)
	data := values.header(b, d.Len())
	b.StartObject(3)
	b.PrependInt64Slot(dictionaryID, s.id, 0)
	b.PrependUOffsetTSlot(dictionaryData, data, 0)
	*m.dictionaries = append(*m.dictionaries, values.message(b, kindDictionary, b.EndObject()))
}

// header writes the RecordBatch table. Flatbuffers are built back to front.
func (m *batch) header(b *flatbuffers.Builder, rows int) flatbuffers.UOffsetT {
	var compression, variadic flatbuffers.UOffsetT
	if m.codec != "" {
		for i, buffer := range m.body {
			m.body[i] = m.codec.deflate(buffer)
		}
		b.StartObject(2)
		b.PrependByteSlot(compressionCodec, codecs[m.codec], codecLZ4)
		compression = b.EndObject()
	}
	if len(m.variadic) > 0 {
		b.StartVector(8, len(m.variadic), 8)
		for _, count := range slices.Backward(m.variadic) {
			b.PrependInt64(int64(count))
		}
		variadic = b.EndVector(len(m.variadic))
	}

	b.StartVector(pairSize, len(m.body), 8)
	offset := m.body.Len()
	for _, buffer := range slices.Backward(m.body) {
		offset -= padded(len(buffer))
		b.PrependInt64(int64(len(buffer)))
		b.PrependInt64(int64(offset))
	}
	buffers := b.EndVector(len(m.body))

	b.StartVector(pairSize, len(m.nodes), 8)
	for _, node := range slices.Backward(m.nodes) {
		b.PrependInt64(int64(node[1]))
		b.PrependInt64(int64(node[0]))
	}
	nodes := b.EndVector(len(m.nodes))

	b.StartObject(5)
	b.PrependInt64Slot(batchLength, int64(rows), 0)
	b.PrependUOffsetTSlot(batchNodes, nodes, 0)
	b.PrependUOffsetTSlot(batchBuffers, buffers, 0)
	b.PrependUOffsetTSlot(batchCompression, compression, 0)
	b.PrependUOffsetTSlot(batchVariadic, variadic, 0)
	return b.EndObject()
}

// message returns the framed metadata, followed by the body.
func (m *batch) message(b *flatbuffers.Builder, kind byte, header flatbuffers.UOffsetT) Pieces {
	return append(Pieces{finishMessage(b, kind, header, m.body.Len())}, m.body...)
}
