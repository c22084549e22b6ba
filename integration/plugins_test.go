//go:build !race

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// wantPass runs the kit through the command, and returns the checks that it skipped.
func (sh *shell) wantPass(args ...string) (skipped []string) {
	sh.Helper()
	var results []struct{ Name, Result, Reason string }
	testkit.Check(sh, json.Unmarshal([]byte(sh.ok(append(words("plugin check --json"), args...)...)), &results))
	passed := 0
	for _, r := range results {
		if r.Result == "ok" {
			passed++
		} else if !strings.Contains(r.Reason, "only compiled in") {
			skipped = append(skipped, r.Name)
		}
	}
	if passed < 15 {
		sh.Errorf("too few checks ran: %v", results)
	}
	return skipped
}

func TestTCPPassesTheKit(t *testing.T) {
	t.Parallel()
	newShell(t).wantPass("tcp://")
}

func TestTheRedisPluginPassesTheKit(t *testing.T) {
	t.Parallel()
	if skipped := newShell(t).wantPass(testkit.Redis(t)); len(skipped) > 0 {
		t.Errorf("it skipped %q", skipped)
	}
}

func TestTheGoExamplePassesTheKit(t *testing.T) {
	t.Parallel()
	sh, example := newShell(t), filepath.Join(testkit.Root(), "examples", "plugin-go")
	// A workspace gives the example's own module this checkout of Weir.
	sh.write("go.work", fmt.Sprintf("go 1.26.0\nuse %q\nuse %q\n", testkit.Root(), example))
	build := exec.Command("go", "build", "-ldflags=-s", "-o", sh.path("plugins")+string(filepath.Separator))
	build.Dir, build.Env = example, append(os.Environ(), "GOWORK="+sh.path("go.work"), "GOFLAGS=")
	sh.spawn(build).exits(0)
	// It cannot tell a name in use or its size, and has no server.
	if skipped := sh.wantPass("dir://"+filepath.ToSlash(sh.path("frames")), "--plugin-dir", "plugins"); len(skipped) > 5 {
		t.Errorf("it skipped %q", skipped)
	}

	// A folder that takes no frames is heard of long before the timeout.
	sh.write("broken/x-partition-0", "a file where its inbox would be")
	sh.url = "dir://" + filepath.ToSlash(sh.path("broken"))
	sh.start("send", "x", sensors, "--live", "--plugin-dir", "plugins").says("sending keeps failing, and is tried again: plugin weir-channel-dir: open ")
	stdout, _, code := sh.run("plugin", "check", "dir://host/", "--plugin-dir", "plugins", "--only", "Claim", "--keep-going")
	if code != 1 || strings.Count(stdout, "failed ") != 2 || strings.Count(stdout, "  clause: Store.") != 2 || !strings.Contains(stdout, "last error: OpenStore: plugin") {
		t.Errorf("exit %d: %s", code, stdout)
	}
}

func TestThePythonExamplePassesTheKit(t *testing.T) {
	interpreter, err := exec.LookPath(python)
	if err != nil || exec.Command(python, "-c", "import grpc, google.protobuf").Run() != nil {
		testkit.Absent(t, "needs a Python with grpcio and protobuf; name it in WEIR_PYTHON")
	}
	t.Parallel()
	sh := newShell(t)
	sh.env = []string{"PATH=" + filepath.Dir(interpreter) + string(filepath.ListSeparator) + os.Getenv("PATH"), "PYTHONDONTWRITEBYTECODE=1"}
	sh.wantPass("pydir://"+sh.path("frames"), "--plugin-dir", filepath.Join(testkit.Root(), "examples", "plugin-python"),
		"--plugin-env", "PATH,PYTHONDONTWRITEBYTECODE")
}

func TestPluginsAreListedAndUnknownSchemesExplained(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	type listed struct {
		Scheme string
		Store  bool
	}
	var all []listed
	testkit.Check(t, json.Unmarshal([]byte(sh.ok(words("plugin list --json")...)), &all))
	if !slices.Equal(all, []listed{{"nats", true}, {"redis", true}, {"tcp", false}, {"tls", true}, {"ws", true}, {"wss", true}}) {
		t.Errorf("it lists %v", all)
	}
	sh.fails(1, words("ls --url kafka://127.0.0.1:1"), "nats://, redis://, tcp://", pluginDir(t), "weir-channel-kafka")
	sh.fails(1, words("ls --url tcp://"), "no store")
	sh.fails(1, words("ls --url redis://127.0.0.1:1 --plugin-sha256 00"), "weir-channel-redis", "SHA-256")
}
