package csvfile

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow/go/v15/arrow"
)

// Writing is what the writers of one run share. The zero value works.
type Writing struct {
	// Raw leaves text as it is where a spreadsheet would run it as a formula.
	Raw bool

	formulas, empty atomic.Int64
}

// Notices says which values will not read back as they were.
func (w *Writing) Notices() (notices []string) {
	if n := w.formulas.Load(); n > 0 {
		notices = append(notices, fmt.Sprintf("cells that a spreadsheet would run as formulas were written with ' in front: %d; pass --raw-csv to leave them as they are", n))
	}
	if n := w.empty.Load(); n > 0 {
		notices = append(notices, fmt.Sprintf("empty strings were written as empty cells, like nulls: %d; other formats tell them apart", n))
	}
	return notices
}

// A Writer writes a header and rows.
type Writer struct {
	writing *Writing
	out     *bufio.Writer
	csv     *csv.Writer // over out, with no buffer of its own
	row     []string
}

// NewWriter writes the header.
func (w *Writing) NewWriter(out io.Writer, schema *arrow.Schema) (*Writer, error) {
	if schema.NumFields() == 0 {
		return nil, errors.New("CSV cannot hold a table with no columns; choose --format arrow")
	}
	writer := &Writer{writing: w, out: bufio.NewWriter(out)}
	writer.csv = csv.NewWriter(writer.out)
	for _, field := range schema.Fields() {
		writer.row = append(writer.row, w.defuse(field.Name))
	}
	writer.writeRow()
	return writer, writer.out.Flush()
}

// Write writes rows, and passes them on at once.
func (w *Writer) Write(rec arrow.Record) error {
	defer clear(w.row) // which points into rec
	for row := range int(rec.NumRows()) {
		for column, a := range rec.Columns() {
			w.row[column] = w.cell(a, row)
		}
		w.writeRow()
	}
	return w.out.Flush()
}

func (w *Writer) cell(a arrow.Array, row int) string {
	if a, row = resolve(a, row); a == nil {
		return ""
	}
	text, _ := spell(a, row)
	if text == "" {
		w.writing.empty.Add(1)
	} else if _, isText := a.(interface{ Value(int) string }); isText {
		return w.writing.defuse(text)
	}
	return text
}

// writeRow leaves errors to Flush, which repeats them.
func (w *Writer) writeRow() {
	if len(w.row) == 1 && w.row[0] == "" {
		_, _ = w.out.WriteString(`""`) // readers pass over an empty line
	}
	_ = w.csv.Write(w.row)
}

// Close completes the table. It does not close the underlying writer.
func (w *Writer) Close() error { return w.out.Flush() }

// defuse marks text as text, in the way that spreadsheets do.
func (w *Writing) defuse(text string) string {
	if w.Raw || !isFormula(text) {
		return text
	}
	w.formulas.Add(1)
	return "'" + text
}

// isFormula is false for a lone sign and for a signed number, which run nothing.
func isFormula(text string) bool {
	text = strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	first, size := utf8.DecodeRuneInString(text)
	if size == len(text) || !strings.ContainsRune("=+-@＝＋－＠", first) {
		return false
	}
	_, err := strconv.ParseFloat(text, 64)
	return err != nil || !isDigit(text[len(text)-1])
}
