package cli

import (
	"bufio"
	"io"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/rivo/uniseg"

	"github.com/weir/weir/internal/files/csvfile"
)

const (
	// A column is as wide as its widest cell in the first sampleRows, up to
	// maxWidth. Later rows cannot be waited for, and wider cells just push on.
	sampleRows = 1000
	maxWidth   = 40
)

// A tableWriter prints rows for a person, as they come.
type tableWriter struct {
	w      io.Writer
	schema *arrow.Schema
	widths []int // nil until the heading has been printed
}

func (t *tableWriter) Write(rec arrow.Record) error {
	out := bufio.NewWriter(t.w)
	rows := make([][]string, rec.NumRows())
	for i := range rows {
		for _, column := range rec.Columns() {
			text, null := csvfile.Cell(column, i)
			if null {
				text = "(null)"
			}
			rows[i] = append(rows[i], printable(text))
		}
	}
	t.head(out, rows[:min(len(rows), sampleRows)])
	for _, row := range rows {
		t.line(out, row)
	}
	return out.Flush()
}

func (t *tableWriter) Close() error {
	out := bufio.NewWriter(t.w)
	t.head(out, nil)
	return out.Flush()
}

func (t *tableWriter) head(out *bufio.Writer, sample [][]string) {
	if t.widths != nil {
		return
	}
	names := make([]string, t.schema.NumFields())
	t.widths = make([]int, len(names))
	for i := range names {
		names[i] = printable(t.schema.Field(i).Name)
		t.widths[i] = uniseg.StringWidth(names[i])
		for _, row := range sample {
			t.widths[i] = max(t.widths[i], min(uniseg.StringWidth(row[i]), maxWidth))
		}
	}
	t.line(out, names)
}

// line leaves errors to Flush, which repeats them.
func (t *tableWriter) line(out *bufio.Writer, cells []string) {
	for i, cell := range cells {
		if i < len(cells)-1 {
			cell += strings.Repeat(" ", 2+max(0, t.widths[i]-uniseg.StringWidth(cell)))
		}
		_, _ = out.WriteString(cell)
	}
	_ = out.WriteByte('\n')
}
