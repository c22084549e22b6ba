//go:build unix && !race

package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// composeSecrets begin like numbers, which NATS's parser would take them for.
var composeSecrets = map[string]string{
	"WEIR_NATS_PASSWORD": "11e5c0ffee", "WEIR_ROUTE_PASSWORD": "2222222222",
	"WEIR_REDIS_PASSWORD": "33decade33", "WEIR_GATEWAY_TOKEN": "44facade44facade",
}

// A composeService is a service as docker-compose understands it.
type composeService struct {
	Image                      string
	Build                      *struct{}
	MemLimit                   string `json:"mem_limit"`
	Logging                    struct{ Options map[string]string }
	Secrets                    []struct{ Source string }
	Networks                   map[string]any
	Profiles                   []string
	Entrypoint, Command, Tmpfs []string
	Environment                map[string]string
	Healthcheck                struct{ Test []string }
	DependsOn                  map[string]struct{ Condition string } `json:"depends_on"`
	Volumes                    []struct{ Type, Source, Target string }
	Ports                      []struct {
		HostIP    string `json:"host_ip"`
		Published string
		Target    int
	}
}

// ours reports whether the service runs the Dockerfile's image.
func (s composeService) ours() bool { return s.Image == "weir:local" }

// A composeProject is the files of a project as docker-compose understands them.
type composeProject struct {
	Services          map[string]composeService
	Secrets           map[string]struct{ File string }
	Networks, Volumes map[string]struct{ Name string }
}

// composeConfig has docker-compose check and resolve the file, with every profile.
func composeConfig(t *testing.T, secrets map[string]string) (services map[string]composeService, complaint string) {
	t.Helper()
	project, complaint := resolveProject(t, testkit.Root(), secrets, "--env-file", os.DevNull)
	return project.Services, complaint
}

