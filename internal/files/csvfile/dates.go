package csvfile

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weir/weir/internal/files/cells"
)

// dateClues is what a column's dates with the year last show. Each is the first
// such cell, or empty.
type dateClues struct {
	either, dayFirst, monthFirst string // the orders in which it is a date
	shortYear                    string
}

// fits reports whether a cell is of a kind in some order, and notes in which.
func (c *dateClues) fits(k cells.Kind, cell string) bool {
	if _, ok := (cells.Format{}).Parse(k, cell); ok {
		return true
	}
	_, day := cells.Format{Order: cells.DayFirst}.Parse(k, cell)
	_, month := cells.Format{Order: cells.MonthFirst}.Parse(k, cell)
	var clue dateClues
	switch cell = strings.Clone(cell); {
	case day && month:
		clue.either = cell
	case day:
		clue.dayFirst = cell
	case month:
		clue.monthFirst = cell
	default:
		return false
	}
	if cells.HasShortYear(cell) {
		clue.shortYear = cell
	}
	c.merge(clue)
	return true
}

func (c *dateClues) merge(more dateClues) {
	*c = dateClues{
		cmp.Or(c.either, more.either), cmp.Or(c.dayFirst, more.dayFirst),
		cmp.Or(c.monthFirst, more.monthFirst), cmp.Or(c.shortYear, more.shortYear),
	}
}

// order settles how a column is read, given the user's choice if there is one. Its
// error goes on from the column's name.
func (c *dateClues) order(chosen cells.DateOrder) (cells.DateOrder, error) {
	switch {
	case chosen == "" && c.shortYear != "":
		return "", fmt.Errorf("has the date %q, whose year has two digits; pass --date-order dmy or mdy to read it as 1969 to 2068", c.shortYear)
	case c.dayFirst != "" && c.monthFirst != "":
		return "", fmt.Errorf("has the day first in %q and the month first in %q; spell them alike", c.dayFirst, c.monthFirst)
	case chosen == cells.DayFirst && c.monthFirst != "", chosen == cells.MonthFirst && c.dayFirst != "":
		return "", fmt.Errorf("has the date %q, which is not %s; pass the other --date-order", c.dayFirst+c.monthFirst, chosen)
	case c.dayFirst != "":
		return cells.DayFirst, nil
	case c.monthFirst != "":
		return cells.MonthFirst, nil
	case chosen == "" && c.either != "":
		return "", fmt.Errorf("has dates such as %q, where the day or the month may be first; pass --date-order dmy or mdy", c.either)
	default:
		return chosen, nil
	}
}
