package cli

import (
	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/files"
)

// outputFlags say how to write files, whatever their format.
type outputFlags struct{ files.Writers }

func (f *outputFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.CSV.Raw, "raw-csv", false, "in CSV output, put no ' before text that a spreadsheet would run as a formula")
}