func resolveProject(t *testing.T, dir string, variables map[string]string, flags ...string) (project composeProject, complaint string) {
	t.Helper()
	if _, err := exec.LookPath("docker-compose"); err != nil {
		testkit.Absent(t, "needs docker-compose on the PATH, though no Docker engine")
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "docker-compose", append(flags, "--profile", "*", "config", "--format", "json")...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(assignments(variables), "HOME="+t.TempDir()), &stderr
	if out, err := cmd.Output(); err == nil {
		testkit.Check(t, json.Unmarshal(out, &project))
	}
	return project, stderr.String()
}

func assignments(variables map[string]string) (env []string) {
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	return env
}

// An unpackedImage is what the Dockerfile makes, as a folder.
type unpackedImage struct {
	root            string
	owned           []string // the folders that belong to its user
	entrypoint, env []string
}

func repositoryLines(name string) []string {
	return strings.Split(string(testkit.Must(os.ReadFile(filepath.Join(testkit.Root(), name)))), "\n")
}

// unpackImage runs the Dockerfile's commands in the checkout, where Go's cache applies.
func unpackImage(sh *shell) unpackedImage {
	image := unpackedImage{root: sh.path("image")}
	moved := strings.NewReplacer(" /image/", ` "$0"/image/`, " /owned/", ` "$0"/owned/`)
	for _, line := range repositoryLines("Dockerfile") {
		switch instruction, rest, _ := strings.Cut(line, " "); instruction {
		case "FROM":
			image.env = nil
		case "ENV":
			image.env = append(image.env, words(rest)...)
		case "ENTRYPOINT":
			testkit.Check(sh, json.Unmarshal([]byte(rest), &image.entrypoint))
		case "RUN":
			cmd := sh.other("sh", "-c", moved.Replace(rest), sh.dir)
			cmd.Dir, cmd.Env = testkit.Root(), append(cmd.Env, image.env...)
			if out, err := cmd.CombinedOutput(); err != nil {
				sh.Fatalf("%s: %v: %s", line, err, out)
			}
		}
	}
	for _, name := range sh.list("owned") {
		image.owned = append(image.owned, "/"+name)
	}
	return image
}

// A composition runs services as processes. It gives each its own loopback port for
// each port of its container, and its own folder for each mount.
type composition struct {
	*shell
	services map[string]composeService
	secrets  map[string]struct{ File string }
	image    unpackedImage
	ports    map[string]string // by service:port
	// A service:port that another container or the host dials must be bound to 0.0.0.0.
	dialled, exposed map[string]bool
	running          map[string]*process
}

func newComposition(t *testing.T, image unpackedImage) *composition {
	t.Helper()
	services, complaint := composeConfig(t, composeSecrets)
	if services == nil || complaint != "" {
		t.Fatalf("docker-compose says %q", complaint)
	}
	return &composition{
		shell: newShell(t), services: services, image: image,
		ports: map[string]string{}, dialled: map[string]bool{}, exposed: map[string]bool{}, running: map[string]*process{},
	}
}

// published returns the address at which the host reaches a service's port.
func (c *composition) published(name string, port int) string {
	c.Helper()
	for _, p := range c.services[name].Ports {
		if p.Target == port {
			return c.readdress("", fmt.Sprintf("%s:%d", name, port))
		}
	}
	c.Fatalf("%s does not publish %d", name, port)
	return ""
}

// An address is host:port, or on Redis's command line host, --port and port.
var composeAddress = regexp.MustCompile(`(0\.0\.0\.0|127\.0\.0\.1|[a-z][a-z0-9-]*)(:|\n--port\n)(\d{4,5})\b`)

// readdress moves the addresses in a text, as the service name sees them, to loopback.
func (c *composition) readdress(name, text string) string {
	return composeAddress.ReplaceAllStringFunc(text, func(address string) string {
		parts := composeAddress.FindStringSubmatch(address)
		key := name + ":" + parts[3]
		switch host := parts[1]; host {
		case "127.0.0.1":
		case "0.0.0.0":
			c.exposed[key] = true
		default:
			key = host + ":" + parts[3]
			c.dialled[key] = true
		}
		for c.ports[key] == "" {
			if _, port, _ := net.SplitHostPort(closedPort(c.T)); !slices.Contains(slices.Collect(maps.Values(c.ports)), port) {
				c.ports[key] = port
			}
		}
		return "127.0.0.1" + parts[2] + c.ports[key]
	})
}

// locate returns what stands for a path in a service's container. Other text stays.
func (c *composition) locate(name, path string) string {
	c.Helper()
	if !filepath.IsAbs(path) || strings.HasPrefix(path, secretsFolder) {
		return c.mountSecrets(name, path)
	}
	service, own := c.services[name], filepath.Join("containers", name, path)
	writable := slices.Contains(service.Tmpfs, path+":mode=1777,size=256m")
	for _, volume := range service.Volumes {
		if volume.Type == "bind" && volume.Target == path {
			return volume.Source
		}
		writable = writable || volume.Type == "volume" && volume.Target == path && slices.Contains(c.image.owned, path)
	}
	inImage := filepath.Join(c.image.root, path)
	switch _, err := os.Stat(inImage); {
	case writable:
		testkit.Check(c, os.MkdirAll(c.path(own), 0o777))
		return c.path(own)
	case err != nil || path == "/tmp":
		c.Fatalf("%s needs %s, which is neither in the image nor a mount that its user may write to", name, path)
	case filepath.Ext(path) == ".conf":
		c.placeConfiguration(name, path)
		return c.path(own)
	}
	return inImage
}

// placeConfiguration gives a service its own copy of a file of the image, and of those that it includes.
func (c *composition) placeConfiguration(name, path string) {
	c.Helper()
	text := page(c.image.root, path)
	c.write(filepath.Join("containers", name, path), c.mountSecrets(name, c.readdress(name, text)))
	for _, include := range regexp.MustCompile(`(?m)^ *include (\S+)`).FindAllStringSubmatch(text, -1) {
		c.placeConfiguration(name, filepath.Join(filepath.Dir(path), include[1]))
	}
}

const secretsFolder = "/run/secrets/"

var secretPath = regexp.MustCompile(secretsFolder + `[\w.]+`)

// mountSecrets replaces the paths of secrets in a text with the host's files.
func (c *composition) mountSecrets(name, text string) string {
	return secretPath.ReplaceAllStringFunc(text, func(path string) string {
		secret := filepath.Base(path)
		if !slices.Contains(c.services[name].Secrets, struct{ Source string }{secret}) {
			c.Fatalf("%s needs %s, which it does not mount", name, path)
		}
		file := c.secrets[secret].File
		if testkit.Must(os.Stat(file)).Mode()&0o004 == 0 {
			c.Fatalf("user 65532 could not read %s", file)
		}
		return file
	})
}

// inside prepares a command with the environment of a service's container, and no other.
func (c *composition) inside(name string, args []string) *exec.Cmd {
	c.Helper()
	service := c.services[name]
	args = strings.Split(c.readdress(name, strings.Join(args, "\n")), "\n")
	env := assignments(service.Environment)
	if service.ours() {
		if !filepath.IsAbs(args[0]) {
			c.Fatalf("%s runs %s, which is not a path in the image", name, args[0])
		}
		env = slices.Concat(c.image.env, env, []string{"TMPDIR=/tmp"})
	} else if _, err := exec.LookPath(args[0]); err != nil {
		testkit.Absent(c, args[0]+" is not installed")
	}
	for i, arg := range args {
		args[i] = c.locate(name, arg)
	}
	for i, assignment := range env {
		variable, value, _ := strings.Cut(assignment, "=")
		env[i] = variable + "=" + c.locate(name, c.readdress(name, value))
	}
	cmd := exec.CommandContext(c.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env = c.dir, env
	return cmd
}

func (c *composition) healthy(name string) bool {
	c.Helper()
	check := c.services[name].Healthcheck.Test
	if len(check) < 2 || check[0] != "CMD" {
		c.Fatalf("%s needs a health check that takes no shell, not %q", name, check)
	}
	return c.inside(name, check[1:]).Run() == nil
}

func (c *composition) awaitHealth(name string, want bool) {
	c.Helper()
	c.running[name].until(fmt.Sprintf("had the health %t", want), func() bool { return c.healthy(name) == want })
}

// up starts the services that are not running, each once those that it depends on are healthy.
func (c *composition) up(names ...string) {
	c.Helper()
	for _, name := range names {
		if p := c.running[name]; p != nil && !fired(p.ended) {
			continue
		}
		service := c.services[name]
		c.up(slices.Collect(maps.Keys(service.DependsOn))...)
		for other, need := range service.DependsOn {
			if need.Condition == "service_healthy" {
				c.awaitHealth(other, true)
			}
		}
		if service.Entrypoint == nil && service.ours() {
			service.Entrypoint = c.image.entrypoint
		}
		c.running[name] = c.spawn(c.inside(name, slices.Concat(service.Entrypoint, service.Command)))
	}
}
