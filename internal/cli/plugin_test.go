//go:build unix

package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func TestListingStartsNoPluginWithAnotherChecksum(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "weir-channel-other")
	testkit.Check(t, os.WriteFile(path, []byte("#!/bin/sh\n: >\"$0.ran\"\n"), 0o700))
	out := testkit.Must(os.Create(filepath.Join(dir, "out")))
	defer func() { testkit.Check(t, out.Close()) }()

	args := []string{"plugin", "list", "--plugin-dir", dir, "--plugin-sha256", strings.Repeat("0", 64)}
	code := Run(t.Context(), args, Streams{Out: out, Err: out})
	if said := string(testkit.Must(os.ReadFile(out.Name()))); code != 1 || !strings.Contains(said, "SHA-256") {
		t.Errorf("got exit code %d and %q, want 1 and a word on the checksum", code, said)
	}
	if _, err := os.Stat(path + ".ran"); err == nil {
		t.Error("the plugin was started")
	}
}
