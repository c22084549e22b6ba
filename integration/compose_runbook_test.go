//go:build unix && !race

package integration

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
)

// A runbook follows docs/compose.md, in a copy of the files that an operator needs.
type runbook struct {
	engine
	sections map[string]string // by heading
	followed map[string]bool
	rows     string // of the exchange that the page stores
}

func newRunbook(c *composition) *runbook {
	for _, program := range words("openssl curl") {
		if _, err := exec.LookPath(program); err != nil {
			testkit.Absent(c, program+" is not installed")
		}
	}
	for _, name := range words("docker-compose.yml docker-compose.tls.yml examples/sensors.csv") {
		c.write(name, page(testkit.Root(), name))
	}
	testkit.Check(c, os.CopyFS(c.path("deploy"), os.DirFS(testkit.Root()+"/deploy")))
	r := &runbook{engine: engine{composition: c}, sections: map[string]string{}, followed: map[string]bool{}}
	for _, section := range strings.Split(page(testkit.Root(), "docs", "compose.md"), "\n## ")[1:] {
		heading, text, _ := strings.Cut(section, "\n")
		r.sections[heading] = text
	}
	return r
}

// code returns a section's blocks in a language, joined.
func (r *runbook) code(heading, language string) (code string) {
	r.Helper()
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(r.sections[heading], -1) {
		code += block[1]
	}
	if code == "" {
		r.Fatalf("docs/compose.md has no %s under %q", language, heading)
	}
	return code
}

// follow runs a section's commands, and wants all of texts in their output.
func (r *runbook) follow(heading string, texts ...string) {
	r.Helper()
	r.followed[heading] = true
	out := r.script(r.code(heading, "sh"))
	for _, text := range texts {
		if !strings.Contains(out, text) {
			r.Fatalf("%q printed %q, and not %q", heading, out, text)
		}
	}
	r.Logf("followed %q", heading)
}

func (r *runbook) weir(args string) string {
	r.Helper()
	return r.script("docker compose exec -T gateway weir " + args)
}

func (r *runbook) wantRows() {
	r.Helper()
	if got := r.weir("recv sensors --format csv"); got != r.rows {
		r.Fatalf("the rows have become %q", got)
	}
}

func testRunbook(t *testing.T, c *composition) {
	t.Helper()
	r := newRunbook(c)
	r.follow("Start")
	r.follow("Send and receive", "3 of 3 servers")
	r.rows = page(r.path("out.csv"))
	if lines, rows := strings.Count(r.rows, "\n"), len(readArrow(t, []byte(page(r.path("part-0.arrows"))))); lines != 97 || rows == 0 {
		t.Fatalf("recv gave %d lines, and curl %d rows", lines, rows)
	}
	r.joinService()
	r.addPlugin()

	r.follow("Turn TLS on", `"ok"`)
	r.wantRows()
	r.wantTLS()

	r.follow("Back up", "saved")
	r.weir("rm sensors")
	r.follow("Restore", "restored")
	r.wantRows()

	// The rest waits for many elections.
	restarts := []string{"Upgrade or change a setting", "Replace a server", "Rotate secrets"}
	if rig.Long() {
		r.runJob("demo")
		r.runJob("direct")
		r.upgrade()
		r.follow("Replace a server", "3 of 3")
		r.wantRows()
		r.rotateSecrets()
	}
	for heading, text := range r.sections {
		if strings.Contains(text, "```sh") && !r.followed[heading] && (rig.Long() || !slices.Contains(restarts, heading)) {
			t.Errorf("nothing runs the commands under %q", heading)
		}
	}
}

// joinService has weir ls stand for the program of another project.
func (r *runbook) joinService() {
	r.write("other/compose.yml", r.code("Join your own service", "yaml"))
	other, complaint := resolveProject(r.T, r.path("other"), nil, "--env-file", r.path(".env"))
	app := other.Services["app"]
	if _, joined := app.Networks["weir"]; !joined || other.Networks["weir"] != r.project.Networks["default"] {
		r.Fatalf("the service is not on the cluster's network: %+v; docker-compose says %q", other, complaint)
	}
	r.url = r.readdress("app", app.Environment["WEIR_URL"])
	r.start("ls").exits(0, "sensors")
}

func (r *runbook) addPlugin() {
	r.write("extra/weir-channel-mine", page(r.image.root, "plugins", "weir-channel-redis"))
	r.follow("Add a plugin", "mine")
}

// wantTLS checks every port, and the names that containers would dial, as processes dial 127.0.0.1.
func (r *runbook) wantTLS() {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(page(r.path("tls/ca.pem"))))
	for _, port := range []int{8815, 8816} {
		conn, err := tls.Dial("tcp", r.published("gateway", port), &tls.Config{RootCAs: roots, ServerName: "gateway", NextProtos: []string{"h2", "http/1.1"}})
		testkit.Check(r, err)
		_ = conn.Close()
	}
	servers := testkit.Must(tls.LoadX509KeyPair(r.path("tls/nats.pem"), r.path("tls/nats.key")))
	for _, name := range words("nats-1 nats-2 nats-3") {
		testkit.Check(r, servers.Leaf.VerifyHostname(name))
		// Once for clients, and once for routes.
		if _, settings := r.get(r.readdress(name, "http://127.0.0.1:8222/varz")); len(regexp.MustCompile(`"tls_required": ?true`).FindAll(settings, -1)) != 2 {
			r.Errorf("%s does not demand TLS of both clients and routes: %s", name, settings)
		}
	}
	for _, name := range words("tls tls/ca.key .env") {
		if mode := testkit.Must(os.Stat(r.path(name))).Mode(); mode&0o077 != 0 {
			r.Errorf("%s has the mode %s", name, mode)
		}
	}
}

// upgrade rolls out renewed certificates, and reads and writes while each service is down.
func (r *runbook) upgrade() {
	r.script("deploy/new-certificates.sh")
	var stopped []string
	r.whileDown = func(name string) {
		stopped = append(stopped, name)
		r.wantRows()
		r.weir("send without-" + name + " - < examples/sensors.csv")
	}
	r.follow("Upgrade or change a setting", "3 of 3 servers")
	if r.whileDown = nil; !slices.Equal(stopped, words("nats-1 nats-2 nats-3 gateway")) {
		r.Errorf("the upgrade replaced %v", stopped)
	}
	r.wantTLS()
}

func (r *runbook) rotateSecrets() {
	old := r.services
	oldURL := r.locate("gateway", r.readdress("gateway", old["gateway"].Environment["WEIR_URL"]))
	r.follow("Rotate secrets")
	r.wantRows()
	r.wantTLS()
	r.url = oldURL
	r.fails(1, words("ls"), "Authorization")
	for _, name := range words("nats-1 gateway") {
		for variable := range maps.Keys(old[name].Environment) {
			if variable != "SERVER_NAME" && old[name].Environment[variable] == r.services[name].Environment[variable] {
				r.Errorf("%s has kept its %s", name, variable)
			}
		}
	}
}
