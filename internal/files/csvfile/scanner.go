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
)

// maxRow bounds a row, so that an unclosed quote cannot swallow a whole file.
const maxRow = 128 << 20

// A rowReader is a [csv.Reader], or an iotdbRows.
type rowReader interface {
	Read() ([]string, error)
	InputOffset() int64
	FieldPos(field int) (line, column int)
}

// A scanner yields the header and then the rows of a file, as text.
type scanner struct {
	name     string
	csv      rowReader
	iotdb    *iotdbRows // the same as csv, or nil with standard quoting
	comma    rune
	crlf     bool             // the header ends so
	limit    io.LimitedReader // renewed for each row
	failed   error            // of reading
	skipped  int              // lines before those that csv counts
	header   []string
	declared map[int]kind // by the header
	// named says which cells of a row are columns. Spreadsheets pad rows with
	// empty cells, which have no name above them.
	named  []bool
	cellOf []int // for each column
	lone   bool  // the header has no separator, and the user named none
	blank  int   // rows passed over that had separators but no values
}

func newScanner(name string, r io.Reader, options Options) (*scanner, error) {
	s := &scanner{name: name}
	lines := bufio.NewReaderSize(r, 64<<10)
	first, delimiter, err := s.findHeader(lines, options)
	if err != nil {
		return nil, err
	}
	if bytes.ContainsRune(unquoted(bytes.TrimRight(first, "\r\n")), '\r') {
		return nil, fmt.Errorf("%s ends its lines with CR alone; save it with LF or CRLF", name)
	}

	s.limit.R = lines
	s.comma, s.crlf = cmp.Or(delimiter, delimiterOf(first)), bytes.HasSuffix(first, []byte("\r\n"))
	separator := string(s.comma)
	separators, spaced := bytes.Count(first, []byte(separator)), bytes.Count(first, []byte(separator+" "))
	switch {
	case options.Quoting != IoTDB:
		standard := csv.NewReader(s)
		standard.Comma, standard.FieldsPerRecord, standard.ReuseRecord = s.comma, -1, true
		// A file that puts a space after each separator shows it in its header.
		standard.TrimLeadingSpace = separator != "\t" && separators > 0 && spaced == separators
		s.csv, s.lone = standard, delimiter == 0 && separators == 0
	case s.comma != ',':
		return nil, fmt.Errorf("%s has %q between its cells, and IoTDB exports commas; leave out --quoting iotdb", name, s.comma)
	default:
		s.iotdb = &iotdbRows{lines: bufio.NewReader(s)}
		s.csv = s.iotdb
	}
	if err := s.readHeader(); err != nil {
		return nil, err
	}
	return s, nil
}

// findHeader passes the lines above the header, and returns its line unread. The
// delimiter is the one that the file or else the user names, or 0.
func (s *scanner) findHeader(lines *bufio.Reader, options Options) (line []byte, delimiter rune, err error) {
	delimiter = options.Delimiter
	for ; ; s.skipped++ {
		line, err = peekLine(lines)
		if len(line) == 0 {
			if errors.Is(err, io.EOF) {
				return nil, 0, fmt.Errorf("%s has no header row", s.name)
			}
			return nil, 0, fmt.Errorf("%s: %w", s.name, err)
		}
		if separator, ok := bytes.CutPrefix(bytes.TrimRight(line, "\r\n"), []byte("sep=")); ok && len(separator) == 1 {
			delimiter = rune(separator[0]) // Excel's own hint
		} else if s.skipped >= options.SkipRows && len(bytes.Trim(line, ",;| \t\r\n")) > 0 {
			return line, delimiter, nil
		}
		_, _ = lines.Discard(len(line))
	}
}

