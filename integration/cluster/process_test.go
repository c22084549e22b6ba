package cluster

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
)

// A transcript collects output while it is written.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	return len(b), nil
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}

// lastLine returns the last whole line.
func (t *transcript) lastLine() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	whole := t.text[:max(bytes.LastIndexByte(t.text, '\n'), 0)]
	return whole[bytes.LastIndexByte(whole, '\n')+1:]
}

// A process runs beside the test, and does not outlive it.
type process struct {
	*exec.Cmd
	t              *testing.T
	name           string
	stdout, stderr transcript
	ended          chan struct{}
}

func spawn(t *testing.T, name string, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{Cmd: cmd, t: t, name: name, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	testkit.Check(t, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			log := p.stderr.String()
			t.Logf("the log of %s ends:\n%s", name, log[max(len(log)-3000, 0):])
		}
	})
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.ended
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// exits waits for an exit code.
func (p *process) exits(code int) {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience + *soak):
		p.t.Fatalf("%s never ended", p.name)
	}
	if p.ProcessState.ExitCode() != code {
		p.t.Fatalf("%s: %s, want exit %d: %s", p.name, p.ProcessState, code, p.stderr.lastLine())
	}
}

func weirCommand(ctx context.Context, t *testing.T, url string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(ctx, program(t, "weir"), args...)
	cmd.Env = append(os.Environ(), "WEIR_URL="+url)
	return cmd
}

// runWeir runs the command with a URL in its environment, and wants an exit code.
// It returns stdout and stderr.
func runWeir(t *testing.T, url string, code int, args ...string) (stdout, stderr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var out, messages bytes.Buffer
	cmd := weirCommand(ctx, t, url, args...)
	cmd.Stdout, cmd.Stderr = &out, &messages
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		t.Fatalf("weir %q: %v, want exit %d: %s", args, err, code, &messages)
	}
	return out.String(), messages.String()
}

// send stores a small table, which [wantSent] reads back.
func send(t *testing.T, url, name string, args ...string) {
	t.Helper()
	runWeir(t, url, 0, append([]string{"send", name, file(t, "in.csv", "id,of\n1,"+name+"\n2,"+name+"\n")}, args...)...)
}

func wantSent(t *testing.T, url, name string) {
	t.Helper()
	if got, _ := runWeir(t, url, 0, "recv", name, "--format", "table"); strings.Join(strings.Fields(got), " ") != "id of 1 "+name+" 2 "+name {
		t.Errorf("%s holds %q", name, got)
	}
}
