package csvfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/files/cells"
)

// A column says how one is read, in all the files of a table that have it.
type column struct {
	name    string // as the first of them spells it
	kind    cells.Kind
	format  cells.Format
	forced  bool // the kind was given, and not sampled
	untyped bool // the kind is text for want of any value
	places  []place
}

// A place is a column of one file.
type place struct {
	*Reader
	index int
}

func (p place) sample() *sample { return &p.samples[p.index] }

// Agree gives the columns that the files of one table share the same names and types, which
// suit all samples. types overrules the samples.
func Agree(readers []*Reader, types map[string]cells.Kind, options Options) error {
	columns := match(readers)
	for _, name := range slices.Sorted(maps.Keys(types)) {
		force(columns, name, types[name])
	}
	for _, c := range columns {
		if err := c.settle(options); err != nil {
			return err
		}
	}
	for _, r := range readers {
		var fields []arrow.Field
		for _, c := range r.columns {
			fields = append(fields, arrow.Field{Name: c.name, Type: c.kind.Type(), Nullable: true})
		}
		r.schema = arrow.NewSchema(fields, nil)
	}
	return nil
}

// match gives each reader its columns, and returns them all. Names may differ in letter case and
// spaces. Where one file has several alike, the exact name wins, and then the order.
func match(readers []*Reader) (all []*column) {
	alike := map[string][]*column{}
	for _, r := range readers {
		r.columns = make([]*column, len(r.header))
		for _, exactly := range []bool{true, false} {
			for i, name := range r.header {
				known := alike[folded(name)]
				free := slices.IndexFunc(known, func(c *column) bool {
					return c.places[len(c.places)-1].Reader != r && (c.name == name || !exactly)
				})
				switch {
				case r.columns[i] != nil, free < 0 && exactly:
					continue
				case free >= 0:
					r.columns[i] = known[free]
				default:
					r.columns[i] = &column{name: name}
					all, alike[folded(name)] = append(all, r.columns[i]), append(known, r.columns[i])
				}
				r.columns[i].places = append(r.columns[i].places, place{r, i})
			}
		}
	}
	return all
}

// folded returns a name without what may differ between files: letter case and spaces.
func folded(name string) string { return strings.ToLower(strings.Join(strings.Fields(name), "")) }

// SameName reports whether two names differ at most in letter case and spaces.
func SameName(a, b string) bool { return folded(a) == folded(b) }

// force gives a kind to the columns with a name. An exact name wins over a like one.
func force(columns []*column, name string, k cells.Kind) {
	exact := slices.ContainsFunc(columns, func(c *column) bool { return c.name == name })
	for _, c := range columns {
		if c.name == name || !exact && SameName(c.name, name) {
			c.kind, c.forced = k, true
		}
	}
}

// settle finds what the user has not said about a column.
func (c *column) settle(options Options) error {
	var all, withComma guess
	var dated, declaring string // the first file with such dates, or with a type in its header
	byUser, exported := c.forced, false
	for _, p := range c.places {
		exported = exported || p.exported
		all.merge(p.sample().guess)
		withComma.merge(p.sample().withComma)
		if dated == "" && all.dates != (dateClues{}) {
			dated = p.name
		}
		if k, ok := p.declared[p.index]; ok && !byUser {
			if declaring != "" && k != c.kind {
				return fmt.Errorf("column %q is %s in %s, and %s in %s; choose with %s", c.name, c.kind, declaring, k, p.name, cells.Text.Flag(c.name))
			}
			declaring, c.kind, c.forced = p.name, k, true
		}
	}
	c.format = cells.Format{DecimalComma: options.DecimalComma, BareDates: c.forced}
	if !c.forced {
		c.kind, c.untyped = all.kind(), all.values == 0
	}
	if !c.forced && exported && all.values > 0 && all.hex == all.values {
		c.kind = cells.Bytes // an export would have quoted text
	}
	if !c.forced && c.kind == cells.Text && withComma.kind() == cells.Float {
		p := c.places[slices.IndexFunc(c.places, func(p place) bool { return p.sample().guess.values > 0 && p.sample().guess.kind() == cells.Text })]
		return fmt.Errorf("%s: column %q has commas among its digits; pass --decimal-comma if they are decimal marks, or else %s", p.name, c.name, cells.Text.Flag(c.name))
	}
	if !c.forced && c.kind == cells.Float {
		return c.checkPoints()
	}
	if c.kind.IsTime() {
		var err error
		if c.format.Order, err = all.dates.order(options.DateOrder); err != nil {
			return fmt.Errorf("%s: column %q %w, or else %s", dated, c.name, err, cells.Text.Flag(c.name))
		}
	}
	return nil
}

// checkPoints refuses a column of numbers that may be a thousand times too small.
func (c *column) checkPoints() error {
	var doubted place
	for _, p := range c.places {
		if p.sample().points.decimal {
			return nil
		} else if doubted.Reader == nil && p.sample().points.doubtful != "" && p.comma == ';' {
			doubted = p
		}
	}
	// Another column may show how the file writes its decimals.
	showsDecimals := func(s sample) bool { return s.points.decimal && s.guess.kind() == cells.Float }
	if doubted.Reader == nil || slices.ContainsFunc(doubted.samples, showsDecimals) {
		return nil
	}
	return fmt.Errorf("%s: column %q has numbers such as %q, where the point may mark thousands; pass %s if it is a decimal mark, or else %s",
		doubted.name, c.name, doubted.sample().points.doubtful, cells.Float.Flag(c.name), cells.Text.Flag(c.name))
}
