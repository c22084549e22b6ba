package arrowipc

import (
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"
)

// Slots of the tables in Arrow's Message.fbs, Schema.fbs and File.fbs.
const (
	messageVersion, messageKind, messageHeader, messageBodyLength, messageCustom = 0, 1, 2, 3, 4

	batchLength, batchNodes, batchBuffers, batchCompression, batchVariadic = 0, 1, 2, 3, 4
	compressionCodec                                                       = 0
	dictionaryID, dictionaryData, dictionaryIsDelta                        = 0, 1, 2

	schemaEndianness, schemaFields, schemaMetadata = 0, 1, 2
	fieldName, fieldNullable, fieldKind, fieldType = 0, 1, 2, 3
	fieldDictionary, fieldChildren, fieldMetadata  = 4, 5, 6
	pairKey, pairValue                             = 0, 1
	intBits                                        = 0
	encodingID                                     = 0
	decimalBits, timestampZone, unionCodes         = 2, 1, 1

	footerVersion, footerSchema, footerDictionaries, footerBatches = 0, 1, 2, 3
)

// Values of the enums in the same files.
const (
	versionV4, versionV5                     = 3, 4
	kindSchema, kindDictionary, kindBatch    = 1, 2, 3
	typeInt                                  = 2
	typeDecimal, typeTimestamp, typeUnion    = 7, 10, 14
	codecLZ4, codecZSTD                      = 0, 1
	pairSize, footerBlockSize, referenceSize = 16, 24, 4
)

// A table reads a flatbuffer table. A reference that leads outside the buffer
// panics, and [guard] turns that into an error.
type table struct{ flatbuffers.Table }

func root(b []byte) table {
	return table{flatbuffers.Table{Bytes: slices.Clip(b), Pos: flatbuffers.GetUOffsetT(b)}}
}

func slot(i int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*i) }

func (t table) int64(i int) int64 { return t.GetInt64Slot(slot(i), 0) }
func (t table) int16(i int) int16 { return t.GetInt16Slot(slot(i), 0) } //nolint:unparam // both such fields happen to come first
func (t table) byte(i int) byte   { return t.GetByteSlot(slot(i), 0) }

func (t table) child(i int) (table, bool) {
	at := flatbuffers.UOffsetT(t.Offset(slot(i)))
	if at == 0 {
		return table{}, false
	}
	return table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(t.Pos + at)}}, true
}

// span locates the vector in slot i, whose elements are size bytes long.
func (t table) span(i, size int) (from, to int) {
	at := flatbuffers.UOffsetT(t.Offset(slot(i)))
	if at == 0 {
		return 0, 0
	}
	from = int(t.Vector(at))
	to = from + t.VectorLen(at)*size
	_ = t.Bytes[from:to] // the declared length must be there
	return from, to
}

func (t table) vector(i, size int) []byte {
	from, to := t.span(i, size)
	return t.Bytes[from:to]
}

func (t table) tables(i int) []table {
	var tables []table
	for at, to := t.span(i, referenceSize); at < to; at += referenceSize {
		tables = append(tables, table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(flatbuffers.UOffsetT(at))}})
	}
	return tables
}

// embed copies the whole flatbuffer that holds t into b, and returns t's place
// there. It moves a schema between a message and a footer without parsing it.
func embed(b *flatbuffers.Builder, t table) flatbuffers.UOffsetT {
	b.Prep(8, len(t.Bytes))
	return b.CreateByteVector(t.Bytes) - referenceSize - t.Pos
}
