//go:build unix

package rpc_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins/rpc"
)

func TestPluginsAreFoundInTheirFolderOnly(t *testing.T) {
	top := t.TempDir()
	dir := filepath.Join(top, "plugins")
	testkit.Check(t, os.MkdirAll(filepath.Join(dir, "weir-channel-folder"), 0o700))
	for name, mode := range map[string]fs.FileMode{
		"plugins/weir-channel-b": 0o700, "plugins/weir-channel-a+tls": 0o700, "plugins/b": 0o700,
		"plugins/weir-channel-text": 0o600, "weir-channel-outside": 0o700,
	} {
		testkit.Check(t, os.WriteFile(filepath.Join(top, name), nil, mode))
	}
	t.Setenv("PATH", top)
	t.Chdir(top)

	if p, err := rpc.Find("plugins", "b"); err != nil || !filepath.IsAbs(p.Path) || filepath.Base(p.Path) != "weir-channel-b" {
		t.Errorf("got %+v, %v", p, err)
	}
	for _, c := range [][2]string{{dir, "outside"}, {"", "outside"}, {dir, "folder"}, {dir, ""}, {dir, "folder/../../weir-channel-outside"}} {
		if _, err := rpc.Find(c[0], c[1]); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%q: got %v", c, err)
		}
	}
	if _, err := rpc.Find(dir, "text"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v", err)
	}
	for dir, want := range map[string][]string{dir: {"a+tls", "b"}, "": nil, "absent": nil} {
		if got, err := rpc.Schemes(dir); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", dir, got, err)
		}
	}
}
