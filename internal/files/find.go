package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A finder turns what a user names into files.
type finder struct {
	output fs.FileInfo // a folder to pass over, or nil
	found  []*Input
}

// add takes a file, a folder or a pattern. A name that exists is never a pattern.
func (f *finder) add(path string) error {
	before := len(f.found)
	info, err := os.Stat(path)
	switch {
	case err != nil && strings.ContainsAny(path, "*?[{"):
		err = f.addMatches(path)
	case err != nil:
		return errUnreadable(path, err)
	case info.IsDir():
		err = f.addFolder(path, path)
	default:
		f.found = append(f.found, &Input{Name: path, root: filepath.Dir(path), info: info})
	}
	if err == nil && len(f.found) == before {
		return fmt.Errorf("%s has no file to read; check the path, and note that empty files and names that begin with . or _ are passed over", path)
	}
	return err
}

func errUnreadable(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read %s: %w; check the path", path, reason(err))
	}
	return fmt.Errorf("cannot read %s: %w", path, reason(err))
}

// isHidden is true for what writers leave beside the data, such as _SUCCESS and .crc files.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
}

func (f *finder) addMatches(pattern string) error {
	root, rest := doublestar.SplitPattern(filepath.ToSlash(pattern))
	matches, err := doublestar.Glob(os.DirFS(root), rest, doublestar.WithFailOnIOErrors())
	if err != nil {
		return errUnreadable(pattern, err)
	}
	slices.Sort(matches)
	taken := map[string]bool{}
	for _, match := range matches {
		// ** matches a folder, and again all that is in it.
		names, covered := strings.Split(match, "/"), false
		for i := range names {
			covered = covered || isHidden(names[i]) || taken[strings.Join(names[:i+1], "/")]
		}
		if taken[match] = true; covered {
			continue
		}
		if err := f.addFound(filepath.Join(root, match), filepath.FromSlash(root)); err != nil {
			return err
		}
	}
	return nil
}

// tableLogs are the folders in which table formats list the files that still count.
var tableLogs = map[string]string{"_delta_log": "Delta Lake", ".hoodie": "Hudi"}

func (f *finder) addFolder(dir, root string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return errUnreadable(dir, err)
	}
	for _, entry := range entries {
		if format, ok := tableLogs[entry.Name()]; ok {
			return fmt.Errorf("%s is a %s table, whose files may have rows that were deleted; export it as Parquet, or name its files", dir, format)
		}
	}
	for _, entry := range entries {
		if isHidden(entry.Name()) {
			continue
		}
		if err := f.addFound(filepath.Join(dir, entry.Name()), root); err != nil {
			return err
		}
	}
	return nil
}

// addFound takes what the user did not name, but has in a folder or a pattern.
func (f *finder) addFound(path, root string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return errUnreadable(path, err)
	case info.IsDir() && !os.SameFile(info, f.output):
		return f.addFolder(path, root)
	case info.Mode().IsRegular() && info.Size() > 0:
		f.found = append(f.found, &Input{Name: path, root: root, info: info})
	}
	return nil
}

func (f *finder) addStdin(stdin *os.File) (err error) {
	in := &Input{Name: "standard input", held: stdin, isStdin: true}
	if in.info, err = stdin.Stat(); err == nil && !in.isPipe() {
		in.start, err = stdin.Seek(0, io.SeekCurrent)
	}
	f.found = append(f.found, in)
	return err
}
