package cells

import (
	"errors"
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
func parseTime(k Kind, cell string, order DateOrder) (int64, bool) {
	date, clock, zone := splitTime(cell)
	if (zone != "") != (k >= Instant) || k == Date && clock != "" {
		return 0, false
	}
	t, ok := parseDate(date, order)
	if ok && clock != "" {
		var since time.Duration
		since, ok = parseClock(clock, zone)
		t = t.Add(since)
	}
	switch k {
	case Date:
		return t.Unix() / 86400, ok
	case LocalTime, Instant:
		return t.UnixMicro(), ok && t.Nanosecond()%1000 == 0
	default:
		return t.UnixNano(), ok && time.Unix(0, t.UnixNano()).Equal(t)
	}
}

// splitTime takes the clock to begin with the digits before the first colon.
func splitTime(cell string) (date, clock, zone string) {
	before, _, ok := strings.Cut(cell, ":")
	if !ok {
		return cell, "", ""
	}
	start := strings.LastIndexAny(before, " T")
	if start < 0 {
		return cell, "", ""
	}
	date, clock = strings.TrimRight(cell[:start], ", "), cell[start+1:]
	if i := strings.IndexAny(clock, "Z+-UG"); i > 0 {
		clock, zone = strings.TrimSpace(clock[:i]), clock[i:]
	} else if i == 0 {
		return cell, "", ""
	}
	// West of Greenwich, IoTDB writes the fraction after the offset: 06:00:00-05:00.250.
	if n := len("-05:00"); len(zone) > n && zone[0] == '-' && zone[3] == ':' && zone[n] == '.' && AllDigits(zone[n+1:]) {
		clock, zone = clock+zone[n:], zone[:n]
	}
	return date, clock, zone
}

func parseDate(date string, order DateOrder) (time.Time, bool) {
	if t, ok := parseISODate(date); ok {
		return t, true
	} else if len(date) > 5 && AllDigits(date[:4]) && AllDigits(date[5:6]) {
		return parseAny(plainLayouts, date)
	}
	if strings.ContainsFunc(date, func(r rune) bool { return r >= 'A' }) {
		if t, ok := parseAny(namedLayouts, date); ok {
			return t, true
		}
	}
	return parseAny(orderedLayouts[order], date)
}

// parseISODate reads the usual spelling, in a third of the time that time.Parse takes.
func parseISODate(date string) (time.Time, bool) {
	if len(date) != len(time.DateOnly) || date[4] != '-' || date[7] != '-' || !AllDigits(date[:4]) || !AllDigits(date[5:7]) || !AllDigits(date[8:]) {
		return time.Time{}, false
	}
	pair := func(i int) int { return 10*int(date[i]-'0') + int(date[i+1]-'0') }
	month, day := time.Month(pair(5)), pair(8)
	t := time.Date(100*pair(0)+pair(2), month, day, 0, 0, 0, 0, time.UTC)
	const shortestMonth = 28
	return t, month >= time.January && month <= time.December && day >= 1 && (day <= shortestMonth || t.Day() == day)
}

// parseClock returns the time since midnight in UTC. A fraction may follow the seconds.
func parseClock(clock, zone string) (time.Duration, bool) {
	layouts := []string{"15:04:05", "15:04"}
	if !AllDigits(clock[len(clock)-1:]) {
		clock, layouts = strings.ToUpper(clock), []string{"3:04:05 PM", "3:04 PM", "3:04:05PM", "3:04PM"}
	}
	t, ok := parseAny(layouts, clock)
	ok = ok && !finerThanNanoseconds(clock)
	if ok && zone != "" && zone != "Z" && zone != "UTC" && zone != "GMT" {
		var there time.Time
		there, ok = parseAny(zoneLayouts, zone)
		_, offset := there.Zone()
		t = t.Add(-time.Duration(offset) * time.Second)
	}
	return t.Sub(time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)), ok
}

// finerThanNanoseconds reports whether a clock has digits that package time would cut off.
func finerThanNanoseconds(clock string) bool {
	const longest = len("0:00:00.123456789")
	if len(clock) <= longest {
		return false
	}
	fraction := clock[strings.IndexAny(clock, ".,")+1:]
	return len(strings.TrimRight(fraction, "0 APM")) > 9
}

// HasShortYear reports whether a date with the year last gives only two digits of it.
func HasShortYear(cell string) bool {
	date, _, _ := splitTime(cell)
	return !AllDigits(date[len(date)-4:])
}

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
