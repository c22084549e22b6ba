// Package csvfile reads CSV into Arrow records, with types taken from a sample,
// and writes records as CSV.
//
// It never changes a value silently: a column is typed only if every sampled
// cell fits, and a later cell that does not is an error.
package csvfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// SampleBytes is how much is sampled, over all files of one table.
	SampleBytes = 16 << 20

	batchRows  = 8192
	batchBytes = 1 << 20

	// With Prompt, how long after its first row a sample or a batch is cut short.
	sampleFor  = time.Second
	flushAfter = 50 * time.Millisecond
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
	DateOrder DateOrder
	// Quoting defaults to what the sample shows.
	Quoting Quoting
	// Types gives columns a type from [TypeNames], in place of the sampled one.
	Types map[string]string
	// Prompt is for a pipe whose rows should go on as they come. It puts a time
	// limit on the sample and on each batch.
	Prompt bool
}

// A Reader reads one file. Make it with [Sample], and pass it to [Agree] before
// reading.
type Reader struct {
	scanner *scanner
	pipe    *pipe // nil without Prompt
	// What the sample shows of each column, and would show with decimal commas.
	guesses, withComma []guess
	strays             []strays
	points             []points
	detected           bool   // the quoting, which the user did not give
	keptEscape         string // the place of the first \, under a header of IoTDB
	columns            []column
	builder            *array.RecordBuilder
}

var errEnough = errors.New("the time for the sample is up")

// ended stands for the rest of a pipe, once the time for the sample is up.
type ended struct{}

func (ended) Read([]byte) (int, error) { return 0, errEnough }

// Sample reads about so many bytes of a file, to learn its columns.
func Sample(name string, r io.Reader, size int, options Options) (*Reader, error) {
	r = transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	var slow *pipe
	if options.Prompt {
		slow = newPipe(r)
		r = slow
	}
	var seen bytes.Buffer
	sample := io.TeeReader(r, &seen)
	detect := options.Quoting == ""
	if detect {
		var err error
		options.Quoting, err = detectQuoting(name, sample, size, options, slow)
		if errors.Is(err, errEnough) {
			sample = ended{}
		} else if err != nil {
			return nil, err
		}
		sample = io.MultiReader(bytes.NewReader(seen.Bytes()), sample)
	}
	s, err := newScanner(name, sample, options)
	if err != nil {
		return nil, err
	}
	n, spelling := len(s.header), format{decimalComma: options.DecimalComma}
	reader := &Reader{pipe: slow, detected: detect, guesses: make([]guess, n), withComma: make([]guess, n), strays: make([]strays, n), points: make([]points, n)}
	for rows := 0; s.csv.InputOffset() < int64(size); rows++ {
		if rows == 1 {
			slow.after(sampleFor, func() error { return errEnough })
		}
		row, err := s.next()
		if errors.Is(err, io.EOF) || errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return nil, err
		}
		reader.noteEscapes(s, row)
		for i, cell := range row {
			if s.isText(i) {
				reader.guesses[i].addText()
				reader.withComma[i].addText()
				continue
			}
			reader.guesses[i].add(cell, spelling)
			reader.points[i].add(cell)
			reader.strays[i].add(cell, spelling, s.place)
			if g := &reader.withComma[i]; g.ruledOut&(1<<kindFloat) == 0 {
				g.add(cell, format{decimalComma: true})
			}
		}
	}
	slow.forget()
	reader.scanner, err = newScanner(name, io.MultiReader(&seen, r), options)
	return reader, err
}

// Schema returns the columns.
func (r *Reader) Schema() *arrow.Schema { return r.builder.Schema() }

// Notices says what may surprise a user about the rows read so far.
func (r *Reader) Notices() (notices []string) {
	s := r.scanner
	for i, strays := range r.strays {
		if expected, ok := strays.instead(); ok && !r.columns[i].forced && r.columns[i].kind == kindText {
			notices = append(notices, fmt.Sprintf("%s: column %q is text and not %s, because of %s", s.name, s.header[i], kinds[expected].name, strays.first))
		}
	}
	if notice := r.quotingNotice(); notice != "" {
		notices = append(notices, notice)
	}
	if s.blank > 0 {
		notices = append(notices, fmt.Sprintf("%s: rows with no value in any cell were left out: %d", s.name, s.blank))
	}
	return notices
}

// Each passes the rows to use, in batches that are valid during the call.
func (r *Reader) Each(use func(arrow.Record) error) error {
	rows, start := 0, int64(0)
	var failed error // of use
	flush := func() error {
		if r.pipe.forget(); rows > 0 {
			rec := r.builder.NewRecord()
			defer rec.Release()
			rows, failed = 0, use(rec)
		}
		return failed
	}
	for {
		row, err := r.scanner.next()
		if errors.Is(err, io.EOF) && failed == nil {
			return flush()
		} else if err != nil || failed != nil {
			return cmp.Or(failed, err)
		}
		for i, cell := range row {
			if !r.append(i, cell) {
				return r.misfit(i, cell)
			}
		}
		if rows++; rows == 1 {
			start = r.scanner.csv.InputOffset()
			r.pipe.after(flushAfter, flush)
		}
		if rows == batchRows || r.scanner.csv.InputOffset()-start >= batchBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
}

func (r *Reader) append(column int, cell string) bool {
	c, b := r.columns[column], r.builder.Field(column)
	if c.kind == kindText && (cell != "" || r.scanner.isText(column)) {
		b.(*array.StringBuilder).Append(cell)
		return true
	}
	if !c.forced && r.scanner.isText(column) {
		return false
	}
	if cell = strings.TrimSpace(cell); isMissing(cell) {
		b.AppendNull()
		return true
	}
	if c.kind == kindBytes {
		value, ok := parseBytes(cell)
		b.(*array.BinaryBuilder).Append(value)
		return ok
	}
	integer, number, ok := c.format.parse(c.kind, cell)
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(integer != 0)
	case *array.Int32Builder:
		b.Append(int32(integer))
	case *array.Float32Builder:
		b.Append(float32(number))
	case *array.Int64Builder:
		b.Append(integer)
	case *array.Float64Builder:
		b.Append(number)
	case *array.Date32Builder:
		b.Append(arrow.Date32(integer))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(integer))
	}
	return ok && (c.forced || !looksLikeACode(c.kind, cell))
}

// misfit suggests the narrowest type for both the column and the cell.
func (r *Reader) misfit(column int, cell string) error {
	c, name := r.columns[column], r.scanner.header[column]
	g := r.guesses[column]
	if r.scanner.isText(column) || c.kind == kindBytes {
		g.addText()
	} else if c.kind.isTime() && new(dateClues).fits(c.kind, strings.TrimSpace(cell)) {
		return r.scanner.errorf("%q is not spelled like the earlier dates of column %q; pass --date-order dmy or mdy, or else --type %s",
			cell, name, typeFlag(name, kindText))
	}
	if c.kind <= kindText {
		g.ruledOut |= 1<<(c.kind+1) - 1 // the column's kind, and all before it
	}
	g.add(cell, c.format)
	fix := "--type " + typeFlag(name, g.kind())
	if _, _, ok := (format{decimalComma: true}).parse(kindFloat, strings.TrimSpace(cell)); ok && g.kind() == kindText && strings.Contains(cell, ",") {
		fix = "--decimal-comma if that is a decimal mark, or else " + fix
	}
	return r.scanner.errorf("%.40q does not fit column %q, which is %s; pass %s", cell, name, kinds[c.kind].name, fix)
}
