package integration

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

var python = cmp.Or(os.Getenv("WEIR_PYTHON"), "python3")

var haveClients = sync.OnceValue(func() bool {
	_, err := exec.LookPath("curl")
	return err == nil && exec.Command(python, "-c", "import duckdb, polars, pyarrow.flight, xxhash").Run() == nil
})

func clientShell(t *testing.T) *shell {
	t.Helper()
	testkit.Slow(t, "runs Python")
	if !haveClients() {
		testkit.Absent(t, "needs curl, and a Python with pyarrow's Flight, Polars and DuckDB; name it in WEIR_PYTHON")
	}
	return newShell(t)
}

// other prepares a program other than weir, which it finds on its PATH.
func (sh *shell) other(program string, args ...string) *exec.Cmd {
	weir := sh.command()
	cmd := exec.CommandContext(sh.Context(), program, args...)
	cmd.Dir, cmd.Env = weir.Dir, weir.Env
	cmd.Env = append(cmd.Env, "no_proxy=127.0.0.1", "PATH="+filepath.Dir(weir.Path)+":"+os.Getenv("PATH"))
	return cmd
}

func (sh *shell) script(name string, args ...string) *exec.Cmd {
	return sh.other(python, append([]string{filepath.Join(testkit.Root(), "integration", "python", name)}, args...)...)
}
