//go:build unix

package integration

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func TestHealthFollowsTheStoreBehindAGateway(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	sh := newShell(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "{}") }))
	defer other.Close()
	if said := sh.fails(1, []string{"health", strings.Replace(other.URL, "//", "//a:horse@", 1)}, "no health report"); strings.Contains(said, "horse") {
		t.Errorf("it says %s", said)
	}
	sh.fails(2, []string{"health", strings.Replace(other.URL, "http", "nats", 1)}, "--url")
}

// answering is a gateway whose /healthz says the same each time.
func answering(t *testing.T, start func(http.Handler) *httptest.Server, answer string) *httptest.Server {
	t.Helper()
	server := start(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, answer) }))
	t.Cleanup(server.Close)
	return server
}

func TestHealthNamesAMissingServerAndFailsForItOnlyIfStrict(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	const counts = `"servers":3,"servers_up":2,"missing_servers":["b"]}`
	degraded := answering(t, httptest.NewServer, `{"status":"ok",`+counts).URL
	whole := answering(t, httptest.NewServer, `{"status":"ok","servers":3,"servers_up":3}`).URL
	lone := answering(t, httptest.NewServer, `{"status":"ok","servers":1,"servers_up":1}`).URL
	for args, want := range map[string]string{
		degraded:                  degraded + " is ready, with 2 of 3 servers (missing: b)",
		degraded + " --json":      fmt.Sprintf(`{"target":%q,"ready":true,%s`, degraded, counts),
		whole + " --strict":       whole + " is ready, with 3 of 3 servers",
		lone + " --strict":        lone + " is ready",
		lone + " --strict --json": fmt.Sprintf(`{"target":%q,"ready":true}`, lone),
	} {
		if got := sh.ok(words("health " + args)...); got != want+"\n" {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
	sh.fails(1, []string{"health", degraded, "--strict"}, "2 of 3 servers (missing: b)")
	if out, _, code := sh.run("health", degraded, "--strict", "--json"); code != 1 || !strings.Contains(out, `"ready":false`) || !strings.Contains(out, counts) {
		t.Errorf("exit %d: %s", code, out)
	}
	sh.fails(1, []string{"health", answering(t, httptest.NewServer, `{"status":"ok"}`).URL, "--strict"}, "cannot tell")
}

func TestHealthCanBeToldTheNameInACertificate(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	server := answering(t, httptest.NewTLSServer, `{"status":"ok"}`)
	sh.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	args := []string{"health", strings.Replace(server.URL, "127.0.0.1", "localhost", 1), "--tls-ca", "ca.pem"}
	sh.fails(1, args, "--tls-server-name")
	sh.ok(append(args, "--tls-server-name", server.Certificate().DNSNames[0])...)
	sh.fails(1, append(args, "--tls-server-name", "another.test"), "another.test")
}

func TestAClusteredServerAloneIsNotReadyAndStopsCleanly(t *testing.T) {
	t.Parallel()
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
