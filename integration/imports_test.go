package integration

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func TestPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	const module = "github.com/weir/weir"
	for pkg, unwanted := range map[string][]string{
		"":                   {module + "/", "apache/arrow", "nats-io"},
		"/plugins":           {module + "/internal", "apache/arrow", "nats-io"},
		"/plugins/jetstream": {"apache/arrow", "nats-server"},
		"/arrowblock":        {module + "/plugins", "nats-io"},
		"/sinks":             {module + "/sources", "nats-io"},
		"/sources":           {module + "/sinks", "nats-io"},
		"/broker":            {"nats-server", "arrow/flight", "go-redis"},
		"/plugins/rpc":       {"apache/arrow", "nats-io"},
		"/plugins/tcp":       {"apache/arrow", "nats-io"},
		"/plugins/redis":     {"apache/arrow", "nats-io"},
	} {
		linked := string(testkit.Must(exec.Command("go", "list", "-f", `{{join .Deps "\n"}}`, module+pkg).Output()))
		for _, name := range unwanted {
			if strings.Contains(linked, name) {
				t.Errorf("weir%s links %s", pkg, name)
			}
		}
	}
}
