package channeltest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/plugins"
)

// A shelf is a store with one volume in it.
type shelf struct {
	*trial
	plugins.Store
	volume plugins.Volume
}

func onVolume(run func(*shelf) error) func(*trial) error {
	return func(t *trial) error {
		s, noStore := &shelf{trial: t}, skip{errors.New("the channel type has no store")}
		driver, ok := t.Driver.(plugins.StoreDriver)
		if !ok {
			return noStore
		}
		var err error
		if s.Store, err = driver.OpenStore(t.ctx, t.options("store")); errors.Is(err, errors.ErrUnsupported) {
			return noStore
		} else if err != nil {
			return fmt.Errorf("opening the store: %w", err)
		}
		t.closing("Close", s.Close)
		t.closing("cleaning up", s.empty)
		if s.volume, err = s.create("v", "first"); err != nil {
			return err
		}
		return run(s)
	}
}

// empty deletes the volumes of the trial, even if that was cancelled.
func (s *shelf) empty() error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), s.Patience)
	defer cancel()
	volumes, err := s.List(ctx)
	for _, v := range volumes {
		if strings.HasPrefix(v.Name, s.prefix) {
			err = errors.Join(err, s.Delete(ctx, v))
		}
	}
	return err
}

// try repeats a call as the core would, while it fails in passing.
func try[T any](s *shelf, what string, call func() (T, error)) (result T, err error) {
	_ = s.until(func() (bool, error) {
		result, err = call()
		return err == nil || errors.Is(err, plugins.ErrPermanent) || errors.Is(err, plugins.ErrNotFound) || errors.Is(err, plugins.ErrStoreFull), nil
	})
	if err != nil {
		err = fmt.Errorf("%s: %w", what, err)
	}
	return result, err
}

func (s *shelf) do(what string, call func() error) error {
	_, err := try(s, what, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

func (s *shelf) create(name, generation string) (plugins.Volume, error) {
	v := plugins.Volume{Name: s.prefix + name, Generation: generation, Label: `{"é": "` + generation + `"}`}
	return try(s, "Create", func() (plugins.Volume, error) { return s.Create(s.ctx, v) })
}

func (s *shelf) append(v plugins.Volume, log string, frames []plugins.Frame) error {
	for i := range frames {
		frames[i].Channel = log
	}
	return s.do("Append", func() error { return s.Append(s.ctx, v, frames) })
}

// read returns the rest of a log, in reads that each stop at maxBytes.
func (s *shelf) read(v plugins.Volume, log, after string, maxBytes int) (all []plugins.Entry, err error) {
	for {
		entries, err := try(s, "Read", func() ([]plugins.Entry, error) { return s.Read(s.ctx, v, log, after, maxBytes) })
		if len(entries) == 0 {
			return all, err
		}
		size := 0
		for _, entry := range entries[:len(entries)-1] {
			size += len(entry.Payload)
		}
		if size >= maxBytes {
			return nil, fmt.Errorf("a Read of %d bytes went on after %d", maxBytes, size)
		}
		all, after = append(all, entries...), entries[len(entries)-1].Position
		if len(all) > 10000 {
			return nil, errors.New("a Read from a position returns what came before it")
		}
	}
}

// wantLog checks that a log has frames, in order, among whatever repeats.
func (s *shelf) wantLog(log, after string, frames []plugins.Frame) ([]plugins.Entry, error) {
	entries, err := s.read(s.volume, log, after, 5000)
	next := 0
	for _, entry := range entries {
		if next < len(frames) && same(entry.Frame, frames[next]) {
			next++
		} else if entry.Channel != log || len(frames) == 0 {
			return nil, fmt.Errorf("the log %s has a frame that it should not, of the log %s", log, entry.Channel)
		}
	}
	if err == nil && next < len(frames) {
		err = fmt.Errorf("frame %d of the log %s is missing, changed or out of order", next, log)
	}
	return entries, err
}

func (s *shelf) get(v plugins.Volume, key string) ([]byte, error) {
	return try(s, "Get", func() ([]byte, error) { return s.Get(s.ctx, v, key) })
}

func (s *shelf) claim(v plugins.Volume, key, value string) ([]byte, error) {
	return try(s, "Claim", func() ([]byte, error) { return s.Claim(s.ctx, v, key, []byte(value)) })
}
