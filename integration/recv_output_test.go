//go:build unix && !race

package integration

import (
	"fmt"
	"testing"
)

func TestRecvWritesOnlyTextToATerminal(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	sh.serveData()
	sh.ok("send", "x", sensors)
	onTerminal := func(args string) *process {
		const run = `import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))`
		return sh.spawn(sh.other(python, append([]string{"-c", run}, words("weir recv x "+args)...)...))
	}
	for _, args := range []string{"--format parquet", "--format arrows", "--format arrow --out -", "--out /dev/tty"} {
		onTerminal(args).exits(2, "a terminal would corrupt", "--out")
	}
	onTerminal("--format csv").exits(0, "device")
	onTerminal("--out x.parquet").exits(0, "wrote 96 rows")
}

func TestAFileMountedByItselfIsRefusedBeforeAnyWork(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	if sh.other("unshare", "-rm", "mount", "--bind", sh.dir, sh.dir).Run() != nil {
		t.Skip("this system lets no process have mounts of its own")
	}
	sh.url = "nats://" + closedPort(t)
	sh.write("host", "kept")
	sh.write("out/part-00000.arrow", "")
	for _, args := range []string{"recv x --out out/part-00000.arrow", fmt.Sprintf("shuffle %q --by device --out out", sensors)} {
		script := "mount --bind host out/part-00000.arrow && weir " + args + " --force"
		sh.spawn(sh.other("unshare", "-rm", "sh", "-c", script)).exits(1, "mount its folder instead")
	}
	if left := sh.list("out"); len(left) != 1 {
		t.Errorf("the folder has %q", left)
	}
}
