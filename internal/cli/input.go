package cli

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/files"
	"github.com/weir/weir/internal/files/csvfile"
)

// inputFlags say how to read files.
type inputFlags struct {
	csv       csvfile.Options
	delimiter string
	types     []string
}

func (f *inputFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.types, "type", nil, "read a CSV column as a type, written `COLUMN=TYPE`: "+strings.Join(csvfile.TypeNames(), ", "))
	flags.StringVar(&f.delimiter, "delimiter", "", "`character` between CSV cells, or 'tab' (default from the header)")
	flags.IntVar(&f.csv.SkipRows, "skip-rows", 0, "number of `lines` above the CSV header")
	flags.BoolVar(&f.csv.DecimalComma, "decimal-comma", false, "read 1,5 in CSV as one and a half")
	flags.Var(&f.csv.Quoting, "quoting", "read quotes and backslashes in CSV as standard, or as iotdb exports them (default from the rows)")
	flags.Var(&f.csv.DateOrder, "date-order", "read 01/02/2024 in CSV as dmy or mdy (default from the column, if it shows)")
}

func (f *inputFlags) open(ctx context.Context, paths []string, streams Streams) (*files.Table, error) {
	if len(paths) == 0 {
		return nil, usagef("name at least one input file, or - for standard input")
	} else if i := slices.Index(paths, "-"); i >= 0 && slices.Contains(paths[i+1:], "-") {
		return nil, usagef("standard input can be read only once")
	}
	switch d := f.delimiter; {
	case d == "tab" || d == `\t`:
		f.csv.Delimiter = '\t'
	case utf8.RuneCountInString(d) > 1 || strings.ContainsAny(d, "\"\r\n"):
		return nil, usagef("--delimiter takes one character other than a quote, or 'tab'")
	case d != "":
		f.csv.Delimiter, _ = utf8.DecodeRuneInString(d)
	}
	f.csv.Types = map[string]string{}
	for _, pair := range f.types {
		i := strings.LastIndex(pair, "=")
		if i < 0 || !slices.Contains(csvfile.TypeNames(), pair[i+1:]) {
			return nil, usagef("write --type as COLUMN=TYPE, with one of %s", strings.Join(csvfile.TypeNames(), ", "))
		}
		f.csv.Types[pair[:i]] = pair[i+1:]
	}
	return files.Open(ctx, paths, streams.In, f.csv)
}
