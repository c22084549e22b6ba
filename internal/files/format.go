package files

import (
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/arrowipc"
)

// A Format is a kind of output, named as its files' extension. It is a flag's value.
type Format string

// The formats.
const (
	ArrowFile   Format = "arrow"
	ArrowStream Format = "arrows"
)

var formats = []Format{ArrowFile, ArrowStream}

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

// NewWriter begins a table.
func (f Format) NewWriter(w io.Writer, schema *arrow.Schema) (Writer, error) {
	if f == ArrowStream {
		return arrowipc.NewStreamWriter(w, schema)
	}
	return arrowipc.NewFileWriter(w, schema)
}
