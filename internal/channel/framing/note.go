package framing

import (
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/memory/budget"
)

// A Note is an item of a channel other than rows. It keeps its place among them, is charged as
// they are, and is never merged or dropped.
//
// It travels as a block of no columns, whose metadata has the one entry Kind: Value. So a local
// queue needs nothing new for it, and a frame of it is still an Arrow stream.
type Note struct{ Kind, Value string }

// The kinds of Note, with what their Value is.
const (
	Marker     = "weir.marker"     // the payload
	Watermark  = "weir.watermark"  // the time, in decimal; it also ends idleness
	Idle       = "weir.idle"       // nothing
	Key        = "weir.key"        // the row of a key watermark, as an Arrow stream
	Attributes = "weir.attributes" // a JSON object of texts
)

// NoColumns is the schema for a marker or watermark that no user will see.
var NoColumns = arrow.NewSchema(nil, nil)

// KeyNote returns the Note for the row of a key watermark.
func KeyNote(row arrowblock.Block) Note {
	stream, _ := row.Encode() // every type that has an order can be encoded
	return Note{Key, string(stream)}
}

// Block returns the Note in the form in which it travels. That needs no Release.
func (n Note) Block() arrowblock.Block {
	metadata := arrow.NewMetadata([]string{n.Kind}, []string{n.Value})
	return arrowblock.New(array.NewRecord(arrow.NewSchema(nil, &metadata), nil, 0))
}

// NoteOf returns the Note that a schema holds.
func NoteOf(schema *arrow.Schema) (Note, error) {
	metadata := schema.Metadata()
	if metadata.Len() != 1 {
		return Note{}, fmt.Errorf("%w: a note has %d entries", weir.ErrCorrupt, metadata.Len())
	}
	return Note{metadata.Keys()[0], metadata.Values()[0]}, nil
}

// DecodeNote returns the Note of a delivery that is one.
func DecodeNote(delivery channel.Delivery) (Note, error) {
	var decoder arrowipc.Decoder // not the channel's, which would forget the schema of its rows
	schema, err := decoder.Schema(slices.Concat(delivery.Parts...))
	if err != nil {
		return Note{}, err
	}
	return NoteOf(schema)
}

// SendNote sends the Block of a Note. That is encoded once, however often it is sent in a row.
func (e *Encoder) SendNote(note arrowblock.Block, charge budget.Charge, to Recipients) {
	if note != e.note {
		ipc, _ := arrowipc.NewEncoder(note.Schema()) // which refuses only some types of column
		data := memory.NewBufferBytes(ipc.Empty().Append(nil))
		e.note, e.noteMessage = note, channel.Message{Data: data, Note: true}.Summed(e.maxPayload)
	}
	m := e.noteMessage
	m.Charge = charge
	to.TakeMessage(m)
}
