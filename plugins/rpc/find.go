package rpc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

const filePrefix = "weir-channel-"

// validScheme is RFC 3986's, in lower case. It has no separator to leave a folder with.
var validScheme = regexp.MustCompile(`^[a-z][a-z0-9+.-]*$`)

// Find returns the plugin for a URL scheme: the file weir-channel-<scheme> in dir,
// with .exe on Windows. It looks nowhere else, and an empty dir holds nothing. If
// there is no such file, the error wraps [fs.ErrNotExist].
func Find(dir, scheme string) (Plugin, error) {
	if dir == "" {
		return Plugin{}, fmt.Errorf("no plugin directory is set: %w", fs.ErrNotExist)
	}
	if !validScheme.MatchString(scheme) {
		return Plugin{}, fmt.Errorf("no plugin can have the scheme %q: %w", scheme, fs.ErrNotExist)
	}
	path, err := filepath.Abs(filepath.Join(dir, filePrefix+scheme+fileSuffix()))
	if err != nil {
		return Plugin{}, err
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		return Plugin{}, err
	case !info.Mode().IsRegular():
		return Plugin{}, fmt.Errorf("%s is not a file: %w", path, fs.ErrNotExist)
	case runtime.GOOS != "windows" && info.Mode()&0o111 == 0:
		return Plugin{}, fmt.Errorf("%s is not executable: %w", path, fs.ErrPermission)
	}
	return Plugin{Path: path}, nil
}

// Schemes returns, in order, the schemes that [Find] finds in dir. A folder that
// does not exist has none.
func Schemes(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var schemes []string
	for _, entry := range entries {
		scheme := strings.TrimSuffix(strings.TrimPrefix(entry.Name(), filePrefix), fileSuffix())
		if p, err := Find(dir, scheme); err == nil && filepath.Base(p.Path) == entry.Name() {
			schemes = append(schemes, scheme)
		}
	}
	slices.Sort(schemes)
	return schemes, nil
}

func fileSuffix() string {
	if runtime.GOOS == "windows" {
		return ".exe"
	}
	return ""
}
