package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir/plugins"
)

// Each node has a folder, and each frame is a file in it.

func (driver) Open(_ context.Context, options plugins.Options) (plugins.Transport, error) {
	root, err := folderOf(options.URL)
	if err != nil {
		return nil, err
	}
	t := &transport{Options: options, root: root}
	for _, control := range []bool{true, false} {
		if err := os.MkdirAll(t.inbox(t.Node, control), 0o700); err != nil {
			return nil, err
		}
	}
	return t, nil
}

type transport struct {
	plugins.Options
	root string
}

// inbox keeps control frames apart, so that they do not wait behind data.
func (t *transport) inbox(node string, control bool) string {
	if control {
		return filepath.Join(t.root, fileName(node), "control")
	}
	return filepath.Join(t.root, fileName(node), "data")
}

func (t *transport) Send(ctx context.Context, node string, frames []plugins.Frame) error {
	for _, frame := range frames {
		if err := ctx.Err(); err != nil {
			return err
		}
		// A node that is not there has no inbox, and its frames are lost.
		if err := write(t.inbox(node, frame.Control), frame); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// write makes a frame appear whole, under a name that sorts by time.
func write(inbox string, frame plugins.Frame) error {
	b, err := frame.AppendBinary(nil)
	if err != nil {
		return plugins.Permanent(err)
	}
	path := filepath.Join(inbox, fmt.Sprintf("%020d-%s", time.Now().UnixNano(), rand.Text()))
	if err := os.WriteFile(path, b, 0o600); err != nil {
		return err
	}
	return os.Rename(path, path+".frame")
}

func (t *transport) Receive(ctx context.Context, deliver func(plugins.Frame)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error)
	for _, control := range []bool{true, false} {
		go func() { ended <- t.poll(ctx, t.inbox(t.Node, control), deliver) }()
	}
	err := <-ended
	cancel()
	// deliver must not be called after Receive returns, so it waits for both.
	return cmp.Or(err, <-ended)
}

func (t *transport) poll(ctx context.Context, inbox string, deliver func(plugins.Frame)) error {
	for {
		files, err := os.ReadDir(inbox)
		if err != nil {
			return err
		}
		for _, file := range files {
			if ctx.Err() != nil {
				break
			}
			// A file that is gone was renamed by its writer, and is found next time.
			if err := t.take(filepath.Join(inbox, file.Name()), deliver); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// take delivers a file's frame and removes the file. One that is too old, as from
// a writer that died, is only removed.
func (t *transport) take(path string, deliver func(plugins.Frame)) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case t.MaxAge > 0 && time.Since(info.ModTime()) > t.MaxAge:
		return os.Remove(path)
	case !strings.HasSuffix(path, ".frame"):
		return nil
	}
	b, err := os.ReadFile(path) // fresh memory, which deliver may keep
	if err != nil {
		return err
	}
	if frame, err := plugins.ParseFrame(b); err != nil {
		t.Logger.Warn("dropped a damaged frame", "file", path, "error", err)
	} else {
		deliver(frame)
	}
	return os.Remove(path)
}

func (t *transport) MaxFrame() int { return 1 << 20 }

// Close moves the node's folder away first, so that senders stop adding to it.
func (t *transport) Close() error {
	closed := filepath.Join(t.root, t.Node+"."+rand.Text())
	if err := os.Rename(filepath.Join(t.root, fileName(t.Node)), closed); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.RemoveAll(closed); err != nil {
		t.Logger.Warn("the inbox was not removed", "error", err)
	}
	return nil
}
