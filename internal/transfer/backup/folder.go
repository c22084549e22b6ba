package backup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/weir/weir"
)

const (
	manifestFile = "weir-backup.json"
	lockFile     = "weir-backup.lock"
)

// A folder holds one backup. Each run writes its rows into new subfolders, and then
// renames its manifest over the old one. So at any moment the manifest describes a
// whole backup, and subfolders that it does not list are rubbish.
type folder struct {
	dir string
	// progress counts the bytes of rows that have been read or written.
	progress *atomic.Int64
}

func damaged(path, format string, args ...any) error {
	return fmt.Errorf("%w: %s is damaged: %s", weir.ErrCorrupt, path, fmt.Sprintf(format, args...))
}

// lockToWrite keeps others out, since a backup deletes what they would be using.
func (f folder) lockToWrite() (*flock.Flock, error) {
	if err := os.MkdirAll(f.dir, 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(f.dir, lockFile), flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("another backup or a restore is using %s; try again when it has ended", f.dir)
	}
	return lock, err
}

// lockToRead does without a lock if it cannot have one: the folder may be a
// read-only copy that lacks the file.
func (f folder) lockToRead() (*flock.Flock, error) {
	lock := flock.New(filepath.Join(f.dir, lockFile), flock.SetFlag(os.O_RDONLY))
	locked, err := lock.TryRLock()
	if err == nil && !locked {
		return nil, fmt.Errorf("a backup is being written to %s; try again when it has ended", f.dir)
	}
	return lock, nil
}

// readManifest returns an error that wraps fs.ErrNotExist if there is none.
func (f folder) readManifest() (manifest, error) {
	path := filepath.Join(f.dir, manifestFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return manifest{}, fmt.Errorf("%s holds no finished backup: %w", f.dir, err)
	} else if err != nil {
		return manifest{}, err
	}
	return parseManifest(path, text)
}

// commit makes m the backup. Its rows are on the disk already.
func (f folder) commit(m manifest) error {
	text, err := m.encode()
	if err != nil {
		return err
	}
	path := filepath.Join(f.dir, manifestFile)
	draft, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	_, err = draft.Write(text)
	if err := errors.Join(err, draft.Sync(), draft.Close(), syncDir(f.dir)); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return syncDir(f.dir)
}

// newSubfolder makes the folder of one exchange, and returns its name.
func (f folder) newSubfolder() (string, error) {
	name := "exchange-" + rand.Text()[:16]
	return name, os.Mkdir(filepath.Join(f.dir, name), 0o777)
}

// sweep removes the subfolders that the manifest does not list: those of an earlier
// backup, or of a run that failed. It removes none if the manifest cannot be read.
func (f folder) sweep() error {
	m, err := f.readManifest()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	listed := map[string]bool{}
	for _, x := range m.exchanges {
		listed[x.Folder] = true
	}
	entries, err := os.ReadDir(f.dir)
	for _, entry := range entries {
		if exchangeFolder.MatchString(entry.Name()) && !listed[entry.Name()] {
			err = errors.Join(err, os.RemoveAll(filepath.Join(f.dir, entry.Name())))
		}
	}
	return err
}

// syncDir makes the names in a folder outlast a power cut.
func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // which cannot sync a folder
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
