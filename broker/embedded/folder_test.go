package embedded

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// newFolder has files under jetstream/, given as pairs of a path and a text.
func newFolder(t *testing.T, files ...string) folder {
	t.Helper()
	f := folder(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		testkit.Check(t, os.MkdirAll(filepath.Dir(f.path(files[i])), 0o750))
		testkit.Check(t, os.WriteFile(f.path(files[i]), []byte(files[i+1]), 0o600))
	}
	return f
}

func streamFiles(account, name, config string) []string {
	dir := account + "/streams/" + name
	return []string{dir + "/meta.inf", config, dir + "/meta.sum", "sum", dir + "/msgs/1.blk", "messages"}
}

func TestOnlyTheRemainsOfWeirsStreamsAreRemoved(t *testing.T) {
	for _, c := range []struct {
		name, files string
		removed     bool
	}{
		{"WEIR_STORE_x_G", "meta.sum msgs/1.blk", true},
		{"MY-APP_STORE_x_G", "meta.inf.tmp", true},
		{"WEIR_STORE_x_G", "meta.inf", true},
		{"WEIR_NAMES", "meta.inf", true},
		{"WEIR_STORE_x_G", "meta.inf msgs/1.blk", false},
		{"WEIR_STORE_x_G", "meta.inf meta.sum", false}, // though they disagree
		{"orders", "msgs/1.blk", false},
	} {
		dir, files := "$G/streams/"+c.name, []string{}
		for name := range strings.FieldsSeq(c.files) {
			files = append(files, dir+"/"+name, "text")
		}
		f := newFolder(t, files...)
		testkit.Check(t, f.removeRemains(slog.New(slog.DiscardHandler)))
		if _, err := os.Stat(f.path(dir)); os.IsNotExist(err) != c.removed {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
