//go:build !race

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// wantPass runs the kit through the command, and returns the checks that it skipped.
func (sh *shell) wantPass(args ...string) (skipped []string) {
	sh.Helper()
	var results []struct{ Name, Result string }
	testkit.Check(sh, json.Unmarshal([]byte(sh.ok(append(words("plugin check --json"), args...)...)), &results))
	for _, r := range results {
		if r.Result != "ok" {
			skipped = append(skipped, r.Name)
		}
	}
	if len(results)-len(skipped) < 14 {
		sh.Errorf("too few checks ran: %v", results)
	}
	return skipped
}

func TestTCPPassesTheKit(t *testing.T) { newShell(t).wantPass("tcp://") }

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
	build := exec.Command("go", "build", "-o", sh.path("plugins")+string(filepath.Separator))
	build.Dir, build.Env = example, append(os.Environ(), "GOWORK="+sh.path("go.work"), "GOFLAGS=")
	sh.spawn(build).exits(0)
	sh.wantPass("dir://"+filepath.ToSlash(sh.path("frames")), "--plugin-dir", "plugins")
}

func TestThePythonExamplePassesTheKit(t *testing.T) {
	interpreter, err := exec.LookPath(python)
	if err != nil || exec.Command(python, "-c", "import grpc, google.protobuf").Run() != nil {
		testkit.Absent(t, "needs a Python with grpcio and protobuf; name it in WEIR_PYTHON")
	}
	t.Setenv("PATH", filepath.Dir(interpreter)+string(filepath.ListSeparator)+os.Getenv("PATH"))
	t.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	sh := newShell(t)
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
