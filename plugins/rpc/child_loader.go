package rpc

import (
	"bufio"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// whyNotStarted explains the error of starting the program at path. The system
// blames the program for being missing when it is its interpreter or loader that is.
func whyNotStarted(path string, err error) error {
	if errors.Is(err, syscall.ENOEXEC) {
		return fmt.Errorf("it is neither a program for this system and processor, nor a script that begins with #!: %w", err)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	switch interpreter, loader := interpreterOf(path), loaderOf(path); {
	case strings.HasSuffix(interpreter, "\r"):
		return fmt.Errorf("it is a script with Windows line endings, which make its interpreter %q; save it with LF alone", interpreter)
	case interpreter != "":
		return fmt.Errorf("it is a script, and its interpreter %s is missing or cannot be loaded; install that, or use a statically linked plugin", interpreter)
	case loader != "":
		return fmt.Errorf("it is dynamically linked, and its loader %s is missing; link it statically, as Go does with CGO_ENABLED=0", loader)
	default:
		return err
	}
}

// interpreterOf returns the program that a script's first line names, or "".
func interpreterOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	line, _ := bufio.NewReader(file).ReadSlice('\n') // one that is cut short still begins with the name
	command, isScript := strings.CutPrefix(string(line), "#!")
	// As to the kernel, a carriage return is part of a word.
	words := strings.FieldsFunc(command, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' })
	if !isScript || len(words) == 0 {
		return ""
	}
	return words[0]
}

// loaderOf returns the dynamic loader that an ELF program asks for, or "".
func loaderOf(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(segment.Open())
			return strings.TrimRight(string(name), "\x00")
		}
	}
	return ""
}
