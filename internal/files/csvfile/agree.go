package csvfile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

// A column says how one is read, in all files of a table.
type column struct {
	kind   kind
	format format
	forced bool // the kind was given, and not sampled
}

// Agree gives the files of one table the same schema, which suits all samples.
// Names are spelled as in the first file.
func Agree(readers []*Reader, options Options) error {
	first := readers[0]
	header := first.scanner.header
	for _, r := range readers[1:] {
		if err := sameHeader(r.scanner, first.scanner); err != nil {
			return err
		}
	}
	given, err := givenKinds(header, options.Types)
	if err != nil {
		return err
	}

	columns, fields := make([]column, len(header)), make([]arrow.Field, len(header))
	for i, name := range header {
		c := &columns[i]
		c.kind, c.forced = given[i]
		if err := c.settle(i, readers, options); err != nil {
			return err
		}
		fields[i] = arrow.Field{Name: name, Type: kinds[c.kind].dtype, Nullable: true}
	}
	schema := arrow.NewSchema(fields, nil)
	for _, r := range readers {
		r.columns, r.builder = columns, array.NewRecordBuilder(memory.DefaultAllocator, schema)
	}
	return nil
}

// settle finds what the user has not said about column i.
func (c *column) settle(i int, readers []*Reader, options Options) error {
	var all, withComma guess
	var dated, declaring *scanner // the first file with such dates, or with a type in its header
	name, byUser := readers[0].scanner.header[i], c.forced
	exported := false // by IoTDB
	for _, r := range readers {
		exported = exported || r.scanner.iotdb != nil
		all.merge(r.guesses[i])
		withComma.merge(r.withComma[i])
		if dated == nil && all.dates != (dateClues{}) {
			dated = r.scanner
		}
		if k, ok := r.scanner.declared[i]; ok && !byUser {
			if declaring != nil && k != c.kind {
				return fmt.Errorf("column %q is %s in %s, and %s in %s; choose with --type %s",
					name, kinds[c.kind].name, declaring.name, kinds[k].name, r.scanner.name, typeFlag(name, kindText))
			}
			declaring, c.kind, c.forced = r.scanner, k, true
		}
	}
	c.format.decimalComma = options.DecimalComma
	if !c.forced {
		c.kind = all.kind()
	}
	if !c.forced && exported && all.values > 0 && all.hex == all.values {
		c.kind = kindBytes // an export would have quoted text
	}
	c.format.bareDates = c.forced
	if !c.forced && c.kind == kindText && withComma.kind() == kindFloat {
		r := readers[slices.IndexFunc(readers, func(r *Reader) bool { return r.guesses[i].values > 0 && r.guesses[i].kind() == kindText })]
		return fmt.Errorf("%s: column %q has commas among its digits; pass --decimal-comma if they are decimal marks, or else --type %s",
			r.scanner.name, name, typeFlag(name, kindText))
	}
	if !c.forced && c.kind == kindFloat {
		if err := checkPoints(i, readers); err != nil {
			return err
		}
	}
	if c.kind.isTime() {
		var err error
		if c.format.order, err = all.dates.order(options.DateOrder); err != nil {
			return fmt.Errorf("%s: column %q %w, or else --type %s", dated.name, name, err, typeFlag(name, kindText))
		}
	}
	return nil
}

// checkPoints refuses a column of numbers that may be a thousand times too small.
func checkPoints(i int, readers []*Reader) error {
	var doubted *Reader
	for _, r := range readers {
		if r.points[i].decimal {
			return nil
		} else if doubted == nil && r.points[i].doubtful != "" && r.scanner.comma == ';' {
			doubted = r
		}
	}
	// Another column may show how the file writes its decimals.
	if doubted == nil || doubted.showsDecimalPoints() {
		return nil
	}
	name := doubted.scanner.header[i]
	return fmt.Errorf("%s: column %q has numbers such as %q, where the point may mark thousands; pass --type %s if it is a decimal mark, or else --type %s",
		doubted.scanner.name, name, doubted.points[i].doubtful, typeFlag(name, kindFloat), typeFlag(name, kindText))
}

func (r *Reader) showsDecimalPoints() bool {
	for i, p := range r.points {
		if p.decimal && r.guesses[i].kind() == kindFloat {
			return true
		}
	}
	return false
}

// sameName reports whether two names differ at most in letter case and spaces.
func sameName(a, b string) bool {
	return strings.EqualFold(strings.Join(strings.Fields(a), ""), strings.Join(strings.Fields(b), ""))
}

func sameHeader(s, first *scanner) error {
	const fix = "give files with the same columns in the same order"
	for i := range min(len(s.header), len(first.header)) {
		if !sameName(s.header[i], first.header[i]) {
			return fmt.Errorf("column %d is %q in %s, and %q in %s; %s", i+1, s.header[i], s.name, first.header[i], first.name, fix)
		}
	}
	if len(s.header) < len(first.header) {
		s, first = first, s
	}
	if n := len(first.header); n < len(s.header) {
		return fmt.Errorf("column %d is %q in %s, and %s has no more; %s", n+1, s.header[n], s.name, first.name, fix)
	}
	return nil
}

// givenKinds finds the columns of [Options.Types]. An exact name wins over a like one.
func givenKinds(header []string, types map[string]string) (map[int]kind, error) {
	given := map[int]kind{}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		k, err := kindNamed(types[name])
		if err != nil {
			return nil, err
		}
		exact, found := slices.Contains(header, name), false
		for i, column := range header {
			if column == name || !exact && sameName(column, name) {
				given[i], found = k, true
			}
		}
		if !found {
			return nil, fmt.Errorf("--type names the column %q; choose from %q", name, header)
		}
	}
	return given, nil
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
