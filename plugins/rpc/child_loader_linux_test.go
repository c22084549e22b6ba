package rpc_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/rpc"
)

// dynamicProgram returns the least of an ELF program for this processor that asks for a loader.
func dynamicProgram(t *testing.T, loader string) string {
	t.Helper()
	var header elf.Header64
	self := testkit.Must(os.Open(testkit.Must(os.Executable())))
	testkit.Check(t, errors.Join(binary.Read(self, binary.NativeEndian, &header), self.Close()))
	header.Phoff, header.Phnum = uint64(header.Ehsize), 1
	header.Shoff, header.Shnum, header.Shstrndx = 0, 0, 0
	segment := elf.Prog64{Type: uint32(elf.PT_INTERP), Off: header.Phoff + uint64(header.Phentsize), Filesz: uint64(len(loader) + 1)}
	var program bytes.Buffer
	testkit.Check(t, errors.Join(binary.Write(&program, binary.NativeEndian, header), binary.Write(&program, binary.NativeEndian, segment)))
	return program.String() + loader + "\x00"
}

func TestAPluginThatTheSystemCannotLoadIsToldWhy(t *testing.T) {
	dir := t.TempDir()
	absent := filepath.Join(dir, "absent")
	for why, content := range map[string]string{
		"a script, and its interpreter " + absent + " is missing":      "#! " + absent + " -u\nprint()\n",
		`Windows line endings, which make its interpreter "/bin/sh\r"`: "#!/bin/sh\r\nexit\r\n",
		"dynamically linked, and its loader " + absent + " is missing": dynamicProgram(t, absent),
		"nor a script that begins with #!":                             "print()\n",
	} {
		path := filepath.Join(t.TempDir(), "weir-channel-x")
		testkit.Check(t, os.WriteFile(path, []byte(content), 0o700))
		_, err := rpc.Plugin{Path: path}.Describe(t.Context())
		if !errors.Is(err, plugins.ErrPermanent) || !strings.Contains(err.Error(), why) || strings.Contains(err.Error(), "no such file") {
			t.Errorf("got %v, want %q", err, why)
		}
	}
}
