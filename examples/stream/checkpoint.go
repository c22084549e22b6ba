package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
)

// A state is what one task saves at a marker, or all of them together.
type state struct {
	Offsets            map[int]int64 // by reader: its first event after the marker
	Summing, Totalling []row         // the open windows of each stage
	Output             string        // the lines since the last marker
}

func (s *state) add(part state) {
	maps.Copy(s.Offsets, part.Offsets)
	s.Summing, s.Totalling = append(s.Summing, part.Summing...), append(s.Totalling, part.Totalling...)
	s.Output += part.Output
}

// A checkpoint is the state of the whole job at one marker.
type checkpoint struct {
	ID int
	state
	OutputAt int64 // where its Output belongs in windows.csv
}

// next returns the following checkpoint, with no task's part yet.
func (c checkpoint) next() checkpoint {
	return checkpoint{c.ID + 1, state{Offsets: map[int]int64{}}, c.OutputAt + int64(len(c.Output))}
}

// restore returns the last checkpoint in a folder, or else the beginning. It writes that one's
// output again, in case the job died before it could.
func restore(dir string) (c checkpoint, err error) {
	text, err := os.ReadFile(filepath.Join(dir, "checkpoint.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return c, os.MkdirAll(dir, 0o777)
	} else if err != nil {
		return c, err
	}
	if err := json.Unmarshal(text, &c); err != nil {
		return c, err
	}
	return c, c.writeOutput(dir)
}

// commit replaces the folder's checkpoint in one step, and only then lets its output be seen.
func (c checkpoint) commit(dir string) error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "checkpoint.json")
	if err := os.WriteFile(path+".new", text, 0o666); err != nil {
		return err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	return c.writeOutput(dir)
}

// writeOutput may be repeated, as it writes the same bytes to the same place.
func (c checkpoint) writeOutput(dir string) error {
	file, err := os.OpenFile(filepath.Join(dir, "windows.csv"), os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte(c.Output), c.OutputAt)
	return errors.Join(err, file.Close())
}
