package arrowipc

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/apache/arrow/go/v15/arrow"
)

// IsStream reports whether head is the start of an IPC stream.
func IsStream(head []byte) bool { return bytes.HasPrefix(head, marker) }

// A StreamReader reads an IPC stream, a batch at a time.
type StreamReader struct {
	decoder Decoder
	r       *bufio.Reader
}

// NewStreamReader reads the schema from r.
func NewStreamReader(r io.Reader) (*StreamReader, error) {
	s := &StreamReader{r: bufio.NewReader(r)}
	return s, s.decoder.begin(fromReader(s.r))
}

// Schema returns the stream's schema.
func (s *StreamReader) Schema() *arrow.Schema { return s.decoder.schema }

// Read returns the next batch, or io.EOF after the end-of-stream mark. A stream
// that stops without the mark is an error: nothing else shows that it is whole.
func (s *StreamReader) Read() (arrow.Record, error) {
	rec, err := s.decoder.next(fromReader(s.r))
	if errors.Is(err, io.EOF) {
		if _, err := s.r.Peek(1); err == nil {
			return nil, corrupt("more bytes follow its end; give each stream as a file of its own")
		}
	}
	return rec, err
}

// A StreamWriter writes an IPC stream into a file that nobody reads until it is
// complete. For a reader that is already waiting, use a [PipeWriter].
type StreamWriter struct {
	encoder *Encoder
	w       *bufio.Writer
}

// NewStreamWriter writes the schema to w.
func NewStreamWriter(w io.Writer, schema *arrow.Schema) (*StreamWriter, error) {
	encoder, err := NewEncoder(schema)
	if err != nil {
		return nil, err
	}
	s := &StreamWriter{encoder, bufio.NewWriter(w)}
	return s, Pieces{encoder.schema}.writeTo(s.w)
}

// Write writes one batch, with its dictionaries.
func (s *StreamWriter) Write(rec arrow.Record) error { return s.encoder.Batch(rec).writeTo(s.w) }

// Close marks the stream as complete. It does not close the underlying writer.
func (s *StreamWriter) Close() error {
	_, _ = s.w.Write(endOfStream) // a bufio.Writer repeats its first error in Flush
	return s.w.Flush()
}
