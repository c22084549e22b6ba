package csvfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/internal/files/lines"
)

var newline, crlf = []byte("\n"), []byte("\r\n")

// A rowReader is a [csv.Reader], or an iotdbRows.
type rowReader interface {
	Read() ([]string, error)
	InputOffset() int64
	FieldPos(field int) (line, column int)
}

// A scanner yields the rows of a file's sample, or of one of its chunks, as text.
type scanner struct {
	*dialect
	csv     rowReader
	iotdb   *iotdbRows       // the same as csv, or nil with standard quoting
	limit   io.LimitedReader // renewed for each row
	failed  error            // of reading
	skipped int              // lines before those that csv counts
	blank   int              // rows passed over that had separators but no values
	rivals  rivals           // of a sample

	// Of a chunk.
	chunk   []byte
	valid   bool // it is all UTF-8, with no NUL
	lines   int
	rowsEnd int // in chunk, so far
	empty   int // lines before rowsEnd
}

func (d *dialect) scan(r io.Reader, skipped int) *scanner {
	s := &scanner{dialect: d, limit: io.LimitedReader{R: r}, skipped: skipped}
	if d.exported {
		s.iotdb = &iotdbRows{lines: bufio.NewReader(s)}
		s.csv = s.iotdb
		return s
	}
	standard := csv.NewReader(s)
	standard.Comma, standard.TrimLeadingSpace, standard.FieldsPerRecord, standard.ReuseRecord = d.comma, d.spaced, -1, true
	s.csv = standard
	return s
}

func (d *dialect) scanChunk(chunk lines.Chunk) *scanner {
	s := d.scan(bytes.NewReader(chunk.Text), chunk.Line)
	s.chunk, s.lines = chunk.Text, bytes.Count(chunk.Text, newline)+1
	s.valid = utf8.Valid(chunk.Text) && bytes.IndexByte(chunk.Text, 0) < 0
	if s.iotdb != nil {
		s.iotdb.pastHeader = true
	}
	return s
}

// next returns a row with a cell for each column, valid until the next call.
func (s *scanner) next() ([]string, error) {
	for {
		row, err := s.read()
		switch {
		case err != nil:
			return nil, err
		case s.isBlank(row):
			s.blank++
		default:
			return s.columns(row)
		}
	}
}

func (s *scanner) isBlank(row []string) bool {
	if s.iotdb != nil && slices.Contains(s.iotdb.quoted, true) {
		return false
	}
	return !slices.ContainsFunc(row, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// isText reports whether the last row marks a column's cell as text, whatever it looks
// like. Only IoTDB's quotes do: in standard CSV they mean nothing.
func (s *scanner) isText(column int) bool {
	return s.iotdb != nil && s.iotdb.quoted[s.cellOf[column]]
}

// columns returns the cells that have a name above them.
func (s *scanner) columns(row []string) ([]string, error) {
	count, kept, stray := len(row), row[:0], false
	for i, cell := range row {
		if i < len(s.named) && s.named[i] {
			kept = append(kept, cell)
		} else {
			stray = stray || strings.TrimSpace(cell) != ""
		}
	}
	if s.lone && strings.ContainsAny(row[0], ";\t") {
		count, stray = 1+strings.Count(row[0], ";")+strings.Count(row[0], "\t"), true
	}
	if stray || len(kept) != len(s.header) {
		return nil, s.errorf("%d cells, where the header on line %d names %d; if that is not the header, pass over it with --skip-rows, or name the separator with --delimiter",
			count, s.headerLine, len(s.header))
	}
	return kept, nil
}

// Read feeds csv.
func (s *scanner) Read(b []byte) (int, error) {
	n, err := s.limit.Read(b)
	if !errors.Is(err, io.EOF) {
		s.failed = err
	}
	return n, err
}

func (s *scanner) read() ([]string, error) {
	s.limit.N = lines.MaxRow
	start := s.csv.InputOffset()
	row, err := s.csv.Read()
	err = cmp.Or(s.failed, err) // csv would blame a row that a failed read cut short
	if err != nil || s.limit.N == 0 {
		return nil, s.explain(err)
	}
	if !s.valid && slices.ContainsFunc(row, func(cell string) bool { return !utf8.ValidString(cell) || strings.IndexByte(cell, 0) >= 0 }) {
		return nil, s.errorf("this is not UTF-8 text, or has a NUL byte; give an Arrow or Parquet file, or CSV saved as UTF-8")
	}
	if s.chunk != nil {
		s.compare(row, s.chunk[start:s.csv.InputOffset()])
	}
	return row, nil
}

func (s *scanner) explain(err error) error {
	var syntax *csv.ParseError
	switch {
	case s.limit.N == 0:
		return fmt.Errorf("%s has a row of over %d MiB; look for a quote that is never closed", s.name, lines.MaxRow>>20)
	case errors.Is(err, io.EOF):
		return err
	case errors.As(err, &syntax) && s.iotdb != nil:
		return fmt.Errorf("%s, line %d: %w; if the file is not as IoTDB exported it, pass --quoting standard", s.name, s.skipped+syntax.StartLine, syntax.Err)
	case errors.As(err, &syntax) && len(s.header) > 0 && SameName(s.header[0], "Time"):
		return fmt.Errorf("%s, line %d: %w; put the whole cell in quotes, and double those inside it, or pass --quoting iotdb if IoTDB exported the file",
			s.name, s.skipped+syntax.StartLine, syntax.Err)
	case errors.As(err, &syntax):
		return fmt.Errorf("%s, line %d: %w; put the whole cell in quotes, and double those inside it", s.name, s.skipped+syntax.StartLine, syntax.Err)
	default:
		return fmt.Errorf("%s: %w", s.name, err)
	}
}

// compare looks in the text of a row for what package csv passes over: empty lines before it,
// and CRs before the line ends inside its quotes.
func (s *scanner) compare(row []string, written []byte) {
	own := bytes.TrimLeft(written, "\r\n")
	s.empty += bytes.Count(written[:len(written)-len(own)], newline)
	s.rowsEnd += len(written)
	if bytes.Contains(bytes.TrimSuffix(own, newline), crlf) {
		restoreCRs(row, own)
	}
}

// leftOut counts the rows of a chunk that were passed over. In a file of one column an empty
// line is one, as that is how some writers spell a null.
func (s *scanner) leftOut() int {
	if len(s.named) > 1 {
		return s.blank
	}
	return s.blank + s.empty + bytes.Count(s.chunk[s.rowsEnd:], newline)
}

// place says where the last row began.
func (s *scanner) place() string {
	line, _ := s.csv.FieldPos(0)
	return fmt.Sprint("line ", s.skipped+line)
}

func (s *scanner) errorf(format string, args ...any) error {
	return fmt.Errorf("%s, %s: %s", s.name, s.place(), fmt.Sprintf(format, args...))
}
