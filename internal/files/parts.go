package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// stagingPrefix begins the name of what is still being written.
const stagingPrefix = ".weir-partial-"

var partName = regexp.MustCompile(`^part-\d{5}\.(\w+)$`)

// Parts is a folder of partitions, none of which appears before all are complete. They are then
// moved into place one by one, so a kill at that moment can leave only some.
type Parts struct {
	dir, staging string
	format       Format
	force        bool
	created      []string // folders made for it, innermost first
}

// NewParts prepares a folder. Partitions already there are an error, unless
// force is set: then Commit replaces them all. Other files are left alone.
func NewParts(dir string, format Format, force bool) (*Parts, error) {
	p := &Parts{dir: dir, format: format, force: force}
	if _, err := p.earlier(); err != nil {
		return nil, err
	}
	for d := filepath.Clean(dir); d != filepath.Dir(d); d = filepath.Dir(d) {
		if _, err := os.Lstat(d); errors.Is(err, fs.ErrNotExist) {
			p.created = append(p.created, d)
		}
	}
	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		p.staging, err = os.MkdirTemp(dir, stagingPrefix)
	}
	if err != nil {
		p.Discard()
		return nil, p.unwritable(err)
	}
	return p, nil
}

func (p *Parts) unwritable(err error) error {
	return fmt.Errorf("cannot write in %s: %w; choose another --out", p.dir, reason(err))
}

// earlier returns what other runs left in the folder, and Commit should remove.
func (p *Parts) earlier() (paths []string, err error) {
	entries, err := os.ReadDir(p.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, p.unwritable(err)
	}
	for _, entry := range entries {
		path, match := filepath.Join(p.dir, entry.Name()), partName.FindStringSubmatch(entry.Name())
		isPart := match != nil && slices.Contains(formats, Format(match[1])) && !entry.IsDir()
		switch {
		case isPart && !p.force:
			return nil, fmt.Errorf("%s already exists; pass --force to replace that run's output", path)
		case isPart && isMountPoint(path):
			return nil, errMounted(path)
		case isPart, p.force && strings.HasPrefix(entry.Name(), stagingPrefix) && entry.Name() != filepath.Base(p.staging):
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// Create creates the file of a partition, out of sight.
func (p *Parts) Create(partition int) (*os.File, error) {
	return os.Create(filepath.Join(p.staging, fmt.Sprintf("part-%05d.%s", partition, p.format)))
}

// Commit puts the files in their place.
func (p *Parts) Commit() error {
	earlier, err := p.earlier()
	if err != nil {
		return err
	}
	parts, err := os.ReadDir(p.staging)
	if err != nil {
		return err
	}
	for _, path := range earlier {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	for _, part := range parts {
		if err := os.Rename(filepath.Join(p.staging, part.Name()), filepath.Join(p.dir, part.Name())); err != nil {
			return err
		}
	}
	p.created = nil
	return nil
}

// Discard removes all that has not been committed.
func (p *Parts) Discard() {
	_ = os.RemoveAll(p.staging)
	for _, dir := range p.created {
		_ = os.Remove(dir) // fails, as it should, if others have put something there
	}
}
