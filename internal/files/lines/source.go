// Package lines reads text that has a row on each line, such as CSV and JSON Lines: first a
// sample, to learn the columns, and then all of it, in chunks that are parsed side by side.
package lines

import (
	"bytes"
	"errors"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// On a prompt pipe, how long after its first row a sample or a chunk is cut short.
const (
	sampleFor  = time.Second
	flushAfter = 50 * time.Millisecond
)

// A Source is a text that can be read from its start several times. It is UTF-8, whether or
// not a byte order mark says that it was UTF-16.
type Source struct {
	Name string

	// open reads a file again. A pipe has none, and keeps what has been seen of it instead.
	open    func() (io.Reader, error)
	seen    []byte
	rest    io.Reader
	slow    *slowPipe // under rest; nil unless the pipe is prompt
	hurried bool
}

// File returns a text that open reads from its start each time.
func File(name string, open func() (io.Reader, error)) *Source {
	return &Source{Name: name, open: func() (io.Reader, error) {
		r, err := open()
		return Decode(r), err
	}}
}

// Pipe returns a text that can be read only once. If it is prompt, rows go on as they come:
// the sample and each chunk have a time limit.
func Pipe(name string, r io.Reader, prompt bool) *Source {
	s := &Source{Name: name, rest: Decode(r)}
	if prompt {
		s.slow = newSlowPipe(s.rest)
		s.rest = s.slow
	}
	return s
}

// Decode returns a text as UTF-8, without a byte order mark.
func Decode(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// Filter has all later reading go through a filter.
func (s *Source) Filter(filter func(io.Reader) io.Reader) {
	if open := s.open; open != nil {
		s.open = func() (io.Reader, error) {
			r, err := open()
			return filter(r), err
		}
		return
	}
	s.seen, s.rest = nil, filter(io.MultiReader(bytes.NewReader(s.seen), s.rest))
}

// ErrLate ends the sample of a prompt pipe, perhaps in the middle of a row.
var ErrLate = errors.New("the time to wait for more rows is up")

// Sample reads the text from its start, and leaves it to be read again.
func (s *Source) Sample() (io.Reader, error) {
	if s.open != nil {
		return s.open()
	}
	return io.MultiReader(bytes.NewReader(s.seen), recorder{s}), nil
}

// Hurry is called once a sample has a row. A prompt pipe then has a second left, over all its samples.
func (s *Source) Hurry() {
	if !s.hurried {
		s.hurried = true
		s.slow.limit(sampleFor)
	}
}

// A recorder reads on in a pipe, and keeps what it reads.
type recorder struct{ *Source }

func (r recorder) Read(b []byte) (int, error) {
	n, err := r.rest.Read(b)
	r.seen = append(r.seen, b[:n]...)
	return n, err
}

// whole reads the text from its start, for the last time.
func (s *Source) whole() (io.Reader, error) {
	if s.open != nil {
		return s.open()
	}
	seen := bytes.NewReader(s.seen)
	s.seen = nil
	s.slow.unlimit()
	return io.MultiReader(seen, s.rest), nil
}
