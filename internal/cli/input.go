package cli

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/files"
	"github.com/weir/weir/internal/files/cells"
)

// inputFlags say how to read files.
type inputFlags struct {
	options   files.Options
	delimiter string
	types     []string
}

func (f *inputFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.options.UnionByName, "union-by-name", false, "fill the columns that an input lacks with nulls")
	flags.BoolVar(&f.options.PathColumns, "path-columns", false, "make a column of every KEY=VALUE folder in an input's path (default only of those inside a folder that is named)")
	flags.StringArrayVar(&f.types, "type", nil, "read a column of CSV, JSON Lines or folder names as a type, written `COLUMN=TYPE`: "+strings.Join(cells.Names(), ", "))
	flags.StringVar(&f.delimiter, "delimiter", "", "`character` between CSV cells, or 'tab' (default from the header)")
	flags.IntVar(&f.options.CSV.SkipRows, "skip-rows", 0, "number of `lines` above the CSV header")
	flags.BoolVar(&f.options.CSV.DecimalComma, "decimal-comma", false, "read 1,5 in CSV as one and a half")
	flags.Var(&f.options.CSV.Quoting, "quoting", "read quotes and backslashes in CSV as standard, or as iotdb exports them (default from the rows)")
	flags.Var(&f.options.CSV.DateOrder, "date-order", "read 01/02/2024 in CSV as dmy or mdy (default from the column, if it shows)")
}

func (f *inputFlags) open(ctx context.Context, paths []string, streams Streams) (_ *files.Table, err error) {
	if len(paths) == 0 {
		return nil, usagef("name at least one input file, or - for standard input")
	} else if i := slices.Index(paths, "-"); i >= 0 && slices.Contains(paths[i+1:], "-") {
		return nil, usagef("standard input can be read only once")
	}
	switch d := f.delimiter; {
	case d == "tab" || d == `\t`:
		f.options.CSV.Delimiter = '\t'
	case utf8.RuneCountInString(d) > 1 || strings.ContainsAny(d, "\"\r\n"):
		return nil, usagef("--delimiter takes one character other than a quote, or 'tab'")
	case d != "":
		f.options.CSV.Delimiter, _ = utf8.DecodeRuneInString(d)
	}
	if f.options.Types, err = f.kinds(); err != nil {
		return nil, err
	}
	return files.Open(ctx, paths, streams.In, f.options)
}

// kinds returns what --type says.
func (f *inputFlags) kinds() (map[string]cells.Kind, error) {
	kinds := map[string]cells.Kind{}
	for _, pair := range f.types {
		i := strings.LastIndex(pair, "=")
		kind, ok := cells.Named(pair[i+1:])
		if i < 0 || !ok {
			return nil, usagef("write --type as COLUMN=TYPE, with one of %s", strings.Join(cells.Names(), ", "))
		}
		kinds[pair[:i]] = kind
	}
	return kinds, nil
}
