package csvfile

import (
	"bufio"
	"encoding/csv"
	"errors"
	"io"
	"strings"
)

// iotdbRows splits a file as Apache IoTDB's export tool writes it, which is not by
// the usual rules. A backslash escapes a comma, itself, LF as \n and CR as \r, so a
// row is always one line. Text has a quote at each end, and those within it are left
// as they are. Only text that begins with "root." may lack the two quotes.
type iotdbRows struct {
	lines      *bufio.Reader
	line       int // the number of the last one read
	offset     int64
	pastHeader bool
	// Of the last row: its cells as written, their values, and whether each had quotes.
	written, cells []string
	quoted         []bool
}

var (
	errEscape    = errors.New(`a backslash is not followed by a comma, n, r or another backslash`)
	errUnclosed  = errors.New("a cell begins with a quote and does not end with one")
	errNotQuoted = errors.New("a cell has a quote or a backslash, and is not in quotes")
)

// Read returns the next row, valid until the next call. Like [csv.Reader], it passes over
// empty lines, and gives a [csv.ParseError] for a row that breaks the rules.
func (r *iotdbRows) Read() ([]string, error) {
	line, err := r.nextLine()
	if err != nil {
		return nil, err
	}
	r.written, r.cells, r.quoted = appendSplit(r.written[:0], line), r.cells[:0], r.quoted[:0]
	for _, cell := range r.written {
		value, quoted, err := r.unwrap(cell)
		if err != nil {
			return nil, &csv.ParseError{StartLine: r.line, Err: err}
		}
		r.cells, r.quoted = append(r.cells, value), append(r.quoted, quoted)
	}
	r.pastHeader = true
	return r.cells, nil
}

func (r *iotdbRows) InputOffset() int64 { return r.offset }

func (r *iotdbRows) FieldPos(int) (line, column int) { return r.line, 1 }

func (r *iotdbRows) nextLine() (string, error) {
	for {
		line, err := r.lines.ReadString('\n')
		if err != nil && (line == "" || !errors.Is(err, io.EOF)) {
			return "", err
		}
		r.line++
		r.offset += int64(len(line))
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		if line != "" {
			return line, nil
		}
	}
}

// appendSplit cuts a line at each comma that is not escaped.
func appendSplit(cells []string, line string) []string {
	start := 0
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '\\':
			i++
		case ',':
			cells, start = append(cells, line[start:i]), i+1
		}
	}
	return append(cells, line[start:])
}

func (r *iotdbRows) unwrap(cell string) (value string, quoted bool, err error) {
	quoted = strings.HasPrefix(cell, `"`)
	switch {
	case quoted && (len(cell) < 2 || !strings.HasSuffix(cell, `"`)):
		return "", false, errUnclosed
	case quoted:
		cell = cell[1 : len(cell)-1]
	case !strings.ContainsAny(cell, `"\`):
		return cell, false, nil
	case r.pastHeader && !isSeriesPath(cell): // the names of the header never have quotes around them
		return "", false, errNotQuoted
	}
	value, err = unescape(cell)
	return value, quoted, err
}

func isSeriesPath(cell string) bool { return strings.HasPrefix(cell, "root.") }

func unescape(cell string) (string, error) {
	if !strings.Contains(cell, `\`) {
		return cell, nil
	}
	var value strings.Builder
	for {
		before, after, found := strings.Cut(cell, `\`)
		value.WriteString(before)
		if !found {
			return value.String(), nil
		}
		const escapes, meanings = `\,nr`, "\\,\n\r"
		if after == "" || strings.IndexByte(escapes, after[0]) < 0 {
			return "", errEscape
		}
		value.WriteByte(meanings[strings.IndexByte(escapes, after[0])])
		cell = after[1:]
	}
}
