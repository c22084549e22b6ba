package csvfile

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/internal/files/lines"
)

// A Quoting says how a file keeps commas, quotes and line ends within a cell. It is a flag's value.
type Quoting string

// The ways. With the zero value, the sample of each file decides.
const (
	Standard Quoting = "standard" // RFC 4180
	IoTDB    Quoting = "iotdb"    // as Apache IoTDB's export tool writes
)

func (q *Quoting) String() string { return string(*q) }

// Type names the flag's value in help.
func (q *Quoting) Type() string { return "style" }

// Set accepts a way's name.
func (q *Quoting) Set(name string) error {
	*q = Quoting(name)
	if *q != Standard && *q != IoTDB {
		return errors.New("choose standard or iotdb")
	}
	return nil
}

// detectQuoting reads up to about size bytes of a file, to tell an export of IoTDB from
// other CSV. The header is not enough: it stays when a spreadsheet or Weir saves the rows
// again, and that of the table model could be anyone's.
func detectQuoting(source *lines.Source, size int, options Options) (Quoting, error) {
	options.Quoting = IoTDB
	s, err := scanStart(source, options)
	if err != nil || !strings.EqualFold(s.header[0], "Time") {
		return Standard, nil // and an error that is not about quoting comes again
	}
	// The export puts neither a quote nor a space before a name.
	if slices.ContainsFunc(s.iotdb.written, func(name string) bool { return strings.IndexAny(name, `" `) == 0 }) {
		return Standard, nil
	}
	clues := quotingClues{crlf: s.crlf}
	clues.onlyIoTDB = slices.ContainsFunc(s.iotdb.written, hasEscapedComma)
	for rows := 0; !clues.onlyIoTDB && s.iotdb.offset < int64(size); rows++ {
		_, err = s.read()
		if errors.Is(err, io.EOF) || errors.Is(err, lines.ErrLate) {
			break
		}
		if s.failed != nil {
			return "", err
		}
		if err != nil || s.iotdb.quoted[0] || len(s.iotdb.cells) > len(s.named) {
			// The export never quotes a time, and leaves no comma in a cell unescaped.
			return Standard, nil
		}
		if rows == 0 {
			source.Hurry()
			clues.treeHeader = s.hasTreeHeader(s.iotdb.cells)
			clues.tableTime = s.header[0] == "time" && exportedTime.MatchString(s.iotdb.cells[0])
		}
		clues.add(s)
	}
	return clues.verdict()
}

// exportedTime matches the export tool's default, which always has a fraction and a zone.
var exportedTime = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+(Z|[+-]\d\d:\d\d)|-\d\d:\d\d\.\d+)$`)

// quotingClues is what a file has shown, so long as all its rows could be IoTDB's.
type quotingClues struct {
	treeHeader bool // it has IoTDB's types or paths
	tableTime  bool // the first column is named and spelled as the table model's time is
	crlf       bool // the export ends its lines so on every system

	onlyIoTDB bool  // a cell has an escaped comma, or a quote that standard CSV forbids
	needless  bool  // a cell is in quotes that a spreadsheet or Weir would have left out
	bareText  bool  // a word is not in quotes, which the export would have given it
	doubled   error // about the first cell whose doubled quotes suit both ways
}

// add takes the row that a scanner has just read.
func (c *quotingClues) add(s *scanner) {
	for i, cell := range s.iotdb.written {
		if !s.iotdb.quoted[i] {
			c.onlyIoTDB = c.onlyIoTDB || strings.Contains(cell, `"`) || hasEscapedComma(cell)
			c.bareText = c.bareText || isWord(cell)
			continue
		}
		inner := cell[1 : len(cell)-1]
		// Standard CSV allows a quote that is not doubled only as the last of the cell.
		undoubled := strings.ReplaceAll(cell[1:], `""`, "_")
		closing := strings.IndexByte(undoubled, '"')
		switch {
		case hasEscapedComma(inner) || closing >= 0 && closing < len(undoubled)-1:
			c.onlyIoTDB = true
		case !strings.Contains(inner, `"`):
			// Some writers put quotes around text to keep the spaces at its ends.
			c.needless = c.needless || strings.TrimSpace(inner) == inner
		case c.doubled == nil:
			c.doubled = s.errorf("the header is IoTDB's, and %.40s may be quoted in two ways; pass --quoting iotdb if the file is as IoTDB exported it, or else --quoting standard", cell)
		}
		if closing < 0 {
			return // as standard CSV the cell goes on, so the rest of the line shows nothing
		}
	}
}

func (c *quotingClues) verdict() (Quoting, error) {
	switch {
	case c.onlyIoTDB, c.needless && c.crlf && (c.treeHeader || c.tableTime):
		return IoTDB, nil
	case c.treeHeader && (c.needless || c.crlf && !c.bareText):
		return IoTDB, c.doubled
	default:
		return Standard, nil
	}
}

// quotingNotice speaks of a file that is like an export of IoTDB, and has been through
// other hands. Its quoting was then a guess. The notice is empty for any other file.
func (r *Reader) quotingNotice() string {
	switch {
	case !r.detected:
		return ""
	case r.exported && !r.crlf:
		return r.name + ": quotes and backslashes were read as IoTDB exports them; if they are not, pass --quoting standard"
	case !r.exported && r.keptEscape != "":
		return r.name + ", " + r.keptEscape + `: \, was read as it stands, because the file is not as IoTDB exports it`
	default:
		return ""
	}
}

// noteEscapes looks in a row of the sample for what IoTDB would have meant as a comma.
func (r *Reader) noteEscapes(s *scanner, row []string) {
	escaped := func(cell string) bool { return strings.Contains(cell, `\,`) }
	if r.keptEscape == "" && slices.ContainsFunc(row, escaped) && s.hasTreeHeader(row) {
		r.keptEscape = s.place()
	}
}

// hasEscapedComma takes a cell that was cut at every other comma.
func hasEscapedComma(written string) bool { return strings.Contains(written, ",") }

// isWord reports whether a cell begins with a letter, and is nothing that IoTDB writes without quotes.
func isWord(cell string) bool {
	first, _ := utf8.DecodeRuneInString(cell)
	return unicode.IsLetter(first) && !isSeriesPath(cell) && !slices.Contains([]string{"true", "false", "NaN", "Infinity"}, cell)
}
