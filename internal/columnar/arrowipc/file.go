package arrowipc

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/memory/recycle"
)

// A file begins and ends with the magic. Before the last one stand the footer,
// which lists the messages, and its length.
var magic = []byte("ARROW1")

const trailerSize = 4 + 6

// IsFile reports whether head is the start of an IPC file.
func IsFile(head []byte) bool { return bytes.HasPrefix(head, magic) }

// A FileReader reads an IPC file, a batch at a time.
type FileReader struct {
	decoder Decoder
	r       io.ReaderAt
	size    int64
	batches []byte // the footer's entries not yet read
}

// NewFileReader reads the footer and the dictionaries.
func NewFileReader(r io.ReaderAt, size int64) (f *FileReader, err error) {
	defer guard(&err)
	f = &FileReader{r: r, size: size}
	trailer, err := f.at(size - trailerSize)(trailerSize)
	if err != nil {
		return nil, err
	}
	if !bytes.HasSuffix(trailer, magic) {
		return nil, errCutOff
	}
	length := int64(binary.LittleEndian.Uint32(trailer))
	raw, err := f.at(size - trailerSize - length)(int(length))
	if err != nil {
		return nil, err
	}
	footer := root(raw)
	schema, _ := footer.child(footerSchema)
	if err := f.decoder.adopt(schema); err != nil {
		return nil, err
	}
	for entry := range slices.Chunk(footer.vector(footerDictionaries, footerBlockSize), footerBlockSize) {
		m, err := f.message(entry)
		if err == nil {
			err = f.decoder.dictionary(m)
		}
		if err != nil {
			return nil, err
		}
	}
	f.batches = footer.vector(footerBatches, footerBlockSize)
	return f, nil
}

// at supplies the bytes from an offset on. The file's size bounds what a false length can cost.
func (f *FileReader) at(offset int64) supply {
	return func(n int) ([]byte, error) {
		if offset < 0 || int64(n) > f.size-offset {
			return nil, errCutOff
		}
		b := recycle.Fresh(n)
		read, err := f.r.ReadAt(b, offset)
		switch offset += int64(n); {
		case read == n && errors.Is(err, io.EOF):
			return b, nil
		case errors.Is(err, io.EOF):
			return nil, errCutOff
		default:
			return b, err
		}
	}
}

func (f *FileReader) message(entry []byte) (message, error) {
	m, err := readMessage(f.at(int64(layout.Int(entry, 8, 0))))
	if errors.Is(err, io.EOF) {
		err = corrupt("its footer lists a message that is not there")
	}
	return m, err
}

// Schema returns the file's schema.
func (f *FileReader) Schema() *arrow.Schema { return f.decoder.schema }

// Read returns the next batch, or io.EOF.
func (f *FileReader) Read() (arrow.Record, error) {
	if len(f.batches) == 0 {
		return nil, io.EOF
	}
	m, err := f.message(f.batches)
	if err != nil {
		return nil, err
	}
	f.batches = f.batches[footerBlockSize:]
	return f.decoder.batch(m)
}

// A FileWriter writes an IPC file.
//
// A file has one dictionary for each column, where blocks each have their own.
// So rows are indexed anew into one that grows, and that is written last.
type FileWriter struct {
	encoder *Encoder
	w       *bufio.Writer
	offset  int
	batches []extent
	unified *gather.Buffer // nil without dictionaries
}

// An extent is a footer's entry for one message.
type extent struct{ offset, meta, body int }

// NewFileWriter writes the start of a file to w.
func NewFileWriter(w io.Writer, schema *arrow.Schema) (*FileWriter, error) {
	encoder, err := NewEncoder(schema)
	if err != nil {
		return nil, err
	}
	f := &FileWriter{encoder: encoder, w: bufio.NewWriter(w)}
	if findDictionary(encoder.shapes, 0) != nil {
		f.unified = gather.New(schema, recycle.Allocator{})
	}
	_, err = f.write(Pieces{magic, encoder.schema})
	return f, err
}

func (f *FileWriter) write(p Pieces) (extent, error) {
	at := extent{f.offset, len(p[0]), p[1:].Len()}
	f.offset += p.Len()
	return at, p.writeTo(f.w)
}

// Write writes one batch.
func (f *FileWriter) Write(rec arrow.Record) error {
	if f.unified == nil {
		return f.writeRows(rec)
	}
	f.unified.Append(rec, gather.All(rec))
	rec = f.unified.View()
	defer rec.Release()
	if err := f.writeRows(rec); err != nil {
		return err
	}
	if err := f.unified.NextBatch(); err != nil {
		return fmt.Errorf("%w, and an Arrow file has one dictionary for a column; choose --format arrows", err)
	}
	return nil
}

func (f *FileWriter) writeRows(rec arrow.Record) error {
	messages := f.encoder.messages(rec)
	at, err := f.write(messages[len(messages)-1])
	f.batches = append(f.batches, at)
	return err
}

// Close completes the file. It does not close the underlying writer.
func (f *FileWriter) Close() error {
	var dictionaries []extent
	if f.unified != nil {
		defer f.unified.Free()
		rec := f.unified.View()
		defer rec.Release()
		messages := f.encoder.messages(rec)
		for _, m := range messages[:len(messages)-1] {
			at, _ := f.write(m) // a bufio.Writer repeats its first error until Flush
			dictionaries = append(dictionaries, at)
		}
	}
	footer := f.footer(dictionaries)
	_, _ = f.w.Write(slices.Concat(endOfStream, footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), magic))
	return f.w.Flush()
}

func (f *FileWriter) footer(dictionaries []extent) []byte {
	b := flatbuffers.NewBuilder(1024)
	list := func(extents []extent) flatbuffers.UOffsetT {
		b.StartVector(footerBlockSize, len(extents), 8)
		for _, at := range slices.Backward(extents) {
			b.PrependInt64(int64(at.body))
			b.PrependInt64(int64(at.meta)) // four bytes, and four of padding
			b.PrependInt64(int64(at.offset))
		}
		return b.EndVector(len(extents))
	}
	schema, dictionaryList, batchList := embed(b, schemaTable(f.encoder.schema)), list(dictionaries), list(f.batches)
	b.StartObject(4)
	b.PrependUOffsetTSlot(footerSchema, schema, 0)
	b.PrependUOffsetTSlot(footerDictionaries, dictionaryList, 0)
	b.PrependUOffsetTSlot(footerBatches, batchList, 0)
	b.PrependInt16Slot(footerVersion, versionV5, 0)
	b.Finish(b.EndObject())
	return b.FinishedBytes()
}
