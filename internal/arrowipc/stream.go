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

// A StreamWriter writes an IPC stream.
//
// Arrow readers take a stream that stops between messages for a whole one. So
// each write ends with the next message's marker, and only Close completes it:
// wherever a writer dies, readers find a broken message and raise an error.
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
	_, _ = s.w.Write(marker) // a bufio.Writer repeats its first error until Flush
	return s, s.write(Pieces{encoder.schema})
}

// Write writes one batch, with its dictionaries.
func (s *StreamWriter) Write(rec arrow.Record) error {
	return s.write(s.encoder.messages(rec)...)
}

func (s *StreamWriter) write(messages ...Pieces) error {
	for _, m := range messages {
		_, _ = s.w.Write(m[0][len(marker):])
		_ = m[1:].writeTo(s.w)
		_, _ = s.w.Write(marker)
	}
	return s.w.Flush()
}

// Close marks the stream as complete. It does not close the underlying writer.
func (s *StreamWriter) Close() error {
	_, _ = s.w.Write(endOfStream[len(marker):])
	return s.w.Flush()
}
