package arrowipc

import (
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/memory/recycle"
)

// A Decoder decodes complete IPC streams, and parses a schema only when it
// differs from the last one. The zero value is ready. It is not safe for
// concurrent use.
//
// What it returns lives on the Go heap, so an error leaves nothing to release.
type Decoder struct {
	meta         string // of the schema
	schema       *arrow.Schema
	shapes       []shape
	dictionaries map[int64]*array.Data
	// inflated counts decompressed bytes: of one message or, if whole, of the stream.
	inflated int
	whole    bool
	reuse    reuse
	owner    *memory.Buffer // stands for the memory of the stream, if that is to be recycled
}

// Schema returns the schema at the start of stream.
func (d *Decoder) Schema(stream []byte) (*arrow.Schema, error) {
	err := d.begin(fromBytes(&stream))
	return d.schema, err
}

// Decode returns all rows of a stream as one record, which points into stream.
func (d *Decoder) Decode(stream []byte) (arrow.Record, error) {
	records, err := d.Batches(stream, nil)
	if err != nil {
		return nil, err
	}
	return concat(d.schema, records)
}

// Batches returns the batches of a stream, which point into it, or else one of no rows.
// If no value that a program may keep does so, free is called once all have been released. It may be nil.
func (d *Decoder) Batches(stream []byte, free func()) (records []arrow.Record, err error) {
	next := fromBytes(&stream)
	if err := d.begin(next); err != nil {
		return nil, err
	}
	defer clear(d.dictionaries)
	d.inflated, d.whole, d.owner = 0, true, nil
	if free != nil && d.reuse.possible {
		d.owner = memory.NewBufferWithAllocator([]byte{}, recycle.OnFree(free))
		defer d.owner.Release()
	}
	for {
		rec, err := d.next(next)
		switch {
		case err == nil:
			records = append(records, rec)
		case !errors.Is(err, io.EOF):
			return nil, err
		case len(stream) > 0:
			return nil, corrupt("%d bytes follow its end", len(stream))
		case len(records) == 0:
			rec, err = concat(d.schema, nil)
			return []arrow.Record{rec}, err
		default:
			return records, nil
		}
	}
}

func concat(schema *arrow.Schema, records []arrow.Record) (arrow.Record, error) {
	if len(records) == 1 {
		return records[0], nil
	}
	all := gather.New(schema, recycle.Allocator{})
	defer all.Free()
	for _, rec := range records {
		if !all.Fits(rec) {
			return nil, unsupported("batches whose dictionaries or run ends do not fit one block")
		}
		if all.Rows()+int(rec.NumRows()) > maxLength || all.Size() > maxBody/2 {
			return nil, errBodyTooLarge
		}
		all.Append(rec, gather.All(rec))
	}
	return all.Record(memory.NewGoAllocator()), nil
}

// begin reads the schema that starts a stream.
func (d *Decoder) begin(next supply) error {
	m, err := readMessage(next)
	switch {
	case errors.Is(err, io.EOF), err == nil && m.kind != kindSchema:
		return errNoSchema
	case err != nil || string(m.meta) == d.meta:
		return err
	}
	meta := string(m.meta)
	known, ok := decoders.get(meta)
	if !ok {
		if err := known.adopt(m.header); err != nil {
			return err
		}
		known.meta = meta
		if known.schema.NumFields() > 0 { // as in NewEncoder
			decoders.put(meta, known, len(meta))
		}
	}
	*d = known
	d.dictionaries = map[int64]*array.Data{}
	return nil
}

// decoders holds each Decoder as it is just after reading a schema, by that schema's bytes.
var decoders cache[string, Decoder]

func (d *Decoder) adopt(t table) error {
	schema, shapes, err := readSchema(t)
	if err == nil {
		*d = Decoder{schema: schema, shapes: shapes, reuse: planReuse(shapes), dictionaries: map[int64]*array.Data{}}
	}
	return err
}

// next reads up to the next batch of rows, or returns io.EOF.
func (d *Decoder) next(next supply) (arrow.Record, error) {
	for {
		m, err := readMessage(next)
		if err != nil {
			return nil, err
		}
		if m.kind != kindDictionary {
			return d.batch(m)
		}
		if err := d.dictionary(m); err != nil {
			return nil, err
		}
	}
}

func (d *Decoder) batch(m message) (rec arrow.Record, err error) {
	defer guard(&err)
	if m.kind != kindBatch {
		return nil, corrupt("a message of kind %d stands where rows should", m.kind)
	}
	l := d.newLoader(m, m.header)
	rows := m.header.int64(batchLength)
	if rows < 0 || rows > maxLength {
		return nil, corrupt("a batch has %d rows", rows)
	}
	columns := make([]arrow.Array, len(d.shapes))
	for i := range columns {
		data, err := l.load(&d.shapes[i])
		if err == nil && int64(data.Len()) != rows {
			err = corrupt("%d values for %d rows", data.Len(), rows)
		}
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", d.schema.Field(i).Name, err)
		}
		columns[i] = array.MakeFromData(data)
		data.Release()
	}
	rec = array.NewRecord(d.schema, columns, rows)
	for _, column := range columns {
		column.Release()
	}
	l.body.Release()
	return rec, nil
}

func (d *Decoder) dictionary(m message) (err error) {
	defer guard(&err)
	if m.kind != kindDictionary {
		return corrupt("a message of kind %d stands where a dictionary should", m.kind)
	}
	id := m.header.int64(dictionaryID)
	s := findDictionary(d.shapes, id)
	if s == nil {
		return corrupt("no column uses dictionary %d", id)
	}
	header, _ := m.header.child(dictionaryData)
	values, err := d.newLoader(m, header).load(s)
	if err != nil {
		return err
	}
	if earlier := d.dictionaries[id]; earlier != nil && m.header.byte(dictionaryIsDelta) != 0 {
		schema := arrow.NewSchema([]arrow.Field{{Type: s.dtype}}, nil)
		record := func(d *array.Data) arrow.Record {
			return array.NewRecord(schema, []arrow.Array{array.MakeFromData(d)}, int64(d.Len()))
		}
		both, err := concat(schema, []arrow.Record{record(earlier), record(values)})
		if err != nil {
			return err
		}
		values = both.Column(0).Data().(*array.Data)
	}
	d.dictionaries[id] = values
	return nil
}

// findDictionary returns the shape of a dictionary's values, or nil.
func findDictionary(shapes []shape, id int64) *shape {
	for _, s := range shapes {
		inner := s.children
		if s.values != nil {
			if s.id == id {
				return s.values
			}
			inner = s.values.children
		}
		if found := findDictionary(inner, id); found != nil {
			return found
		}
	}
	return nil
}
