// Package csvfile reads CSV into Arrow records, with types taken from a sample.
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
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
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
	format  format
	guesses []guess
	strays  []strays
	kinds   []kind
	forced  []bool
	builder *array.RecordBuilder
}

var errEnough = errors.New("the time for the sample is up")

// Sample reads about so many bytes of a file, to learn its columns.
func Sample(name string, r io.Reader, size int, options Options) (*Reader, error) {
	r = transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	var slow *pipe
	if options.Prompt {
		slow = newPipe(r)
		r = slow
	}
	var seen bytes.Buffer
	s, err := newScanner(name, io.TeeReader(r, &seen), options)
	if err != nil {
		return nil, err
	}
	reader := &Reader{pipe: slow, format: format{options.DecimalComma}, guesses: make([]guess, len(s.header)), strays: make([]strays, len(s.header))}
	withComma := make([]guess, len(s.header))
	for rows := 0; seen.Len() < size; rows++ {
		if rows == 1 {
			slow.after(sampleFor, func() error { return errEnough })
		}
		row, err := s.next()
		if errors.Is(err, io.EOF) || errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return nil, err
		}
		for i, cell := range row {
			reader.strays[i].add(cell, reader.format, s.place)
			if reader.guesses[i].add(cell, reader.format); s.csv.Comma != ',' {
				withComma[i].add(cell, format{decimalComma: true})
			}
		}
	}
	slow.forget()
	for i, column := range s.header {
		if _, forced := options.Types[column]; !forced && withComma[i].kind() == kindFloat && reader.guesses[i].kind() == kindText {
			return nil, fmt.Errorf("%s: column %q has commas among its digits; pass --decimal-comma if they are decimal marks, or else --type %s",
				name, column, typeFlag(column, kindText))
		}
	}
	reader.scanner, err = newScanner(name, io.MultiReader(&seen, r), options)
	return reader, err
}

var plainWord = regexp.MustCompile(`^[\w.-]+$`)

// typeFlag returns the value of --type, quoted if a shell needs that.
func typeFlag(column string, k kind) string {
	value := column + "=" + kinds[k].name
	if !plainWord.MatchString(column) {
		return fmt.Sprintf("%q", value)
	}
	return value
}

// Agree gives the files of one table the same schema, which suits all samples.
func Agree(readers []*Reader, options Options) error {
	first := readers[0]
	header, guesses := first.scanner.header, slices.Clone(first.guesses)
	for _, r := range readers[1:] {
		if !slices.Equal(r.scanner.header, header) {
			return fmt.Errorf("%s has the columns %q, and %s has %q; give files with the same header",
				r.scanner.name, r.scanner.header, first.scanner.name, header)
		}
		for i, g := range r.guesses {
			guesses[i] = guess{guesses[i].ruledOut | g.ruledOut, guesses[i].values + g.values}
		}
	}
	for column := range options.Types {
		if !slices.Contains(header, column) {
			return fmt.Errorf("--type names the column %q; choose from %q", column, header)
		}
	}

	columns, forced, fields := make([]kind, len(header)), make([]bool, len(header)), make([]arrow.Field, len(header))
	for i, column := range header {
		columns[i] = guesses[i].kind()
		if name, ok := options.Types[column]; ok {
			var err error
			if columns[i], err = kindNamed(name); err != nil {
				return err
			}
			forced[i] = true
		}
		fields[i] = arrow.Field{Name: column, Type: kinds[columns[i]].dtype, Nullable: true}
	}
	schema := arrow.NewSchema(fields, nil)
	for _, r := range readers {
		r.kinds, r.forced, r.builder = columns, forced, array.NewRecordBuilder(memory.DefaultAllocator, schema)
	}
	return nil
}

// Schema returns the columns.
func (r *Reader) Schema() *arrow.Schema { return r.builder.Schema() }

// Notices says what may surprise a user about the rows read so far.
func (r *Reader) Notices() (notices []string) {
	s := r.scanner
	for i, strays := range r.strays {
		if strays.suspect() && !r.forced[i] {
			notices = append(notices, fmt.Sprintf("%s: column %q is text and not %s, because of %s", s.name, s.header[i], kinds[strays.rest.kind()].name, strays.first))
		}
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
	k, b := r.kinds[column], r.builder.Field(column)
	if k == kindText && cell != "" {
		b.(*array.StringBuilder).Append(cell)
		return true
	}
	if cell = strings.TrimSpace(cell); isMissing(cell) {
		b.AppendNull()
		return true
	}
	integer, number, ok := r.format.parse(k, cell)
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(integer != 0)
	case *array.Int64Builder:
		b.Append(integer)
	case *array.Float64Builder:
		b.Append(number)
	case *array.Date32Builder:
		b.Append(arrow.Date32(integer))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(integer))
	}
	return ok && (r.forced[column] || !looksLikeACode(k, cell))
}

// misfit suggests the narrowest type for both the column and the cell.
func (r *Reader) misfit(column int, cell string) error {
	g := r.guesses[column]
	g.ruledOut |= 1<<(r.kinds[column]+1) - 1
	g.add(cell, r.format)
	name := r.scanner.header[column]
	return r.scanner.errorf("%.40q does not fit column %q, which is %s; pass --type %s",
		cell, name, kinds[r.kinds[column]].name, typeFlag(name, g.kind()))
}
