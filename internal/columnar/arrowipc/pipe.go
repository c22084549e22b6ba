package arrowipc

import (
	"encoding/binary"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/weir/weir/internal/columnar/gather"
)

const (
	// lead is how much of a message must have come for every reader to miss the rest:
	// the marker, a length that is not zero, and one byte of metadata. Arrow JS takes
	// anything shorter for the end, and Arrow Go does if it stops between two fields.
	lead = prefixSize + 1
	// seam is the end of one message and the lead of the next. A pipe takes so short a
	// write whole or not at all. It also keeps all writes off the multiples of eight,
	// where the fields of a message end.
	seam = 7 + lead
	// slack is room in the metadata for the fields that an empty batch leaves out, and
	// for a few buffers of string views.
	slack = 128
)

// A PipeWriter writes an IPC stream that looks broken until Close, even if this
// process is killed.
//
// Arrow readers take a stream that stops between two messages for a whole one. So
// each batch goes out together with the first bytes of the next, before anybody knows
// what that will be. For that, batches are given metadata of one length and one
// beginning. When the last has been written, a batch of no rows completes the message
// that was begun.
type PipeWriter struct {
	encoder *Encoder
	w       io.Writer
	empty   arrow.Record
	size    int    // of the metadata of the message that has been begun
	buffer  []byte // reused
}

// NewPipeWriter writes the schema to w. custom is the room that batches have for custom metadata.
// One that needs more gets it, after a batch of no rows.
func NewPipeWriter(w io.Writer, schema *arrow.Schema, custom int) (*PipeWriter, error) {
	encoder, err := NewEncoder(schema)
	if err != nil {
		return nil, err
	}
	p := &PipeWriter{encoder: encoder, w: w, empty: gather.New(schema, memory.DefaultAllocator).View()}
	p.size = sizeNeeded(encoder.messages(p.empty)[0]) + slack + (custom+7)&^7
	return p, p.write(slices.Concat(encoder.schema, leadOf(p.size)))
}

// Write writes one batch, with its dictionaries. A reader gets all of it at once.
func (p *PipeWriter) Write(rec arrow.Record) error { return p.writeBatch(p.encoder.messages(rec)) }

// WriteWith is Write for a batch that has one entry of custom metadata.
func (p *PipeWriter) WriteWith(rec arrow.Record, key, value string) error {
	messages := p.encoder.messages(rec)
	batch := messages[len(messages)-1] // after its dictionaries
	batch[0] = annotate(batch[0], key, value)
	return p.writeBatch(messages)
}

func (p *PipeWriter) writeBatch(messages []Pieces) error {
	if needed := sizeNeeded(messages[0]); needed > p.size {
		// Views or custom metadata have brought more than the message that was begun can take.
		if err := p.complete(p.encoder.messages(p.empty), leadOf(2*needed)); err != nil {
			return err
		}
		p.size = 2 * needed
	}
	return p.complete(messages, leadOf(p.size))
}

// Close marks the stream as complete. It does not close the underlying writer.
func (p *PipeWriter) Close() error { return p.complete(p.encoder.messages(p.empty), endOfStream) }

// complete writes messages, of which the first has been begun, and then the bytes of after.
func (p *PipeWriter) complete(messages []Pieces, after []byte) error {
	messages[0][0] = reframe(messages[0][0], p.size)
	for i, m := range messages {
		next := after
		if i+1 < len(messages) {
			next = messages[i+1][0][:lead]
		}
		p.buffer = append(m.Append(slices.Grow(p.buffer[:0], m.Len()+lead)), next...)
		if err := p.write(p.buffer[lead:]); err != nil {
			return err
		}
	}
	return nil
}

func (p *PipeWriter) write(b []byte) error {
	if _, err := p.w.Write(b[:len(b)-seam]); err != nil {
		return err
	}
	_, err := p.w.Write(b[len(b)-seam:])
	return err
}

// A fixedMessage is Arrow's Message table as a flatbuffer with every field in a known
// place. The builder's layout depends on the values, and so does its first byte.
type fixedMessage struct {
	Root   uint32 // the offset of ToVTable, where the table begins
	_      uint16
	VTable [7]uint16 // its own size, that of the table, and the offsets of the five fields

	ToVTable   int32
	Version    int16
	Kind, _    byte
	Header     uint32 // counts from this field
	BodyLength int64
	Custom, _  uint32 // counts from this field, if there is any custom metadata
}

const fixedRoot, fixedHeaderAt, fixedCustomAt, fixedSize = 20, 28, 40, 48

func sizeNeeded(m Pieces) int { return fixedSize + len(m[0]) - prefixSize }

// leadOf returns the first bytes of whatever reframe makes with that size.
func leadOf(size int) []byte {
	return append(binary.LittleEndian.AppendUint32(slices.Clone(marker), uint32(size)), fixedRoot)
}

// reframe returns framed metadata of a given size that means the same: a fixedMessage,
// the old metadata for it to point into, and padding.
func reframe(framed []byte, size int) []byte {
	old := root(framed[prefixSize:])
	header, _ := old.child(messageHeader)
	out := make([]byte, prefixSize+size)
	copy(out, leadOf(size))
	fixed := fixedMessage{
		Root: fixedRoot, VTable: [7]uint16{14, 24, 4, 6, 8, 12}, ToVTable: 14,
		Version: old.int16(messageVersion), Kind: old.byte(messageKind),
		Header: fixedSize - fixedHeaderAt + uint32(header.Pos), BodyLength: old.int64(messageBodyLength),
	}
	if custom, ok := old.child(messageCustom); ok {
		fixed.VTable[6], fixed.Custom = fixedCustomAt-fixedRoot, fixedSize-fixedCustomAt+uint32(custom.Pos)
	}
	_, _ = binary.Encode(out[prefixSize:], binary.LittleEndian, fixed) // size has room for it
	copy(out[prefixSize+fixedSize:], old.Bytes)
	return out
}

// annotate returns framed metadata that has one entry of custom metadata more.
func annotate(framed []byte, key, value string) []byte {
	old := root(framed[prefixSize:])
	header, _ := old.child(messageHeader)
	b := flatbuffers.NewBuilder(len(framed) + len(key) + len(value) + slack)
	embedded, k, v := embed(b, header), b.CreateString(key), b.CreateString(value)
	b.StartObject(pairValue + 1)
	b.PrependUOffsetTSlot(pairKey, k, 0)
	b.PrependUOffsetTSlot(pairValue, v, 0)
	custom := b.CreateVectorOfTables([]flatbuffers.UOffsetT{b.EndObject()})
	b.StartObject(messageCustom + 1)
	b.PrependInt64Slot(messageBodyLength, old.int64(messageBodyLength), 0)
	b.PrependUOffsetTSlot(messageCustom, custom, 0)
	b.PrependUOffsetTSlot(messageHeader, embedded, 0)
	b.PrependInt16Slot(messageVersion, old.int16(messageVersion), 0)
	b.PrependByteSlot(messageKind, old.byte(messageKind), 0)
	b.Finish(b.EndObject())
	text := b.FinishedBytes() // a multiple of eight, as what it embeds is aligned to that
	return append(binary.LittleEndian.AppendUint32(slices.Clone(marker), uint32(len(text))), text...)
}
