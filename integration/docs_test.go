package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func page(path ...string) string {
	return string(testkit.Must(os.ReadFile(filepath.Join(path...))))
}

func TestTheGoInTheDocsIsFromExamplesThatRun(t *testing.T) {
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	examples := squeeze(page(testkit.Root(), "broker", "example_test.go") + page(testkit.Root(), "arrowblock", "arrow18", "example_test.go"))
	for name, blocks := range map[string]int{"README.md": 2, "docs/stored.md": 1, "docs/continuous.md": 1, "docs/arrow18.md": 1} {
		for _, code := range regexp.MustCompile("(?s)```go(.*?)```").FindAllStringSubmatch(page(testkit.Root(), name), -1)[:blocks] {
			for part := range strings.SplitSeq(code[1], "// ...") {
				if !strings.Contains(examples, squeeze(part)) {
					t.Errorf("%s has code that no example has: %s", name, part)
				}
			}
		}
	}
	tested := squeeze(page(testkit.Root(), "broker", "engines_test.go"))
	for _, code := range regexp.MustCompile("(?s)```go(.*?)```").FindAllStringSubmatch(page(testkit.Root(), "docs", "engines.md"), -1) {
		if !strings.Contains(tested, squeeze(code[1])) {
			t.Errorf("broker/engines_test.go does not have %s", code[1])
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	link, heading := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	code := regexp.MustCompile("(?s)```.*?```")
	slug := strings.NewReplacer(" ", "-", ",", "", "`", "", ":", "", "'", "")
	pages := append(testkit.Must(filepath.Glob("../*.md")), testkit.Must(filepath.Glob("../docs/*.md"))...)
	for _, from := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page(from), ""), -1) {
			to, anchor := from, match[2]
			if match[1] != "" {
				to = filepath.Join(filepath.Dir(from), match[1])
			}
			content, err := os.ReadFile(to)
			found := err == nil && anchor == ""
			for _, h := range heading.FindAllStringSubmatch(string(content), -1) {
				found = found || slug.Replace(strings.ToLower(strings.TrimSpace(h[1]))) == anchor
			}
			if !found {
				t.Errorf("%s links to %s", from, match[0][1:])
			}
		}
	}
}
