package csvfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/internal/files/cells"
	"github.com/weir/weir/internal/files/lines"
)

// A dialect is what the top of a file says about its rows. It does not change afterwards.
type dialect struct {
	name       string
	comma      rune
	spaced     bool  // a space follows each separator
	exported   bool  // quotes and backslashes are IoTDB's
	crlf       bool  // the header ends so
	lone       bool  // the header has no separator, and the user named none
	headerLine int   // from 1
	headerEnd  int64 // in bytes
	header     []string
	declared   map[int]cells.Kind // by the header
	// named says which cells of a row are columns. Spreadsheets pad rows with
	// empty cells, which have no name above them.
	named  []bool
	cellOf []int // for each column
}

// scanStart reads the header of a file, and returns a scanner for the rows of its sample.
func scanStart(source *lines.Source, options Options) (*scanner, error) {
	r, err := source.Sample()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source.Name, err)
	}
	d, text := &dialect{name: source.Name, exported: options.Quoting == IoTDB}, bufio.NewReaderSize(r, 64<<10)
	first, delimiter, err := d.findHeader(text, options)
	if err != nil {
		return nil, err
	} else if hasLoneCR(first) {
		return nil, fmt.Errorf("%s ends some of its lines with CR alone, and others with LF; save it again", d.name)
	}

	d.comma, d.crlf = cmp.Or(delimiter, delimiterOf(first)), bytes.HasSuffix(first, []byte("\r\n"))
	separator := string(d.comma)
	separators, spaced := bytes.Count(first, []byte(separator)), bytes.Count(first, []byte(separator+" "))
	if d.exported && d.comma != ',' {
		return nil, fmt.Errorf("%s has %q between its cells, and IoTDB exports commas; leave out --quoting iotdb", d.name, d.comma)
	} else if !d.exported {
		d.spaced, d.lone = separator != "\t" && separators > 0 && spaced == separators, delimiter == 0 && separators == 0
	}
	s := d.scan(text, d.headerLine-1)
	if delimiter == 0 {
		s.rivals = rivalsOf(d.comma, first)
	}
	header, err := s.read()
	if err != nil {
		return nil, err
	}
	d.headerEnd += s.csv.InputOffset()
	d.setHeader(header)
	return s, nil
}

// findHeader passes the lines above the header, and returns its line unread. The
// delimiter is the one that the file or else the user names, or 0.
func (d *dialect) findHeader(text *bufio.Reader, options Options) (line []byte, delimiter rune, err error) {
	delimiter = options.Delimiter
	for d.headerLine = 1; ; d.headerLine++ {
		line, err = peekLine(text)
		if len(line) == 0 {
			if errors.Is(err, io.EOF) {
				return nil, 0, fmt.Errorf("%s has no header row", d.name)
			}
			return nil, 0, fmt.Errorf("%s: %w", d.name, err)
		}
		if separator, ok := bytes.CutPrefix(bytes.TrimRight(line, "\r\n"), []byte("sep=")); ok && len(separator) == 1 {
			delimiter = rune(separator[0]) // Excel's own hint
		} else if d.headerLine > options.SkipRows && len(bytes.Trim(line, ",;| \t\r\n")) > 0 {
			return line, delimiter, nil
		}
		d.headerEnd += int64(len(line))
		_, _ = text.Discard(len(line))
	}
}

func (d *dialect) setHeader(header []string) {
	for i, cell := range header {
		name := strings.Clone(strings.TrimSpace(cell))
		named := name != "" || i == 0 // pandas and R write their row labels first, with no name
		d.named = append(d.named, named)
		if named {
			d.header, d.cellOf = append(d.header, name), append(d.cellOf, i)
		}
	}
	d.declared = cutDeclaredKinds(d.header)
}

// opensQuote reports whether a cell may begin after a byte.
func (d *dialect) opensQuote(previous byte) bool {
	if previous >= utf8.RuneSelf { // the end of a separator or a space outside ASCII, perhaps
		return d.spaced || d.comma >= utf8.RuneSelf
	}
	return rune(previous) == d.comma || d.spaced && unicode.IsSpace(rune(previous))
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

var separators = []rune{',', ';', '\t', '|'}

// delimiterOf returns the separator that a header has most of.
func delimiterOf(header []byte) rune {
	bare := unquoted(header)
	return slices.MaxFunc(separators, func(a, b rune) int {
		return bytes.Count(bare, []byte{byte(a)}) - bytes.Count(bare, []byte{byte(b)})
	})
}
