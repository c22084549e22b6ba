package csvfile

import (
	"errors"
	"io"

	"github.com/weir/weir/internal/files/cells"
	"github.com/weir/weir/internal/files/lines"
)

// A sample is what the first rows of one file show of a column.
type sample struct {
	guess     guess
	withComma guess // what they would show with decimal commas
	strays    strays
	points    points
}

// Sample reads about so many bytes of a file, to learn its columns.
func Sample(source *lines.Source, size int, options Options) (_ *Reader, err error) {
	r := &Reader{source: source, detected: options.Quoting == ""}
	if err := mendLineEnds(source); err != nil {
		return nil, err
	}
	if r.detected {
		if options.Quoting, err = detectQuoting(source, size, options); err != nil {
			return nil, err
		}
	}
	s, err := scanStart(source, options)
	if err != nil {
		return nil, err
	}
	r.dialect, r.samples = s.dialect, make([]sample, len(s.header))
	rows, spelling, place := 0, cells.Format{DecimalComma: options.DecimalComma}, s.place
	for ; s.csv.InputOffset() < int64(size); rows++ {
		row, err := s.next()
		if errors.Is(err, io.EOF) || errors.Is(err, lines.ErrLate) {
			break
		} else if err != nil {
			return nil, err
		}
		source.Hurry()
		r.noteEscapes(s, row)
		s.rivals.add(row)
		for i, cell := range row {
			r.samples[i].add(cell, s.isText(i), spelling, place)
		}
	}
	if rows == 0 {
		return r, nil
	}
	return r, s.rivals.check(s.dialect)
}

func (s *sample) add(cell string, isText bool, spelling cells.Format, place func() string) {
	if isText {
		s.guess.addText()
		s.withComma.addText()
		return
	}
	s.guess.add(cell, spelling)
	s.points.add(cell)
	s.strays.add(cell, &s.guess, spelling, place)
	if s.withComma.ruledOut&(1<<cells.Float) == 0 {
		s.withComma.add(cell, cells.Format{DecimalComma: true})
	}
}
