//go:build unix && !race

package integration

import (
	"os"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func TestEveryCommandSaysThatItWaitsToConnectAndGivesUp(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	testkit.Check(t, os.CopyFS(sh.path("old"), os.DirFS("testdata/backup-1")))
	sh.write("in.csv", "n\n1\n")
	server := sh.serveData()
	commands := []string{"send x in.csv", "recv x", "ls", "info x", "backup new", "restore old", "rm x", "top --once --interval 500ms", "shuffle in.csv --out out --force"}
	for _, command := range commands { // a tiny timeout does not fail a healthy server
		sh.ok(words(command + " --timeout 1ms")...)
	}

	testkit.Check(t, server.Process.Signal(syscall.SIGSTOP))
	var patient, hasty []*process
	for _, command := range commands {
		patient, hasty = append(patient, sh.start(words(command)...)), append(hasty, sh.start(words(command+" --timeout 1ms")...))
	}
	for i := range commands {
		patient[i].says("weir: waiting for a connection to the server")
		hasty[i].exits(1, "gave up after 2s of waiting for a connection to the server")
	}
}
