package arrowipc

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/memory/recycle"
)

// A Part is one IPC message as Arrow Flight carries it: unframed, with its
// metadata and its body apart.
type Part struct{ Header, Body []byte }

// SchemaPart returns the message that begins a stream.
func (e *Encoder) SchemaPart() Part { return Part{Header: e.schema[prefixSize:]} }

// FramedSchema returns that message as it stands in a stream.
func (e *Encoder) FramedSchema() []byte { return e.schema }

// Parts returns the messages of one batch. Their bodies are from package recycle, and may be given back to it.
func (e *Encoder) Parts(rec arrow.Record) []Part {
	var parts []Part
	for _, m := range e.messages(rec) {
		parts = append(parts, Part{m[0][prefixSize:], m[1:].Append(recycle.Allocator{}.Allocate(m[1:].Len())[:0])})
	}
	return parts
}

// Begin takes the message that begins a stream.
func (d *Decoder) Begin(p Part) (*arrow.Schema, error) {
	m, err := parseMessage(p.Header, fromBytes(&p.Body))
	if err == nil && m.kind != kindSchema {
		err = errNoSchema
	}
	if err == nil {
		err = d.adopt(m.header)
	}
	return d.schema, err
}

// Part takes a later message, and returns its rows, or nil for a dictionary.
func (d *Decoder) Part(p Part) (arrow.Record, error) {
	m, err := parseMessage(p.Header, fromBytes(&p.Body))
	if err != nil {
		return nil, err
	} else if m.kind == kindDictionary {
		return nil, d.dictionary(m)
	}
	return d.batch(m)
}
