package integration

import (
	"encoding/json"
	"io"
	"log/slog"
	"os/exec"
	"strings"
	"time"

	"github.com/weir/weir/internal/testkit"
)

type transcript = testkit.Transcript

// A process runs beside the test, and does not outlive it.
type process struct {
	*exec.Cmd
	sh             *shell
	stdin          io.WriteCloser
	stdout, stderr transcript
	ended          chan struct{}
}

// spawn starts cmd, and takes over the streams that it does not have yet.
func (sh *shell) spawn(cmd *exec.Cmd) *process {
	sh.Helper()
	p := &process{Cmd: cmd, sh: sh, ended: make(chan struct{})}
	if cmd.Stdin == nil {
		p.stdin = testkit.Must(cmd.StdinPipe())
	}
	if cmd.Stderr = &p.stderr; cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	testkit.Check(sh, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(p.ended)
	}()
	sh.Cleanup(p.kill)
	return p
}

func (sh *shell) start(args ...string) *process {
	sh.Helper()
	return sh.spawn(sh.command(args...))
}

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.ended
}

func (p *process) feed(text string) {
	p.sh.Helper()
	testkit.Must(io.WriteString(p.stdin, text))
}

func (p *process) until(what string, holds func() bool) {
	p.sh.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if fired(p.ended) && !holds() || time.Now().After(deadline) {
			p.sh.Fatalf("%q never %s; stdout %.300q, stderr %q", p.Args[1:], what, p.stdout.String(), p.stderr.String())
		}
	}
}

// says waits for a text on stdout or stderr.
func (p *process) says(text string) {
	p.sh.Helper()
	p.until("said "+text, func() bool { return strings.Contains(p.stdout.String()+p.stderr.String(), text) })
}

// exits waits for an exit code, and wants all of texts said.
func (p *process) exits(code int, texts ...string) {
	p.sh.Helper()
	if p.until("ended", func() bool { return fired(p.ended) }); p.ProcessState.ExitCode() != code {
		p.sh.Fatalf("%q: %s, want exit %d: %s", p.Args[1:], p.ProcessState, code, p.stderr.String())
	}
	for _, text := range texts {
		p.says(text)
	}
}

// A served is a running weir serve.
type served struct {
	*process
	addresses
}

type addresses struct {
	NATS, Flight, HTTP string
}

// serve starts a server on free ports, and makes it the shell's.
func (sh *shell) serve(args ...string) *served {
	sh.Helper()
	s := &served{process: sh.start(append(words("serve --json --flight 127.0.0.1:0 --http 127.0.0.1:0"), args...)...)}
	s.until("gave its addresses", func() bool {
		return json.Unmarshal([]byte(s.stdout.String()), &s.addresses) == nil
	})
	if s.NATS != "" {
		sh.url = s.NATS
	}
	return s
}

func (sh *shell) serveData(args ...string) *served {
	sh.Helper()
	return sh.serve(append(words("--data data --listen 127.0.0.1:0"), args...)...)
}

func loggerTo(w io.Writer) *slog.Logger { return slog.New(slog.NewTextHandler(w, nil)) }
