package files

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/zeebo/xxh3"
)

// Identity returns two short texts by which a table is known again: one of its files' paths, and one of
// their sizes and of the bytes at both their ends. Both are empty if an input is a pipe.
func (t *Table) Identity() (paths, content string, err error) {
	if t.Size() < 0 {
		return "", "", nil
	}
	const end = 64 << 10
	ofPaths, ofContent := xxh3.New(), xxh3.New()
	for _, in := range t.Inputs {
		path, err := filepath.Abs(in.Name)
		if err != nil {
			return "", "", err
		}
		_, _ = fmt.Fprintln(ofPaths, path) // a hash takes all
		_, _ = fmt.Fprintln(ofContent, in.size())
		for _, offset := range []int64{0, max(0, in.size()-end)} {
			if _, err := io.Copy(ofContent, io.NewSectionReader(counter{in}, offset, min(end, in.size()))); err != nil {
				return "", "", in.blame(err)
			}
		}
	}
	return fmt.Sprintf("%08x", uint32(ofPaths.Sum64())), fmt.Sprintf("%016x", ofContent.Sum64()), nil
}
