package files

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/files/cells"
)

// Flags say how to read text as values. They are the same for the commands and for the gateway.
type Flags struct {
	// Options has what they say, after Resolve. Its other fields are the caller's to set.
	Options Options

	delimiter string
	types     []string
}

// Register adds them to a set.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.types, "type", nil, "read a column of CSV, JSON Lines or folder names as a type, written `COLUMN=TYPE`: "+strings.Join(cells.Names(), ", "))
	flags.StringVar(&f.delimiter, "delimiter", "", "`character` between CSV cells, or 'tab' (default from the header)")
	flags.IntVar(&f.Options.CSV.SkipRows, "skip-rows", 0, "number of `lines` above the CSV header")
	flags.BoolVar(&f.Options.CSV.DecimalComma, "decimal-comma", false, "read 1,5 in CSV as one and a half")
	flags.Var(&f.Options.CSV.Quoting, "quoting", "read quotes and backslashes in CSV as standard, or as iotdb exports them (default from the rows)")
	flags.Var(&f.Options.CSV.DateOrder, "date-order", "read 01/02/2024 in CSV as dmy or mdy (default from the column, if it shows)")
}

// Resolve checks them, once they are parsed.
func (f *Flags) Resolve() error {
	switch d := f.delimiter; {
	case d == "tab" || d == `\t`:
		f.Options.CSV.Delimiter = '\t'
	case utf8.RuneCountInString(d) > 1 || strings.ContainsAny(d, "\"\r\n"):
		return errors.New("--delimiter takes one character other than a quote, or 'tab'")
	case d != "":
		f.Options.CSV.Delimiter, _ = utf8.DecodeRuneInString(d)
	}
	f.Options.Types = map[string]cells.Kind{}
	for _, pair := range f.types {
		i := strings.LastIndex(pair, "=")
		kind, ok := cells.Named(pair[i+1:])
		if i < 0 || !ok {
			return fmt.Errorf("write --type as COLUMN=TYPE, with one of %s", strings.Join(cells.Names(), ", "))
		}
		f.Options.Types[pair[:i]] = kind
	}
	return nil
}
