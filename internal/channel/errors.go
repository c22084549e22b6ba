package channel

import (
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir"
)

// Cause makes the argument of an Abort safe to hand to a caller: never nil, and
// never an error that would pass for the end of the data or a cue to try again.
func Cause(err error) error {
	switch {
	case err == nil:
		return weir.ErrAborted
	case errors.Is(err, io.EOF), errors.Is(err, weir.ErrFull), errors.Is(err, weir.ErrEmpty):
		flat := flatError{text: weir.ErrAborted.Error() + ": " + err.Error(), wrapped: []error{weir.ErrAborted}}
		if coded, ok := errors.AsType[*weir.CodeError](err); ok {
			flat.wrapped = append(flat.wrapped, coded)
		}
		return &flat
	default:
		return err
	}
}

// A flatError has the text of another error, and wraps only some of what that does.
type flatError struct {
	text    string
	wrapped []error
}

func (e *flatError) Error() string   { return e.text }
func (e *flatError) Unwrap() []error { return e.wrapped }

// Aborted returns the error of an end whose other end stopped with cause.
func Aborted(cause error) error {
	if errors.Is(cause, weir.ErrAborted) {
		return cause
	}
	return fmt.Errorf("%w: %w", weir.ErrAborted, cause)
}

// ErrOtherExchange is the error of two ends with different fingerprints of their exchange.
var ErrOtherExchange = fmt.Errorf("%w about the exchange: give every task the same Exchange value", weir.ErrMismatch)
