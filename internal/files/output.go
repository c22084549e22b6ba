package files

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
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
	}
	file, err := os.Create(filepath.Join(filepath.Dir(path), stagingPrefix+rand.Text()))
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w; choose another --out", path, reason(err))
	}
	return &Output{file, path, force}, nil
}

func errExists(path string) error {
	return fmt.Errorf("%s already exists; pass --force to replace it", path)
}

// Commit puts the file in its place.
func (o *Output) Commit() error {
	if err := o.Close(); err != nil || o.path == "" {
		return err
	}
	if _, err := os.Lstat(o.path); err == nil && !o.force {
		return errExists(o.path) // it was made meanwhile
	}
	return os.Rename(o.Name(), o.path)
}

// Discard removes the file, unless it has been committed.
func (o *Output) Discard() {
	if _ = o.Close(); o.path != "" {
		_ = os.Remove(o.Name())
	}
}
