package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/files/cells"
	"github.com/weir/weir/internal/files/lines"
)

// chunkValues bounds a chunk where objects are short and columns many, as each row has them all.
const chunkValues = 1 << 20

// objectStart also matches after a comment or a code fence, which is then refused for what it is.
var objectStart = regexp.MustCompile(`^((#|//|\x60{3}).*\n)*\s*\{\s*("|\}|$)`)

// IsText reports whether a text begins like a JSON object.
func IsText(head []byte) bool { return objectStart.Match(head) }

// Files reads the JSON Lines files of one table, which all get the same columns.
type Files struct {
	Schema  *arrow.Schema
	Notices []string

	sampler    Sampler
	chunkBytes int
}

// Sample reads about so many bytes of each file, to learn the columns.
func Sample(sources []*lines.Source, size int, types map[string]cells.Kind) (f *Files, err error) {
	f = &Files{sampler: Sampler{Types: types}}
	var rows, total int
	for _, source := range sources {
		if err := f.sample(source, size, func(row []byte) { rows, total = rows+1, total+len(row) }); err != nil {
			return nil, err
		}
	}
	if f.Schema, f.Notices, err = f.sampler.Schema(); err != nil {
		return nil, fmt.Errorf("%s: %w", sources[0].Name, err)
	}
	f.chunkBytes = min(lines.ChunkBytes, (1+chunkValues/f.sampler.root.count())*(1+total/max(rows, 1)))
	return f, nil
}

func (f *Files) sample(source *lines.Source, size int, added func(row []byte)) error {
	r, err := source.Sample()
	if err != nil {
		return fmt.Errorf("%s: %w", source.Name, err)
	}
	limited := &io.LimitedReader{R: r}
	text := bufio.NewReaderSize(limited, 64<<10)
	for line := 1; size > 0 && err == nil; line++ {
		var row []byte
		limited.N = lines.MaxRow
		row, err = text.ReadBytes('\n')
		switch size -= len(row); {
		case limited.N == 0:
			return fmt.Errorf("%s, line %d: a row of over %d MiB; each object must end with a line end", source.Name, line, lines.MaxRow>>20)
		case errors.Is(err, lines.ErrLate):
			return nil
		case err != nil && !errors.Is(err, io.EOF):
			return fmt.Errorf("%s: %w", source.Name, err)
		case isBlank(row):
			continue
		}
		if err := f.sampler.Add(row); err != nil {
			return fmt.Errorf("%s, line %d: %w", source.Name, line, err)
		}
		added(row)
		source.Hurry()
	}
	return nil
}

func isBlank(line []byte) bool { return len(bytes.TrimSpace(line)) == 0 }

// count returns how many arrays a column of this shape has, at most.
func (s *shape) count() int {
	n := 1
	for _, field := range s.fields {
		n += field.count()
	}
	return n
}

// Untyped reports whether a column is text only because the sample has no value for it.
func (f *Files) Untyped(column int) bool {
	name := f.Schema.Field(column).Name
	_, given := f.sampler.Types[name]
	return !given && f.sampler.root.byKey[name].sort == 0
}

// Each passes the rows of one file to use in order, in batches that are valid during the call.
// So many workers parse them.
func (f *Files) Each(source *lines.Source, workers int, use func(arrow.Record) error) error {
	parse := func(chunk lines.Chunk) (arrow.Record, error) {
		b, err := NewBuilder(f.Schema, f.sampler.Types)
		if err != nil {
			return nil, err
		}
		line := chunk.Line
		for row := range bytes.Lines(chunk.Text) {
			if line++; isBlank(row) {
				continue
			}
			if err := b.Append(row); err != nil {
				return nil, fmt.Errorf("%s, line %d: %w", source.Name, line, err)
			}
		}
		return b.NewRecord(), nil
	}
	return source.Each(lines.Parser{Size: f.chunkBytes, Parse: parse}, workers, use)
}
