package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sort"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/weir/weir/plugins"
)

// A store has a folder for each volume. Each part of a name is a folder too, so the third
// frame of the log data.0 is VOLUME/logs/data/0/3.frame, and its position is 3.
//
// Files appear whole, by a rename. They are not synced, so they outlast a process but not a power cut.
type store struct{ root string }

func (driver) OpenStore(_ context.Context, options plugins.Options) (plugins.Store, error) {
	root, err := folderOf(options.URL)
	if err != nil {
		return nil, err
	}
	s := store{filepath.Join(root, ".store")} // which is no node's name
	return s, os.MkdirAll(s.root, 0o700)
}

func (s store) MaxFrame() int { return 1 << 20 }
func (s store) Close() error  { return nil }

// locked is what makes each method atomic. The lock is the operating system's, since
// a mutex would not keep out the store of another process.
func (s store) locked(ctx context.Context, act func() error) error {
	lock := flock.New(filepath.Join(s.root, ".lock"))
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return err
	}
	return errors.Join(act(), lock.Unlock())
}

// on acts on a volume under the lock, unless that generation is gone.
func (s store) on(ctx context.Context, v plugins.Volume, act func() error) error {
	return s.locked(ctx, func() error {
		found, err := s.describe(fileName(v.Name))
		if err != nil {
			return err
		} else if found.Generation != v.Generation {
			return plugins.ErrNotFound
		}
		return act()
	})
}

// path returns the folder of a log, a record or a cell.
func (s store) path(v plugins.Volume, kind, name string) string {
	return filepath.Join(s.root, fileName(v.Name), kind, strings.ReplaceAll(fileName(name), ".", "/"))
}

func put(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// get returns nil for a file that is not there.
func get(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

func (s store) describe(folder string) (v plugins.Volume, err error) {
	text, err := get(filepath.Join(s.root, folder, "volume.json"))
	if text == nil {
		return v, cmp.Or(err, plugins.ErrNotFound)
	}
	err = json.Unmarshal(text, &v)
	return v, err
}

func (s store) Create(ctx context.Context, v plugins.Volume) (found plugins.Volume, err error) {
	if v.Replicas > 1 {
		return found, plugins.Permanent(errors.New("a folder is one copy; ask for one replica"))
	}
	err = s.locked(ctx, func() (err error) {
		if found, err = s.describe(fileName(v.Name)); !errors.Is(err, plugins.ErrNotFound) {
			return err
		}
		found = plugins.Volume{Name: v.Name, Generation: v.Generation, Label: v.Label, Replicas: 1}
		text, err := json.Marshal(found)
		return cmp.Or(err, put(filepath.Join(s.root, fileName(v.Name), "volume.json"), text))
	})
	return found, err
}

func (s store) Find(_ context.Context, name string) (plugins.Volume, error) {
	return s.describe(fileName(name))
}

func (s store) List(context.Context) (all []plugins.Volume, err error) {
	folders, err := os.ReadDir(s.root)
	for _, folder := range folders {
		if strings.HasPrefix(folder.Name(), ".") {
			continue
		}
		if v, err := s.describe(folder.Name()); err == nil {
			all = append(all, v)
		} else if !errors.Is(err, plugins.ErrNotFound) {
			return nil, err
		}
	}
	return all, err
}

// Delete moves the folder away first, so that a crash leaves no half of a volume under its name.
func (s store) Delete(ctx context.Context, v plugins.Volume) error {
	deleted := filepath.Join(s.root, ".deleted-"+rand.Text())
	if err := s.on(ctx, v, func() error { return os.Rename(filepath.Join(s.root, fileName(v.Name)), deleted) }); err != nil {
		return err
	}
	return os.RemoveAll(deleted)
}

// Shrink has nothing to give back, as no room is set aside.
func (s store) Shrink(context.Context, plugins.Volume) error { return nil }

func frameFile(log string, position int) string {
	return filepath.Join(log, fmt.Sprint(position, ".frame"))
}

func (s store) Append(ctx context.Context, v plugins.Volume, frames []plugins.Frame) error {
	return s.on(ctx, v, func() error { return s.append(v, frames) })
}

func (s store) append(v plugins.Volume, frames []plugins.Frame) error {
	for _, frame := range frames {
		encoded, err := frame.AppendBinary(nil)
		if err != nil {
			return plugins.Permanent(err)
		}
		// Positions have no gaps, so a binary search finds the first that is free.
		log := s.path(v, "logs", frame.Channel)
		last := sort.Search(1<<30, func(i int) bool {
			_, err := os.Stat(frameFile(log, i+1))
			return errors.Is(err, fs.ErrNotExist)
		})
		if err := put(frameFile(log, last+1), encoded); errors.Is(err, syscall.ENOSPC) {
			return plugins.ErrStoreFull
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s store) Read(ctx context.Context, v plugins.Volume, log, after string, maxBytes int) (entries []plugins.Entry, err error) {
	position, err := strconv.Atoi(cmp.Or(after, "0"))
	if err != nil {
		return nil, plugins.Permanent(err)
	}
	err = s.on(ctx, v, func() error {
		for len(entries) == 0 || maxBytes > 0 { // even a maxBytes of 0 gets one
			position++
			encoded, err := get(frameFile(s.path(v, "logs", log), position)) // fresh memory, which the caller may keep
			if encoded == nil {
				return err
			}
			frame, err := plugins.ParseFrame(encoded)
			if err != nil {
				return plugins.Permanent(err)
			}
			entries, maxBytes = append(entries, plugins.Entry{Frame: frame, Position: strconv.Itoa(position)}), maxBytes-len(encoded)
		}
		return nil
	})
	return entries, err
}

// Drop leaves the files in the prefix's own folder, which are the log of just that name.
func (s store) Drop(ctx context.Context, v plugins.Volume, prefix string) error {
	return s.on(ctx, v, func() error {
		folder := s.path(v, "logs", prefix)
		inside, err := os.ReadDir(folder)
		for _, entry := range inside {
			if entry.IsDir() {
				err = errors.Join(err, os.RemoveAll(filepath.Join(folder, entry.Name())))
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		_ = os.Remove(folder) // if that has left it empty
		return err
	})
}

func (s store) Claim(ctx context.Context, v plugins.Volume, key string, value []byte) (record []byte, err error) {
	path := s.path(v, "records", key) + ".record"
	err = s.on(ctx, v, func() (err error) {
		if record, err = get(path); record != nil || err != nil {
			return err
		}
		record = value
		return put(path, value)
	})
	return record, err
}

func (s store) Get(ctx context.Context, v plugins.Volume, key string) (record []byte, err error) {
	err = s.on(ctx, v, func() (err error) {
		record, err = get(s.path(v, "records", key) + ".record")
		return err
	})
	return record, err
}
