package lines

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
)

const (
	// MaxRow bounds a row, so that an unclosed quote cannot swallow a whole file.
	MaxRow = 128 << 20
	// ChunkBytes is the usual size of a chunk.
	ChunkBytes = 512 << 10
	// A chunk grows by readBytes, so that a small file takes little.
	readBytes = 16 << 10
)

// A Chunk is some whole rows.
type Chunk struct {
	Text []byte
	Line int // how many lines come before it
}

// A Parser turns chunks into records.
type Parser struct {
	// Skip is the number of bytes above the first row.
	Skip int64
	// Size is about that of a chunk, and defaults to ChunkBytes.
	Size int
	// OpensQuote reports whether a double quote after this byte begins a cell, inside which a
	// line end does not end the row. If it is nil, every line is a row.
	OpensQuote func(previous byte) bool
	// Parse is called from several goroutines. It must keep none of the chunk's text.
	Parse func(Chunk) (arrow.Record, error)
}

type parsed struct {
	rec arrow.Record
	err error
}

// Each passes the rows to use in order, in batches that are valid during the call. Meanwhile
// it parses as many later chunks as there are workers.
func (s *Source) Each(p Parser, workers int, use func(arrow.Record) error) error {
	r, err := s.whole()
	above := make([]byte, p.Skip)
	if err == nil {
		_, err = io.ReadFull(r, above)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Name, err)
	}
	c := &cutter{Source: s, r: r, size: cmp.Or(p.Size, ChunkBytes), opensQuote: p.OpensQuote, line: bytes.Count(above, newline), spare: make(chan []byte, workers+2)}
	inOrder, stopped := make(chan chan parsed, workers), make(chan struct{})
	defer close(stopped)
	go c.dispatch(p.Parse, inOrder, stopped)

	for result := range inOrder {
		next := <-result
		if next.err != nil {
			return next.err
		}
		if next.rec.NumRows() > 0 {
			err = use(next.rec)
		}
		if next.rec.Release(); err != nil {
			return err
		}
	}
	return nil
}

var newline = []byte{'\n'}

// A cutter finds where rows end, which is all that has to be done on one core.
type cutter struct {
	*Source
	r          io.Reader
	size       int
	opensQuote func(previous byte) bool
	spare      chan []byte // buffers of chunks that have been parsed

	text   []byte // read, and in no chunk yet; it begins with a row
	end    int    // of the last whole row in text
	quoted bool   // text ends inside quotes
	closed int    // the position just after the last quote that closed
	line   int    // how many come before text
}

// dispatch starts a goroutine for each chunk, and queues the channels on which they answer.
func (c *cutter) dispatch(parse func(Chunk) (arrow.Record, error), inOrder chan<- chan parsed, stopped <-chan struct{}) {
	defer close(inOrder)
	start := func(work func() (arrow.Record, error)) bool {
		result := make(chan parsed, 1)
		select {
		case inOrder <- result:
		case <-stopped:
			return false
		}
		go func() {
			rec, err := work()
			result <- parsed{rec, err}
		}()
		return true
	}
	for {
		err := c.fill()
		chunk := c.take()
		started := start(func() (arrow.Record, error) {
			defer c.recycle(chunk.Text)
			return parse(chunk)
		})
		if !started || errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			start(func() (arrow.Record, error) { return nil, err })
			return
		}
	}
}

// fill reads until there are rows enough for a chunk, or they have waited long enough.
func (c *cutter) fill() error {
	defer c.slow.unlimit()
	for c.end == 0 || len(c.text) < c.size {
		from, hadRow := len(c.text), c.end > 0
		if from > MaxRow {
			return c.tooLong()
		}
		room := min(c.size-from%c.size, readBytes)
		c.text = slices.Grow(c.text, room)
		n, err := c.r.Read(c.text[from : from+room])
		c.text = c.text[:from+n]
		c.scan(from)
		switch {
		case errors.Is(err, ErrLate):
			return nil
		case errors.Is(err, io.EOF):
			c.end = len(c.text)
			return err
		case err != nil:
			return fmt.Errorf("%s: %w", c.Name, err)
		case c.end > 0 && !hadRow:
			c.slow.limit(flushAfter)
		}
	}
	return nil
}

func (c *cutter) tooLong() error {
	advice := "each row must end with a line end"
	if c.quoted {
		advice = "look for a quote that is never closed"
	}
	return fmt.Errorf("%s, line %d: a row of over %d MiB; %s", c.Name, c.line+1, MaxRow>>20, advice)
}

// scan looks for the ends of rows in the text from a position on. A quote in the middle of a
// cell opens nothing, so its row goes to the parser at once, which will refuse it.
func (c *cutter) scan(from int) {
	for from < len(c.text) {
		quote := len(c.text)
		if i := bytes.IndexByte(c.text[from:], '"'); i >= 0 && c.opensQuote != nil {
			quote = from + i
		}
		if i := bytes.LastIndexByte(c.text[from:quote], '\n'); i >= 0 && !c.quoted {
			c.end = from + i + 1
		}
		switch {
		case quote == len(c.text):
		case c.quoted:
			c.quoted, c.closed = false, quote+1
		default: // a doubled quote closes, and opens again
			c.quoted = quote == c.closed || quote == c.end || c.opensQuote(c.text[quote-1])
		}
		from = quote + 1
	}
}

// take returns the whole rows, and keeps the rest.
func (c *cutter) take() Chunk {
	chunk := Chunk{c.text[:c.end], c.line}
	var buffer []byte
	select {
	case buffer = <-c.spare:
	default:
	}
	c.text, c.closed, c.end = append(buffer[:0], c.text[c.end:]...), c.closed-c.end, 0
	c.line += bytes.Count(chunk.Text, newline)
	return chunk
}

func (c *cutter) recycle(buffer []byte) {
	select {
	case c.spare <- buffer:
	default:
	}
}
