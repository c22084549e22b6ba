// Package csvfile reads CSV into Arrow records, with types taken from a sample,
// and writes records as CSV.
//
// It never changes a value silently: a column is typed only if every sampled
// cell fits, and a later cell that does not is an error.
package csvfile

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/files/cells"
	"github.com/weir/weir/internal/files/lines"
)

// Options says what cannot be told from a file. The zero value works.
type Options struct {
	// Delimiter defaults to whichever of , ; | and tab the header has most of.
	Delimiter rune
	// SkipRows is the number of lines above the header.
	SkipRows int
	// DecimalComma reads 1,5 as a number.
	DecimalComma bool
	// DateOrder is for dates with the year last.
	DateOrder cells.DateOrder
	// Quoting defaults to what the sample shows.
	Quoting Quoting
}

// A Reader reads one file. Make it with [Sample], and pass it to [Agree] before
// reading.
type Reader struct {
	source *lines.Source
	*dialect
	samples    []sample // of each column
	detected   bool     // the quoting, which the user did not give
	keptEscape string   // the place of the first \, under a header of IoTDB
	columns    []*column
	schema     *arrow.Schema
	blank      atomic.Int64 // rows that were left out
}

// Schema returns the columns.
func (r *Reader) Schema() *arrow.Schema { return r.schema }

// Untyped reports whether a column is text only because no sample has a value for it.
func (r *Reader) Untyped(column int) bool { return r.columns[column].untyped }

// Notices says what may surprise a user about the rows read so far.
func (r *Reader) Notices() (notices []string) {
	for i, sample := range r.samples {
		if why := sample.strays.explain(r.header[i]); why != "" && !r.columns[i].forced && r.columns[i].kind == cells.Text {
			notices = append(notices, r.name+": "+why)
		}
	}
	if notice := r.quotingNotice(); notice != "" {
		notices = append(notices, notice)
	}
	if n := r.blank.Load(); n > 0 {
		notices = append(notices, fmt.Sprintf("%s: rows with no value in any cell were left out: %d", r.name, n))
	}
	return notices
}

// Each passes the rows to use in order, in batches that are valid during the call. So many
// workers parse them.
func (r *Reader) Each(workers int, use func(arrow.Record) error) error {
	parser := lines.Parser{Skip: r.headerEnd, Parse: r.parse}
	if !r.exported {
		parser.OpensQuote = r.opensQuote
	}
	return r.source.Each(parser, workers, use)
}

func (r *Reader) parse(chunk lines.Chunk) (arrow.Record, error) {
	s := r.scanChunk(chunk)
	b := array.NewRecordBuilder(memory.DefaultAllocator, r.schema)
	defer b.Release()
	b.Reserve(min(s.lines, len(chunk.Text)/len(r.columns))) // a row has a byte for each column
	for {
		row, err := s.next()
		if errors.Is(err, io.EOF) {
			r.blank.Add(int64(s.leftOut()))
			return b.NewRecord(), nil
		} else if err != nil {
			return nil, err
		}
		for i, cell := range row {
			if !r.columns[i].append(b.Field(i), cell, s.isText(i)) {
				return nil, r.misfit(s, i, cell)
			}
		}
	}
}

// append reads a cell, which the file may mark as text, and reports whether it fits.
func (c *column) append(b array.Builder, cell string, isText bool) bool {
	if c.kind == cells.Text && (cell != "" || isText) {
		b.(*array.StringBuilder).Append(cell)
		return true
	}
	if !c.forced && isText {
		return false
	}
	if cell = strings.TrimSpace(cell); isMissing(cell) {
		b.AppendNull()
		return true
	}
	v, ok := c.format.Parse(c.kind, cell)
	v.AppendTo(b)
	return ok && (c.forced || !wouldChange(c.kind, cell, v))
}

// misfit suggests the narrowest type for both the column and the cell.
func (r *Reader) misfit(s *scanner, column int, cell string) error {
	c, name, trimmed := r.columns[column], r.header[column], strings.TrimSpace(cell)
	g := r.samples[column].guess
	if s.isText(column) || c.kind == cells.Bytes {
		g.addText()
	} else if c.kind.IsTime() && new(dateClues).fits(c.kind, trimmed) {
		return s.errorf("%q is not spelled like the earlier dates of column %q; pass --date-order dmy or mdy, or else %s", cell, name, cells.Text.Flag(name))
	}
	if c.kind <= cells.Text {
		g.ruledOut |= 1<<(c.kind+1) - 1 // the column's kind, and all before it
	}
	g.add(cell, c.format)
	fix := g.kind().Flag(name)
	if isTooPrecise(trimmed, c.format) {
		fix += " to keep all its digits, or " + cells.Float.Flag(name) + " to round it"
	} else if _, ok := (cells.Format{DecimalComma: true}).Parse(cells.Float, trimmed); ok && g.kind() == cells.Text && strings.Contains(cell, ",") {
		fix = "--decimal-comma if that is a decimal mark, or else " + fix
	}
	return s.errorf("%.40q does not fit column %q, which is %s; pass %s", cell, name, c.kind, fix)
}
