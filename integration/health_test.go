//go:build unix

package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func TestHealthFollowsTheStoreBehindAGateway(t *testing.T) {
	sh := newShell(t)
	server := sh.serveData()
	gateway := sh.serve() // finds the server in $WEIR_URL
	if got := sh.ok("health") + sh.ok("health", gateway.HTTP, "--json"); got != fmt.Sprintf("the store is ready\n{\"target\":%q,\"ready\":true}\n", gateway.HTTP) {
		t.Errorf("it says %q", got)
	}

	server.kill()
	sh.fails(1, words("health"), "the store is not ready", "no server answers")
	sh.fails(1, []string{"health", server.HTTP}, "connection refused")
	sh.fails(1, []string{"health", gateway.HTTP, "--timeout", "50ms"}, "no answer within 50ms")
	if out, _, code := sh.run("health", gateway.HTTP, "--json", "--timeout", "1m"); code != 1 || !strings.Contains(out, `"ready":false,"error":"the gateway does not reach its store"`) {
		t.Errorf("exit %d: %s", code, out)
	}

	sh.serveData("--listen", strings.TrimPrefix(server.NATS, "nats://"))
	gateway.until("recovered", func() bool {
		_, _, code := sh.run("health", gateway.HTTP)
		return code == 0
	})
}

func TestHealthIsNotFooledByAnotherWebServer(t *testing.T) {
	sh := newShell(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "{}") }))
	defer other.Close()
	if said := sh.fails(1, []string{"health", strings.Replace(other.URL, "//", "//a:horse@", 1)}, "no health report"); strings.Contains(said, "horse") {
		t.Errorf("it says %s", said)
	}
	sh.fails(2, []string{"health", strings.Replace(other.URL, "http", "nats", 1)}, "--url")
}

func TestAClusteredServerAloneIsNotReadyAndStopsCleanly(t *testing.T) {
	sh := newShell(t)
	sh.write("nats.conf", fmt.Sprintf("server_name: a\ncluster { name: c, listen: %s, routes: [nats://%s] }", closedPort(t), closedPort(t)))
	server := sh.serveData("--config", "nats.conf")
	sh.fails(1, []string{"health", server.HTTP}, "JetStream")
	sh.fails(1, words("health --timeout 500ms"), "the store is not ready")
	server.stopsCleanly()
}

func (p *process) stopsCleanly() {
	p.sh.Helper()
	testkit.Check(p.sh, p.Process.Signal(syscall.SIGTERM))
	p.exits(0)
}
