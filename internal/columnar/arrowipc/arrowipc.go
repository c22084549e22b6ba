// Package arrowipc reads and writes Arrow's IPC stream and file formats.
//
// The Arrow library converts schemas, with the corrections of mend.go. Batches are handled here, because the
// library's reader allocates whatever a message declares, checks no offsets and
// takes a cut-off stream for a whole one, and its writer corrupts batches with
// several dictionaries of views. Decoded arrays point into the bytes given.
package arrowipc

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/weir/weir"
)

var (
	errCutOff       = corrupt("it is cut off")
	errNoSchema     = corrupt("it does not begin with a schema")
	errBodyTooLarge = fmt.Errorf("%w: an Arrow batch is over the limit of 2 GiB; write smaller batches", weir.ErrTooLarge)
)

// guard, deferred, reports a panic over bad bytes as an error. Flatbuffer
// accessors and Arrow's constructors have no other way to refuse.
func guard(err *error) {
	switch p := recover().(type) {
	case nil:
	case runtime.Error:
		*err = corrupt("its metadata points outside itself")
	default:
		*err = corrupt("%v", p)
	}
}

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: not valid Arrow IPC: %s", weir.ErrCorrupt, fmt.Sprintf(format, args...))
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errors.ErrUnsupported, fmt.Sprintf(format, args...))
}
