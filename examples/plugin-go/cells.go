package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir/plugins"
)

// A cell is a file of JSON, with its key, its value and a random version.

var _ plugins.CellStore = store{}

func readCell(path string) (cell plugins.Cell, err error) {
	text, err := get(path)
	if text != nil {
		err = json.Unmarshal(text, &cell)
	}
	return cell, err
}

// Swap writes the cell last, so that it never changes unless all frames are there.
func (s store) Swap(ctx context.Context, v plugins.Volume, next plugins.Cell, frames []plugins.Frame) (now plugins.Cell, err error) {
	path := s.path(v, "cells", next.Key) + ".cell"
	err = s.on(ctx, v, func() (err error) {
		if now, err = readCell(path); err != nil || now.Version != next.Version {
			return err
		}
		if err := s.append(v, frames); err != nil {
			return err
		}
		if now = (plugins.Cell{Key: next.Key}); len(next.Value) == 0 {
			return os.RemoveAll(path)
		}
		now.Value, now.Version = next.Value, rand.Text()
		text, err := json.Marshal(now)
		return cmp.Or(err, put(path, text))
	})
	return now, err
}

func (s store) Load(ctx context.Context, v plugins.Volume, key string) (cell plugins.Cell, err error) {
	err = s.on(ctx, v, func() (err error) {
		cell, err = readCell(s.path(v, "cells", key) + ".cell")
		return err
	})
	return cell, err
}

// cells returns those under a prefix.
func (s store) cells(ctx context.Context, v plugins.Volume, prefix string) (all []plugins.Cell, err error) {
	err = s.on(ctx, v, func() error {
		return filepath.WalkDir(s.path(v, "cells", prefix), func(path string, _ fs.DirEntry, err error) error {
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil || !strings.HasSuffix(path, ".cell") {
				return err
			}
			cell, err := readCell(path)
			all = append(all, cell)
			return err
		})
	})
	return all, err
}

func (s store) Keys(ctx context.Context, v plugins.Volume, prefix string) (keys []string, err error) {
	all, err := s.cells(ctx, v, prefix)
	for _, cell := range all {
		keys = append(keys, cell.Key)
	}
	return keys, err
}

// Watch polls, as a folder has no portable way to tell of changes. A server that has one should use it.
func (s store) Watch(ctx context.Context, v plugins.Volume, prefix string, changed func(plugins.Cell)) error {
	for versions := map[string]string{}; ; {
		all, err := s.cells(ctx, v, prefix)
		if err != nil {
			return err
		}
		for _, cell := range all {
			if versions[cell.Key] != cell.Version {
				versions[cell.Key] = cell.Version
				changed(cell)
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
}
