//go:build unix && !race

package integration

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func TestComposeWantsEverySecretAndPublishesOnLoopback(t *testing.T) {
	t.Parallel()
	for name := range composeSecrets {
		others := maps.Clone(composeSecrets)
		others[name] = ""
		if services, complaint := composeConfig(t, others); services != nil || !strings.Contains(complaint, name) {
			t.Errorf("without %s, docker-compose says %q", name, complaint)
		}
	}
	services, complaint := composeConfig(t, composeSecrets)
	if services == nil {
		t.Fatal(complaint)
	}
	for name, service := range services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes %d on %q", name, port.Target, port.HostIP)
			}
		}
	}
}

func TestComposeBuildsOneImageAndBoundsEveryService(t *testing.T) {
	t.Parallel()
	services, complaint := composeConfig(t, composeSecrets)
	var builders []string
	for name, service := range services {
		if service.Build != nil {
			builders = append(builders, name)
		}
		if !service.ours() && name != "redis" {
			t.Errorf("%s runs the image %q", name, service.Image)
		}
		if logs := service.Logging.Options; service.MemLimit == "" || logs["max-size"] == "" || logs["max-file"] == "" {
			t.Errorf("%s has the memory limit %q and the log options %v", name, service.MemLimit, logs)
		}
	}
	// A service with a profile would not be built by a plain up.
	if len(builders) != 1 || services[builders[0]].Profiles != nil {
		t.Errorf("the image is built by %v; docker-compose says %q", builders, complaint)
	}
}

func TestDockerignoreKeepsWhatTheImageIsBuiltFrom(t *testing.T) {
	t.Parallel()
	dockerfile, kept := strings.Join(repositoryLines("Dockerfile"), "\n"), repositoryLines(".dockerignore")
	list := exec.Command("go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}")
	list.Dir, list.Args = testkit.Root(), append(list.Args, regexp.MustCompile(`\./[\w/-]+`).FindAllString(dockerfile, -1)...)
	needed := strings.NewReplacer("github.com/weir/weir/", "", "github.com/weir/weir", "*.go").Replace(string(testkit.Must(list.Output())))
	for _, path := range words(needed + " go.mod go.sum deploy/*.conf") {
		if top, _, _ := strings.Cut(path, "/"); !slices.Contains(kept, "!"+path) && !slices.Contains(kept, "!"+top) {
			t.Errorf(".dockerignore leaves out %s", path)
		}
	}
}

// runJob runs the tasks of a profile to their end.
func (c *composition) runJob(profile string) {
	c.Helper()
	var tasks []string
	for name, service := range c.services {
		if slices.Contains(service.Profiles, profile) && service.ours() {
			tasks = append(tasks, name)
		}
	}
	c.up(tasks...)
	rows := map[string][]int{}
	for _, name := range tasks {
		var verb string
		var n int
		c.running[name].exits(0)
		testkit.Must(fmt.Sscan(c.running[name].stdout.String(), &verb, &n))
		rows[verb] = append(rows[verb], n)
	}
	if sent, checked := rows["sent"], rows["checked"]; len(sent) != 2 || len(checked) != 3 || sent[0]+sent[1] != checked[0]+checked[1]+checked[2] {
		c.Errorf("the profile %s gave the rows %v", profile, rows)
	}
}

func (c *composition) wantNameAndTag(name string) {
	c.Helper()
	var server struct {
		Name string `json:"server_name"`
		Tags []string
	}
	_, body := c.get(c.readdress(name, "http://127.0.0.1:8222/varz"))
	if testkit.Check(c, json.Unmarshal(body, &server)); server.Name != name || !slices.Contains(server.Tags, name) {
		c.Errorf("%s is %+v", name, server)
	}
}

// wantStatic checks that the image's programs need no loader, as it has none.
func (c *composition) wantStatic() {
	c.Helper()
	if runtime.GOOS != "linux" {
		return // the programs are this system's, and not ELF
	}
	for _, folder := range []string{"bin", "plugins"} {
		for _, path := range testkit.Must(filepath.Glob(filepath.Join(c.image.root, folder, "*"))) {
			program := testkit.Must(elf.Open(path))
			if program.Section(".interp") != nil {
				c.Errorf("%s is linked dynamically", path)
			}
			testkit.Check(c, program.Close())
		}
	}
}

func TestTheServicesOfComposeRunAsProcesses(t *testing.T) {
	t.Parallel()
	composeConfig(t, composeSecrets) // which skips the build if there is no docker-compose
	image := unpackImage(newShell(t))
	for name, test := range map[string]func(*testing.T, *composition){"services": testEveryService, "runbook": testRunbook} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newComposition(t, image))
		})
	}
}

func testEveryService(t *testing.T, c *composition) {
	t.Helper()
	c.wantStatic()
	servers := words("nats-1 nats-2 nats-3")
	c.up("nats-1")
	c.runJob("redis")
	c.running["nats-1"].says("nats://")
	if c.healthy("nats-1") {
		t.Error("one server of three is healthy")
	}
	c.runJob("demo")
	c.runJob("direct")
	if said := c.running["direct-consumer-0"].stdout.String(); !strings.Contains(said, ": direct") {
		t.Errorf("no rows came direct: %s", said)
	}
	for _, name := range servers {
		c.wantNameAndTag(name)
	}

	// From the host, through the published ports.
	c.up("gateway")
	c.awaitHealth("gateway", true)
	c.url = "nats://" + c.published("nats-2", 4222)
	c.fails(1, words("ls"), "Authorization")
	c.url = strings.Replace(c.url, "//", "//weir:"+composeSecrets["WEIR_NATS_PASSWORD"]+"@", 1)
	c.ok("send", "x", sensors)
	partition := "http://" + c.published("gateway", 8816) + "/exchanges/x/partitions/0"
	if status, _ := c.get(partition); status != http.StatusUnauthorized {
		t.Errorf("with no token the gateway gives %d", status)
	}

	// A server that is replaced finds its volume, and catches up.
	c.running["nats-1"].stopsCleanly()
	c.running["nats-1"].neverSaid(slices.Collect(maps.Values(composeSecrets))...)
	c.up("nats-1")
	c.awaitHealth("nats-1", true)
	if _, body := c.askBearing("GET", partition, "Bearer "+composeSecrets["WEIR_GATEWAY_TOKEN"]); len(readArrow(t, body)) != 96 {
		t.Error("rows are missing")
	}

	c.running["nats-2"].stopsCleanly()
	c.running["nats-3"].stopsCleanly()
	c.awaitHealth("nats-1", false)
	c.awaitHealth("gateway", false)
	for _, name := range words("gateway nats-1 redis") {
		c.running[name].stopsCleanly()
	}

	for name, service := range c.services {
		if c.running[name] == nil {
			t.Fatalf("this test does not run %s", name)
		}
		c.running[name].neverSaid(slices.Collect(maps.Values(composeSecrets))...)
		for _, port := range service.Ports {
			c.published(name, port.Target)
		}
	}
	for address := range c.dialled {
		if !c.exposed[address] {
			t.Errorf("%s is dialled from outside its container, and not bound to 0.0.0.0", address)
		}
	}
}
