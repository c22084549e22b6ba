package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// An Output is a file that appears only when it is complete.
type Output struct {
	*os.File
	path  string // empty if File is written in place
	force bool
}

// NewOutput begins a file. One that exists is an error, unless force is set. A
// device or a named pipe cannot be replaced, and is written in place.
func NewOutput(path string, force bool) (*Output, error) {
	o := new(Output)
	switch info, err := os.Stat(path); {
	case err == nil && info.IsDir():
		return nil, fmt.Errorf("%s is a folder; name a file with --out", path)
	case err == nil && !info.Mode().IsRegular():
		o.File, err = os.OpenFile(path, os.O_WRONLY, 0)
		return o, err
	case err == nil && !force:
		return nil, errExists(path)
	case err == nil && isMountPoint(path):
		return nil, errMounted(path)
	}
	file, err := os.Create(stagingBeside(path))
	if err != nil {
		return nil, errUnwritable(path, reason(err))
	}
	return &Output{file, path, force}, nil
}

func errUnwritable(path string, cause error) error {
	return fmt.Errorf("cannot write %s: %w; choose another --out", path, cause)
}

func errExists(path string) error {
	return fmt.Errorf("%s already exists; pass --force to replace it", path)
}

func errMounted(path string) error {
	return fmt.Errorf("%s is mounted by itself, and cannot be replaced; mount its folder instead, or choose another --out", path)
}

func stagingBeside(path string) string {
	return filepath.Join(filepath.Dir(path), stagingPrefix+rand.Text())
}

// isMountPoint reports whether a file is mounted by itself, as 'docker run -v FILE:FILE'
// does. Renaming over it would fail only after all the work. A hard link tells at once,
// since none may cross a mount, even within one file system.
func isMountPoint(path string) bool {
	link := stagingBeside(path)
	err := os.Link(path, link)
	if err == nil {
		_ = os.Remove(link)
	}
	return errors.Is(err, syscall.EXDEV)
}

// InPlace reports whether a reader may see the file before it is complete.
func (o *Output) InPlace() bool { return o.path == "" }

// Commit puts the file in its place.
func (o *Output) Commit() error {
	if err := o.Close(); err != nil || o.InPlace() {
		return err
	}
	if _, err := os.Lstat(o.path); err == nil && !o.force {
		return errExists(o.path) // it was made meanwhile
	}
	if err := os.Rename(o.Name(), o.path); err != nil {
		return errUnwritable(o.path, errors.Unwrap(err)) // without the name of the staging file
	}
	return nil
}

// Discard removes the file, unless it has been committed.
func (o *Output) Discard() {
	_ = o.Close()
	if !o.InPlace() {
		_ = os.Remove(o.Name())
	}
}
