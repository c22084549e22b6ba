package parquetfile

import (
	"errors"
	"fmt"

	"github.com/weir/weir"
)

// A fault is an error on its way up as a panic. Damage causes those too, as when a length
// points outside its page.
type fault struct{ error }

func fail(err error) { panic(fault{err}) }

func must[T any](v T, err error) T {
	if err != nil {
		fail(err)
	}
	return v
}

// valid is must for what the library says of a file's bytes.
func valid[T any](v T, err error) T {
	if err != nil {
		fail(corrupt("%v", err))
	}
	return v
}

// guard turns a panic into an error. One that is no fault is described by other.
func guard(err *error, other func(format string, args ...any) error) {
	switch p := recover().(type) {
	case nil:
	case fault:
		*err = p.error
	default:
		*err = other("%v", p)
	}
}

// inColumn runs work, and names a column if that fails.
func inColumn(name string, other func(string, ...any) error, work func()) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("column %q: %w", name, err)
		}
	}()
	defer guard(&err, other)
	work()
	return nil
}

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: not valid Parquet: %s", weir.ErrCorrupt, fmt.Sprintf(format, args...))
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errors.ErrUnsupported, fmt.Sprintf(format, args...))
}

func unwritable(format string, args ...any) error {
	return fmt.Errorf("cannot write Parquet: %s", fmt.Sprintf(format, args...))
}

func cannotHold(format string, args ...any) error {
	return unsupported("Parquet cannot hold %s; choose --format arrow", fmt.Sprintf(format, args...))
}
