package cli

import (
	"context"
	"slices"

	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/files"
)

// inputFlags say how to read files.
type inputFlags struct{ files.Flags }

func (f *inputFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.Options.UnionByName, "union-by-name", false, "fill the columns that an input lacks with nulls")
	flags.BoolVar(&f.Options.PathColumns, "path-columns", false, "make a column of every KEY=VALUE folder in an input's path (default only of those inside a folder that is named)")
	f.Register(flags)
}

func (f *inputFlags) open(ctx context.Context, paths []string, streams Streams) (*files.Table, error) {
	if len(paths) == 0 {
		return nil, usagef("name at least one input file, or - for standard input")
	} else if i := slices.Index(paths, "-"); i >= 0 && slices.Contains(paths[i+1:], "-") {
		return nil, usagef("standard input can be read only once")
	}
	if err := f.Resolve(); err != nil {
		return nil, usagef("%v", err)
	}
	return files.Open(ctx, paths, streams.In, f.Options)
}
