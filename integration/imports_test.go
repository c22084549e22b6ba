package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

const module = "github.com/weir/weir"

func TestPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	t.Parallel()
	for pkg, unwanted := range map[string][]string{
		"":                    {module + "/", "apache/arrow", "nats-io"},
		"/plugins":            {module + "/internal", "apache/arrow", "nats-io"},
		"/plugins/jetstream":  {"apache/arrow", "nats-server"},
		"/arrowblock":         {module + "/plugins", "nats-io", "arrow-go"},
		"/arrowblock/arrow18": {"nats-io", "arrow/flight"},
		"/sinks":              {module + "/sources", "nats-io"},
		"/sources":            {module + "/sinks", "nats-io"},
		"/broker":             {"nats-server", "arrow/flight", "go-redis", "arrow-go"},
		"/broker/gateway":     {"arrow/flight", "arrow-go"},
		"/plugins/rpc":        {"apache/arrow", "nats-io"},
		"/plugins/tcp":        {"apache/arrow", "nats-io"},
		"/plugins/redis":      {"apache/arrow", "nats-io"},
	} {
		linked := string(testkit.Must(exec.Command("go", "list", "-f", `{{join .Deps "\n"}}`, module+pkg).Output()))
		for _, name := range unwanted {
			if strings.Contains(linked, name) {
				t.Errorf("weir%s links %s", pkg, name)
			}
		}
	}
}

// Each folder under internal says in its doc.go what else of Weir it may import. A name there
// stands for a package and all those below it.
func TestInternalFoldersImportOnlyWhatTheirDocsAllow(t *testing.T) {
	t.Parallel()
	folders := testkit.Must(os.ReadDir(filepath.Join(testkit.Root(), "internal")))
	if len(folders) > 10 {
		t.Errorf("internal has %d folders, which is too many to show the architecture", len(folders))
	}
	for _, folder := range folders {
		own := "internal/" + folder.Name()
		rule := regexp.MustCompile(`(?s)May import: (.*?)\.\n`).FindStringSubmatch(page(testkit.Root(), own, "doc.go"))
		if rule == nil {
			t.Fatalf("%s/doc.go does not say what it may import", own)
		}
		allowed := append(regexp.MustCompile(`\w[\w/]*`).FindAllString(rule[1], -1), own)
		imports := testkit.Must(exec.Command("go", "list", "-f", `{{join .Imports "\n"}}`, module+"/"+own+"/...").Output())
		for path := range strings.FieldsSeq(string(imports)) {
			name := strings.TrimPrefix(path, module+"/")
			if path == module {
				name = "weir"
			}
			covers := func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") }
			if strings.HasPrefix(path, module) && !slices.ContainsFunc(allowed, covers) {
				t.Errorf("%s imports %s, which its doc.go does not allow", own, name)
			}
		}
	}
}
