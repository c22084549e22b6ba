package files

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/zeebo/xxh3"
)

// An Identity is three short hashes by which a table's files are known again.
type Identity struct {
	Paths string `json:"paths,omitempty"`
	// Content is of their sizes, and of the bytes at both their ends.
	Content string `json:"content,omitempty"`
	// Modified is of the times when they last were.
	Modified string `json:"modified,omitempty"`
}

// Identity returns the zero one if an input is a pipe.
func (t *Table) Identity() (Identity, error) {
	if t.Size() < 0 {
		return Identity{}, nil
	}
	const end = 64 << 10
	ofPaths, ofContent, ofTimes := xxh3.New(), xxh3.New(), xxh3.New()
	for _, in := range t.Inputs {
		path, err := filepath.Abs(in.Name)
		if err != nil {
			return Identity{}, err
		}
		_, _ = fmt.Fprintln(ofPaths, path) // a hash takes all
		_, _ = fmt.Fprintln(ofContent, in.size())
		_, _ = fmt.Fprintln(ofTimes, in.info.ModTime().UnixNano())
		for _, offset := range []int64{0, max(0, in.size()-end)} {
			if _, err := io.Copy(ofContent, io.NewSectionReader(counter{in}, offset, min(end, in.size()))); err != nil {
				return Identity{}, in.blame(err)
			}
		}
	}
	short := func(h *xxh3.Hasher) string { return fmt.Sprintf("%08x", uint32(h.Sum64())) }
	return Identity{short(ofPaths), short(ofContent), short(ofTimes)}, nil
}
