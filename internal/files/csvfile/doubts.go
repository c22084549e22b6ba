package csvfile

import (
	"fmt"
	"regexp"
	"strings"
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
}

// dressedNumber matches numbers with grouped digits, a currency, a percent sign or
// an accountant's minus.
var dressedNumber = func() *regexp.Regexp {
	const number = `\d[\d.,]*`
	return regexp.MustCompile(`^(-?[1-9]\d{0,2}([,.' \x{a0}\x{202f}]\d{3})+([.,]\d+)?|-?\p{Sc} ?-?` + number +
		`|-?` + number + `[ \x{a0}]?[%\p{Sc}]|−` + number + `|\(` + number + `\)|` + number + `-)$`)
}()

func (s *strays) add(cell string, f format, place func() string) {
	if s.count > maxStrays {
		return
	}
	with := s.rest
	if with.add(cell, f); with.kind() != kindText || with.values == s.rest.values {
		s.rest = with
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

// instead returns the kind that a user may have expected, if there is one.
func (s *strays) instead() (kind, bool) {
	if s.dressed && s.count == 0 {
		return kindFloat, true
	}
	return s.rest.kind(), s.count > 0 && s.count <= maxStrays && s.rest.values >= 5*s.count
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
