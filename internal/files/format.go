package files

import (
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/files/csvfile"
	"github.com/weir/weir/internal/files/parquetfile"
)

// A Format is a kind of output, named as its files' extension. It is a flag's value.
type Format string

// The formats.
const (
	ArrowFile   Format = "arrow"
	ArrowStream Format = "arrows"
	Parquet     Format = "parquet"
	CSV         Format = "csv"
)

var formats = []Format{ArrowFile, ArrowStream, Parquet, CSV}

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (f *Format) Type() string { return "format" }

// Set accepts a format's name.
func (f *Format) Set(name string) error {
	if !slices.Contains(formats, Format(name)) {
		return fmt.Errorf("choose from %v", formats)
	}
	*f = Format(name)
	return nil
}

// A Writer writes a table. Its output is complete only after Close, which leaves
// the underlying writer open.
type Writer interface {
	Write(arrow.Record) error
	Close() error
}

// The Parquet files of a run share rowGroupBytes for the rows that wait in them,
// down to a size below which a footer would grow as fast as the rows do.
const (
	rowGroupBytes    = 32 << 20
	minRowGroupBytes = 64 << 10
)

// Writers makes the writers of one run. The zero value works.
type Writers struct{ CSV csvfile.Writing }

// New begins a table, which is one of so many being written at once. It fails if
// the format cannot hold a column.
func (ws *Writers) New(format Format, w io.Writer, schema *arrow.Schema, tables int) (Writer, error) {
	switch format {
	case ArrowStream:
		return arrowipc.NewStreamWriter(w, schema)
	case Parquet:
		return parquetfile.NewWriter(w, schema, max(rowGroupBytes/tables, minRowGroupBytes))
	case CSV:
		return ws.CSV.NewWriter(w, schema)
	default:
		return newWideFile(w, schema)
	}
}
