package csvfile

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// A DateOrder says how to read 01/02/2024. It is a flag's value.
type DateOrder string

// The orders. With the zero value, a column has to show its own.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

func (o *DateOrder) String() string { return string(*o) }

// Type names the flag's value in help.
func (o *DateOrder) Type() string { return "order" }

// Set accepts an order's name.
func (o *DateOrder) Set(name string) error {
	if *o = DateOrder(name); *o != DayFirst && *o != MonthFirst {
		return errors.New("choose dmy or mdy")
	}
	return nil
}

// The layouts of dates. Two digits are a year only where they follow two of the
// month, or a slash: 1.2.10 is more likely a version.
var (
	plainLayouts = []string{"2006-1-2", "2006/1/2", "2006.01.02"}
	namedLayouts = []string{
		"2 Jan 2006", "2-Jan-2006", "2/Jan/2006", "2 January 2006", "Jan 2, 2006", "Jan 2 2006",
		"January 2, 2006", "January 2 2006", "Mon, 2 Jan 2006", "Monday, January 2, 2006", "2006-Jan-2",
	}
	orderedLayouts = map[DateOrder][]string{
		DayFirst:   {"2/1/2006", "2.1.2006", "2-1-2006", "2/1/06", "02.01.06", "02-01-06", "2-Jan-06"},
		MonthFirst: {"1/2/2006", "1.2.2006", "1-2-2006", "1/2/06", "01.02.06", "01-02-06", "2-Jan-06"},
	}
	zoneLayouts = []string{"Z07:00", "Z0700", "Z07"}
)

// parseTime reads a date or a time in the unit of its kind. Without an order it
// takes only what cannot be misread.
func parseTime(k kind, cell string, order DateOrder) (int64, bool) {
	date, clock, zone := splitTime(cell)
	if (zone != "") != (k >= kindInstant) || k == kindDate && clock != "" {
		return 0, false
	}
	t, ok := parseDate(date, order)
	if ok && clock != "" {
		var since time.Duration
		since, ok = parseClock(clock, zone)
		t = t.Add(since)
	}
	switch k {
	case kindDate:
		return t.Unix() / 86400, ok
	case kindLocalTime, kindInstant:
		return t.UnixMicro(), ok && t.Nanosecond()%1000 == 0
	default:
		return t.UnixNano(), ok && time.Unix(0, t.UnixNano()).Equal(t)
	}
}

// splitTime takes the clock to begin with the digits before the first colon.
func splitTime(cell string) (date, clock, zone string) {
	before, _, ok := strings.Cut(cell, ":")
	start := strings.LastIndexAny(before, " T")
	if !ok || start < 0 {
		return cell, "", ""
	}
	date, clock = strings.TrimRight(cell[:start], ", "), cell[start+1:]
	if i := strings.IndexAny(clock, "Z+-UG"); i > 0 {
		clock, zone = strings.TrimSpace(clock[:i]), clock[i:]
	} else if i == 0 {
		return cell, "", ""
	}
	// West of Greenwich, IoTDB writes the fraction after the offset: 06:00:00-05:00.250.
	if n := len("-05:00"); len(zone) > n && zone[0] == '-' && zone[3] == ':' && zone[n] == '.' && allDigits(zone[n+1:]) {
		clock, zone = clock+zone[n:], zone[:n]
	}
	return date, clock, zone
}

func parseDate(date string, order DateOrder) (time.Time, bool) {
	layouts := orderedLayouts[order]
	if strings.ContainsFunc(date, func(r rune) bool { return r >= 'A' }) {
		if t, ok := parseAny(namedLayouts, date); ok {
			return t, true
		}
	} else if len(date) > 4 && allDigits(date[:4]) {
		layouts = plainLayouts
	}
	return parseAny(layouts, date)
}

// parseClock returns the time since midnight in UTC. A fraction may follow the seconds.
func parseClock(clock, zone string) (time.Duration, bool) {
	layouts := []string{"15:04:05", "15:04"}
	if !isDigit(clock[len(clock)-1]) {
		clock, layouts = strings.ToUpper(clock), []string{"3:04:05 PM", "3:04 PM", "3:04:05PM", "3:04PM"}
	}
	t, ok := parseAny(layouts, clock)
	if ok && zone != "" && zone != "Z" && zone != "UTC" && zone != "GMT" {
		var there time.Time
		there, ok = parseAny(zoneLayouts, zone)
		_, offset := there.Zone()
		t = t.Add(-time.Duration(offset) * time.Second)
	}
	return t.Sub(time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)), ok
}

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// dateClues is what a column's dates with the year last show. Each is the first
// such cell, or empty.
type dateClues struct {
	either, dayFirst, monthFirst string // the orders in which it is a date
	shortYear                    string
}

// fits reports whether a cell is of a kind in some order, and notes in which.
func (c *dateClues) fits(k kind, cell string) bool {
	if _, ok := parseTime(k, cell, ""); ok {
		return true
	}
	_, day := parseTime(k, cell, DayFirst)
	_, month := parseTime(k, cell, MonthFirst)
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
	if date, _, _ := splitTime(cell); !allDigits(date[len(date)-4:]) {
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
func (c *dateClues) order(chosen DateOrder) (DateOrder, error) {
	switch {
	case chosen == "" && c.shortYear != "":
		return "", fmt.Errorf("has the date %q, whose year has two digits; pass --date-order dmy or mdy to read it as 1969 to 2068", c.shortYear)
	case c.dayFirst != "" && c.monthFirst != "":
		return "", fmt.Errorf("has the day first in %q and the month first in %q; spell them alike", c.dayFirst, c.monthFirst)
	case chosen == DayFirst && c.monthFirst != "", chosen == MonthFirst && c.dayFirst != "":
		return "", fmt.Errorf("has the date %q, which is not %s; pass the other --date-order", c.dayFirst+c.monthFirst, chosen)
	case c.dayFirst != "":
		return DayFirst, nil
	case c.monthFirst != "":
		return MonthFirst, nil
	case chosen == "" && c.either != "":
		return "", fmt.Errorf("has dates such as %q, where the day or the month may be first; pass --date-order dmy or mdy", c.either)
	default:
		return chosen, nil
	}
}
