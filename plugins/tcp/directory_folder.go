package tcp

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/internal/mesh"
)

// A folder is a directory in which each node has two files: its address, and a
// lock on its name, which the system frees however the process ends.
type folder struct {
	node, bind, dir string
	lock            *flock.Flock
}

// path has a hash in it for file systems that ignore case or reserve names.
func (f *folder) path(node, extension string) string {
	return filepath.Join(f.dir, fmt.Sprintf("%s-%08x.%s", node, crc32.ChecksumIEEE([]byte(node)), extension))
}

func (f *folder) join(ctx context.Context) (net.Listener, error) {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return nil, err
	}
	if err := f.claim(ctx); err != nil {
		return nil, err
	}
	listener, err := listen(ctx, f.bind)
	if err != nil {
		return nil, errors.Join(err, f.leave())
	}
	if err := f.publish(listener); err != nil {
		return nil, errors.Join(err, listener.Close(), f.leave())
	}
	return listener, nil
}

func (f *folder) claim(ctx context.Context) error {
	f.lock = flock.New(f.path(f.node, "lock"))
	for ctx.Err() == nil {
		if locked, err := f.lock.TryLock(); err != nil {
			return fmt.Errorf("locking %s: %w", f.lock.Path(), err)
		} else if !locked {
			return plugins.ErrNameTaken
		}
		// The last holder may have removed the file between our opening and locking it.
		held, heldErr := f.lock.Stat()
		named, namedErr := os.Stat(f.lock.Path())
		err := errors.Join(heldErr, namedErr)
		if err == nil && os.SameFile(held, named) {
			return nil
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		if err := errors.Join(err, f.lock.Unlock()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// publish renames the address into place, so that nobody reads half of one.
func (f *folder) publish(listener net.Listener) error {
	address, err := advertise(f.bind, listener)
	if err != nil {
		return err
	}
	draft := f.path(f.node, "new")
	if err := os.WriteFile(draft, []byte(address), 0o644); err != nil {
		return err
	}
	return os.Rename(draft, f.path(f.node, "addr"))
}

func (f *folder) find(_ context.Context, node string) (string, error) {
	address, err := os.ReadFile(f.path(node, "addr"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%w in %s", mesh.ErrAbsent, f.dir)
	}
	return string(address), err
}

func (f *folder) leave() error {
	// Files that stay, as an open one does on Windows, do not keep the name.
	_ = os.Remove(f.path(f.node, "addr"))
	_ = os.Remove(f.lock.Path())
	return f.lock.Unlock()
}