func (s *scanner) readHeader() error {
	header, err := s.read()
	if err != nil {
		return err
	}
	for i, cell := range header {
		name := strings.Clone(strings.TrimSpace(cell))
		named := name != "" || i == 0 // pandas and R write their row labels first, with no name
		s.named = append(s.named, named)
		if named {
			s.header, s.cellOf = append(s.header, name), append(s.cellOf, i)
		}
	}
	s.declared = cutDeclaredKinds(s.header)
	return nil
}

// peekLine returns the next line, or as much as the buffer holds, without
// waiting for any more than that.
func peekLine(r *bufio.Reader) ([]byte, error) {
	for n := 1; ; n = r.Buffered() + 1 {
		_, err := r.Peek(n)
		have, _ := r.Peek(r.Buffered())
		if i := bytes.IndexByte(have, '\n'); i >= 0 {
			return have[:i+1], nil
		} else if err != nil {
			return have, err
		}
	}
}

// unquoted returns what a line has outside quotes.
func unquoted(line []byte) (bare []byte) {
	for i, part := range bytes.Split(line, []byte(`"`)) {
		if i%2 == 0 {
			bare = append(bare, part...)
		}
	}
	return bare
}

// delimiterOf returns the separator that a header has most of.
func delimiterOf(header []byte) rune {
	bare := unquoted(header)
	return slices.MaxFunc([]rune{',', ';', '\t', '|'}, func(a, b rune) int {
		return bytes.Count(bare, []byte{byte(a)}) - bytes.Count(bare, []byte{byte(b)})
	})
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
	cells, kept, stray := len(row), row[:0], false
	for i, cell := range row {
		if i < len(s.named) && s.named[i] {
			kept = append(kept, cell)
		} else {
			stray = stray || strings.TrimSpace(cell) != ""
		}
	}
	if s.lone && strings.ContainsAny(row[0], ";\t") {
		cells, stray = 1+strings.Count(row[0], ";")+strings.Count(row[0], "\t"), true
	}
	if stray || len(kept) != len(s.header) {
		return nil, s.errorf("%d cells, where the header on line %d names %d; if that is not the header, pass over it with --skip-rows, or name the separator with --delimiter",
			cells, s.skipped+1, len(s.header))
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
	s.limit.N = maxRow
	row, err := s.csv.Read()
	err = cmp.Or(s.failed, err) // csv would blame a row that a failed read cut short
	var syntax *csv.ParseError
	switch {
	case s.limit.N == 0:
		return nil, fmt.Errorf("%s has a row of over %d MiB; look for a quote that is never closed", s.name, maxRow>>20)
	case errors.Is(err, io.EOF):
		return nil, err
	case errors.As(err, &syntax) && s.iotdb != nil:
		return nil, fmt.Errorf("%s, line %d: %w; if the file is not as IoTDB exported it, pass --quoting standard", s.name, s.skipped+syntax.StartLine, syntax.Err)
	case errors.As(err, &syntax) && len(s.header) > 0 && sameName(s.header[0], "Time"):
		return nil, fmt.Errorf("%s, line %d: %w; put the whole cell in quotes, and double those inside it, or pass --quoting iotdb if IoTDB exported the file",
			s.name, s.skipped+syntax.StartLine, syntax.Err)
	case errors.As(err, &syntax):
		return nil, fmt.Errorf("%s, line %d: %w; put the whole cell in quotes, and double those inside it", s.name, s.skipped+syntax.StartLine, syntax.Err)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	for _, cell := range row {
		if !utf8.ValidString(cell) || strings.IndexByte(cell, 0) >= 0 {
			return nil, s.errorf("this is not UTF-8 text, or has a NUL byte; give an Arrow or Parquet file, or CSV saved as UTF-8")
		}
	}
	return row, nil
}

// place says where the last row began.
func (s *scanner) place() string {
	line, _ := s.csv.FieldPos(0)
	return fmt.Sprint("line ", s.skipped+line)
}

func (s *scanner) errorf(format string, args ...any) error {
	return fmt.Errorf("%s, %s: %s", s.name, s.place(), fmt.Sprintf(format, args...))
}
