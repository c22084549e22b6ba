package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/ipc"

	_ "github.com/weir/weir/internal/cli" // so that the test cache sees a change to the commands
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
)

// binary returns the path of weir, which has the Redis plugin beside it.
func binary() (path string, err error) {
	if _, err := rig.Build("weir-channel-redis"); err != nil {
		return "", err
	}
	return rig.Build("weir")
}

// A shell runs the command in a folder of its own, with a temporary folder that
// must be empty at the end.
type shell struct {
	*testing.T
	dir, tmp string
	url      string
	env      []string // beyond the usual
}

func newShell(t *testing.T) *shell {
	t.Helper()
	testkit.Slow(t, "runs the command")
	sh := &shell{T: t, dir: t.TempDir(), tmp: t.TempDir()}
	t.Cleanup(func() {
		if left := testkit.Must(os.ReadDir(sh.tmp)); len(left) > 0 {
			t.Errorf("temporary files were left: %v", left)
		}
	})
	return sh
}

func (sh *shell) path(name string) string { return filepath.Join(sh.dir, name) }

func (sh *shell) write(name, content string) {
	sh.Helper()
	testkit.Check(sh, os.MkdirAll(filepath.Dir(sh.path(name)), 0o777))
	testkit.Check(sh, os.WriteFile(sh.path(name), []byte(content), 0o666))
}

func (sh *shell) list(dir string) (names []string) {
	entries, _ := os.ReadDir(sh.path(dir))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// command prepares a run. It is killed when the test ends.
func (sh *shell) command(args ...string) *exec.Cmd {
	sh.Helper()
	path, err := binary()
	testkit.Check(sh, err)
	cmd := exec.CommandContext(sh.Context(), path, args...)
	cmd.Dir = sh.dir
	cmd.Env = append(os.Environ(), "NATS_URL=", "WEIR_PLUGIN_DIR="+pluginDir(sh), "WEIR_URL="+sh.url, "TMPDIR="+sh.tmp)
	cmd.Env = append(cmd.Env, sh.env...)
	return cmd
}

func (sh *shell) run(args ...string) (stdout, stderr string, code int) {
	sh.Helper()
	var out, messages bytes.Buffer
	cmd := sh.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &messages
	if err := cmd.Run(); cmd.ProcessState == nil {
		sh.Fatal(err)
	}
	return out.String(), messages.String(), cmd.ProcessState.ExitCode()
}

func (sh *shell) ok(args ...string) (stdout string) {
	sh.Helper()
	stdout, stderr, code := sh.run(args...)
	if code != 0 {
		sh.Fatalf("weir %q: exit %d: %s", args, code, stderr)
	}
	return stdout
}

// storeNotices matches what a command says of a store that has been in trouble for 2 s.
var storeNotices = regexp.MustCompile(`(?m)^weir: (waiting for the store|the store keeps failing, and is tried again: .*)\n`)

// fails wants an exit code, nothing on stdout, and one line on stderr with all of texts.
func (sh *shell) fails(code int, args []string, texts ...string) (stderr string) {
	sh.Helper()
	stdout, stderr, got := sh.run(args...)
	stderr = storeNotices.ReplaceAllString(stderr, "")
	if got != code || stdout != "" || strings.Count(stderr, "\n") != 1 {
		sh.Errorf("weir %q: exit %d, want %d and one line; stdout %q, stderr %q", args, got, code, stdout, stderr)
	}
	for _, text := range texts {
		if !strings.Contains(stderr, text) {
			sh.Errorf("weir %q: %q does not say %q", args, stderr, text)
		}
	}
	return stderr
}

// readArrow reads an IPC file or stream with the stock library.
func readArrow(tb testing.TB, content []byte) (rows []string) {
	tb.Helper()
	var reader interface {
		Read() (arrow.Record, error)
	}
	var err error
	if bytes.HasPrefix(content, ipc.Magic) {
		reader, err = ipc.NewFileReader(bytes.NewReader(content))
	} else {
		reader, err = ipc.NewReader(bytes.NewReader(content))
	}
	for err == nil {
		var rec arrow.Record
		if rec, err = reader.Read(); err == nil {
			rows = append(rows, testkit.Rows(rec)...)
		}
	}
	if !errors.Is(err, io.EOF) {
		tb.Fatal(err)
	}
	return rows
}

// partitions returns the rows of each file in a folder.
func (sh *shell) partitions(dir string) (all [][]string) {
	sh.Helper()
	for _, name := range sh.list(dir) {
		rows := readArrow(sh, testkit.Must(os.ReadFile(sh.path(filepath.Join(dir, name)))))
		all = append(all, rows)
	}
	return all
}

var sensors = filepath.Join(testkit.Root(), "examples", "sensors.csv")

func words(line string) []string { return strings.Fields(line) }

func closedPort(t *testing.T) string {
	t.Helper()
	return "127.0.0.1:" + testkit.UnusedPort(t)
}

// received returns the rows that weir recv writes into a pipe.
func (sh *shell) received(args ...string) []string {
	sh.Helper()
	return readArrow(sh, []byte(sh.ok(append([]string{"recv"}, args...)...)))
}

func (sh *shell) receivedParts(name string, n int) (partitions [][]string) {
	sh.Helper()
	for p := range n {
		partitions = append(partitions, sh.received(name, "--partition", fmt.Sprint(p)))
	}
	return partitions
}

func (sh *shell) get(url string) (status int, body []byte) {
	sh.Helper()
	return sh.ask(http.MethodGet, url, http.Header{})
}

func (sh *shell) ask(method, url string, header http.Header) (status int, body []byte) {
	sh.Helper()
	request := testkit.Must(http.NewRequestWithContext(sh.Context(), method, url, nil))
	request.Close, request.Header = true, header
	response, err := http.DefaultClient.Do(request)
	testkit.Check(sh, err)
	defer func() { testkit.Check(sh, response.Body.Close()) }()
	return response.StatusCode, testkit.Must(io.ReadAll(response.Body))
}

type listing struct {
	Name, State string
	Rows        int
	Pending     []int
}

func (sh *shell) listed() (all []listing) {
	sh.Helper()
	testkit.Check(sh, json.Unmarshal([]byte(sh.ok("ls", "--json")), &all))
	return all
}

func numbersCSV(from, to int) string {
	var text strings.Builder
	text.WriteString("n,word\n")
	for n := from; n < to; n++ {
		fmt.Fprintf(&text, "%d,w%d\n", n, n%7)
	}
	return text.String()
}

// wantNumbers checks that some rows have each number of a range once, as their first column.
func (sh *shell) wantNumbers(rows []string, from, to int) {
	sh.Helper()
	var got []int
	for _, row := range rows {
		first, _, _ := strings.Cut(row, "|")
		got = append(got, testkit.Must(strconv.Atoi(first)))
	}
	slices.Sort(got)
	if len(got) != to-from || len(got) > 0 && (got[0] != from || got[len(got)-1] != to-1 || len(slices.Compact(got)) != to-from) {
		sh.Fatalf("got %d rows from %v, want those from %d to %d", len(rows), got[:min(len(got), 3)], from, to)
	}
}
