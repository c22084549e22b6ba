package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 {
		platforms = os.Args[1:]
	}
	if err := release(); err != nil {
		log.Fatal(err)
	}
}

func release() error {
	if err := os.MkdirAll("dist", 0o777); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		name, archive, err := build(platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		path := filepath.Join("dist", name)
		if err := os.WriteFile(path, archive, 0o666); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(path)
	}
	return os.WriteFile(filepath.Join("dist", "SHA256SUMS"), sums, 0o666)
}

// build returns an archive with one folder in it, and the name for its file.
func build(platform string) (name string, archive []byte, err error) {
	stage, err := os.MkdirTemp("", "weir-release-")
	if err != nil {
		return "", nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(stage)) }()
	system, arch, _ := strings.Cut(platform, "/")
	folder := filepath.Join(stage, "weir")
	version, err := fill(folder, toolchain{"GOOS=" + system, "GOARCH=" + arch, "CGO_ENABLED=0"})
	if err != nil {
		return "", nil, err
	}
	name = fmt.Sprintf("weir_%s_%s_%s", version, system, arch)
	if err := os.Rename(folder, filepath.Join(stage, name)); err != nil {
		return "", nil, err
	}

	var out bytes.Buffer
	if system == "windows" {
		files := zip.NewWriter(&out)
		err = errors.Join(files.AddFS(os.DirFS(stage)), files.Close())
		return name + ".zip", out.Bytes(), err
	}
	compressed := gzip.NewWriter(&out)
	files := tar.NewWriter(compressed)
	err = errors.Join(files.AddFS(os.DirFS(stage)), files.Close(), compressed.Close())
	return name + ".tar.gz", out.Bytes(), err
}

// fill puts the commands in a folder, with the manual and the licences that they need.
func fill(folder string, tool toolchain) (version string, err error) {
	if _, err := tool.run("build", "-buildvcs=true", "-trimpath", "-ldflags=-s", "-o", folder+string(filepath.Separator), "./cmd/..."); err != nil {
		return "", err
	}
	commands, err := os.ReadDir(folder)
	if err != nil {
		return "", err
	}
	info, err := buildinfo.ReadFile(filepath.Join(folder, commands[0].Name()))
	if err != nil {
		return "", err
	}
	err = errors.Join(
		os.CopyFS(filepath.Join(folder, "docs"), os.DirFS("docs")),
		copyFiles(folder, ".", "README.md", "CONTRIBUTING.md", "LICENSE", "examples/sensors.csv"),
	)
	modules, listErr := tool.run("list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}", "./cmd/...")
	for _, module := range slices.Compact(slices.Sorted(strings.Lines(modules))) {
		path, dir, _ := strings.Cut(strings.TrimSpace(module), " ")
		patterns := []string{"LICEN*", "NOTICE*"}
		if path == "github.com/JohnCGriffin/overflow" {
			patterns = []string{"README.md"} // which is where its licence is
		}
		err = errors.Join(err, copyFiles(filepath.Join(folder, "licenses", path), dir, patterns...))
	}
	return info.Main.Version, errors.Join(err, listErr)
}

// copyFiles copies those that match patterns from one folder to the same places in another.
func copyFiles(to, from string, patterns ...string) error {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(from), pattern) // the patterns are well formed
		for _, name := range names {
			content, err := os.ReadFile(filepath.Join(from, name))
			path := filepath.Join(to, name)
			if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, content, 0o666)); err != nil {
				return err
			}
		}
	}
	return nil
}

// A toolchain is the go command with some environment variables set.
type toolchain []string

func (t toolchain) run(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), t...), os.Stderr
	out, err := cmd.Output()
	return string(out), err
}
