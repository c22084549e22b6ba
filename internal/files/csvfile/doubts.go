package csvfile

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/files/cells"
)

// maxStrays is how many cells of plain text may still look like mistakes.
const maxStrays = 3

// strays notices a column that is text only because of a few cells, such as a row
// of units or totals, or because its numbers are dressed for the eye. That is kept
// as it is, but the user should hear of it.
type strays struct {
	rest    guess // of the other cells
	count   int
	dressed bool
	first   string // with its place
	precise string // the first number with more digits than a float holds, with its place
}

// dressedNumber matches numbers with grouped digits, a currency, a percent sign or
// an accountant's minus.
var dressedNumber = func() *regexp.Regexp {
	const number = `\d[\d.,]*`
	return regexp.MustCompile(`^(-?[1-9]\d{0,2}([,.' \x{a0}\x{202f}]\d{3})+([.,]\d+)?|-?\p{Sc} ?-?` + number +
		`|-?` + number + `[ \x{a0}]?[%\p{Sc}]|−` + number + `|\(` + number + `\)|` + number + `-)$`)
}()

// add takes a cell, and the column's guess which has just taken it.
func (s *strays) add(cell string, all *guess, f cells.Format, place func() string) {
	if s.count > maxStrays {
		return
	} else if all.kind() != cells.Text { // no cell has strayed yet
		s.rest = *all
		return
	}
	with := s.rest
	if with.add(cell, f); with.kind() != cells.Text || with.values == s.rest.values {
		s.rest = with
		return
	}
	if isTooPrecise(strings.TrimSpace(cell), f) {
		if s.precise == "" {
			s.precise = fmt.Sprintf("%.40q on %s", cell, place())
		}
		return
	}
	if s.first == "" {
		s.first = fmt.Sprintf("%.40q on %s", cell, place())
	}
	if dressedNumber.MatchString(strings.TrimSpace(cell)) {
		s.dressed = true
	} else {
		s.count++
	}
}

// explain says why a column is text, if a user may have expected another kind.
func (s *strays) explain(column string) string {
	const because = "column %q is text and not %s, because of %s"
	switch {
	case s.precise != "" && s.first == "":
		return fmt.Sprintf(because+", which has more digits than that holds; pass %s to round it", column, cells.Float, s.precise, cells.Float.Flag(column))
	case s.dressed && s.count == 0:
		return fmt.Sprintf(because, column, cells.Float, s.first)
	case s.count > 0 && s.count <= maxStrays && s.rest.values >= 5*s.count:
		return fmt.Sprintf(because, column, s.rest.kind(), s.first)
	default:
		return ""
	}
}

// isTooPrecise reports whether a cell is a number that a float would round. A long integer
// does not count, as it is more likely an identifier.
func isTooPrecise(cell string, f cells.Format) bool {
	v, ok := f.Parse(cells.Float, cell)
	return ok && !cells.AllDigits(strings.TrimPrefix(cell, "-")) && !cells.Exact(cell, v.Float)
}

var pointedThousands = regexp.MustCompile(`^-?[1-9]\d{0,2}\.\d{3}$`)

// points notices numbers whose points may all mark thousands, as they do where
// spreadsheets save CSV with semicolons.
type points struct {
	doubtful string // the first such cell
	decimal  bool   // some point cannot mark thousands
}

func (p *points) add(cell string) {
	if p.decimal || !strings.Contains(cell, ".") {
		return
	}
	p.decimal = !pointedThousands.MatchString(strings.TrimSpace(cell))
	if p.doubtful == "" {
		p.doubtful = strings.Clone(cell)
	}
}

// rivals are the other separators that would split the header, and every row so far, just as evenly.
type rivals []rival

type rival struct {
	separator string
	count     int // in the header
}

// rivalsOf passes over those that the header has fewer of, unless they compete with the comma,
// which is also common in names and numbers.
func rivalsOf(chosen rune, header []byte) (all rivals) {
	bare := unquoted(header)
	most := bytes.Count(bare, []byte(string(chosen)))
	for _, other := range separators {
		if n := bytes.Count(bare, []byte(string(other))); other != chosen && n > 0 && (n == most || chosen == ',') {
			all = append(all, rival{string(other), n})
		}
	}
	return all
}

func (all *rivals) add(row []string) {
	*all = slices.DeleteFunc(*all, func(r rival) bool { return strings.Count(strings.Join(row, ""), r.separator) != r.count })
}

// check refuses a file that can be read in two ways.
func (all *rivals) check(d *dialect) error {
	if len(*all) == 0 {
		return nil
	}
	return fmt.Errorf("%s: either %q or %q may separate its cells; choose with --delimiter", d.name, string(d.comma), (*all)[0].separator)
}
