//go:build unix && !race

package integration

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
)

const gatewayToken = "correct-horse-battery-staple"

// selfSign writes ca.pem, a certificate for loopback that is its own authority, and key.pem.
func (sh *shell) selfSign() {
	key := testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "weir"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	signed := testkit.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	sh.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})))
	sh.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testkit.Must(x509.MarshalPKCS8PrivateKey(key))})))
}

func (sh *shell) askBearing(method, url, authorization string) (status int, body []byte) {
	sh.Helper()
	return sh.ask(method, url, http.Header{"Authorization": {authorization}})
}

func (p *process) neverSaid(secrets ...string) {
	p.sh.Helper()
	for _, secret := range secrets {
		if said := p.stdout.String() + p.stderr.String(); strings.Contains(said, secret) {
			p.sh.Errorf("%q gave away %s: %s", p.Args[1:], secret, said)
		}
	}
}

func TestEveryHTTPRouteButHealthWantsTheToken(t *testing.T) {
	t.Setenv("WEIR_GATEWAY_TOKEN", "the-file-comes-before-this")
	sh := newShell(t)
	sh.write("token", gatewayToken+"\n")
	server := sh.serveData("--token-file", "token")
	sh.ok("send", "x", sensors)
	const partition, good = "/exchanges/x/partitions/0", "Bearer " + gatewayToken
	for _, route := range []string{"GET " + partition, "HEAD " + partition, "GET /", "GET /not/yet", "GET /healthz/", "GET /healthz/.." + partition, "POST /healthz"} {
		method, path, _ := strings.Cut(route, " ")
		for _, bad := range []string{"", "Bearer", gatewayToken, "Basic " + gatewayToken, good + "x", good[:len(good)-1], "Bearer the-file-comes-before-this"} {
			if status, body := sh.askBearing(method, server.HTTP+path, bad); status != http.StatusUnauthorized || bytes.Contains(body, []byte("horse")) {
				t.Errorf("%s with %q gives %d: %.80q", route, bad, status, body)
			}
		}
	}
	if _, body := sh.askBearing("GET", server.HTTP+partition, "bearer "+gatewayToken); len(readArrow(t, body)) != 96 {
		t.Error("rows are missing")
	}
	if status, _ := sh.askBearing("GET", server.HTTP+partition, strings.Repeat("x", 72*kiB)); status != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("72 KiB of headers give %d", status)
	}
	sh.ok("health", server.HTTP)
	server.neverSaid("horse", "the-file")
	if help := sh.ok("serve", "--help"); strings.Contains(help, "the-file") {
		t.Error("help shows the token")
	}
}

// Each call declares a message and never sends it, so an answer shows that the
// gateway did not wait to read it.
func TestFlightRefusesAMessageBeforeReadingIt(t *testing.T) {
	t.Setenv("WEIR_GATEWAY_TOKEN", gatewayToken)
	server := newShell(t).serveData()
	transport := &http.Transport{Protocols: new(http.Protocols), ResponseHeaderTimeout: 20 * time.Second}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	for _, c := range []struct{ method, token, prefix, want string }{
		{"GetFlightInfo", "wrong", "\x00\x3f\x00\x00\x00", "token is missing or wrong"},
		{"DoPut", gatewayToken, "\x00\x40\x00\x00\x01", "1073741825 vs. 1073741824"},
	} {
		rest, unsent := io.Pipe()
		url := strings.Replace(server.Flight, "grpc", "http", 1) + "/arrow.flight.protocol.FlightService/" + c.method
		request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, url, rest))
		request.Header = http.Header{"Content-Type": {"application/grpc"}, "Authorization": {"Bearer " + c.token}}
		go func() { _, _ = io.WriteString(unsent, c.prefix) }()
		response, err := transport.RoundTrip(request)
		testkit.Check(t, err)
		if got := response.Header.Get("Grpc-Message"); !strings.Contains(got, c.want) {
			t.Errorf("%s says %q", c.method, got)
		}
		testkit.Check(t, unsent.Close())
		testkit.Check(t, response.Body.Close())
	}
}

func TestPyarrowAndCurlWithATokenAndTLS(t *testing.T) {
	t.Setenv("WEIR_GATEWAY_TOKEN", gatewayToken)
	sh := clientShell(t)
	sh.selfSign()
	server := sh.serveData(words("--tls-cert ca.pem --tls-key key.pem")...)
	sh.spawn(sh.script("flight_guarded.py", server.Flight)).exits(0)

	sh.ok("send", "weather", sensors)
	page := string(testkit.Must(os.ReadFile(filepath.Join(testkit.Root(), "docs", "consumers.md"))))
	page = strings.NewReplacer("grpc+tls://weir.internal:8815", server.Flight, "https://weir.internal:8816", server.HTTP).Replace(page)
	code := regexp.MustCompile("(?s)## A token and TLS.*?```python\n(.*?)```.*?```sh\n(.*?)```").FindStringSubmatch(page)
	sh.spawn(sh.other(python, "-c", code[1]+"print(table.num_rows, 'rows')")).exits(0, "96 rows")
	sh.spawn(sh.other("sh", "-ec", code[2])).exits(0)
	if rows := readArrow(t, testkit.Must(os.ReadFile(sh.path("part-0.arrows")))); len(rows) != 96 {
		t.Errorf("curl got %d rows", len(rows))
	}
	sh.spawn(sh.other("curl", "-fsS", "--cacert", "ca.pem", server.HTTP+"/exchanges/weather/partitions/0")).exits(22, "401")

	sh.ok("health", server.HTTP, "--tls-ca", "ca.pem")
	sh.fails(1, []string{"health", server.HTTP}, "certificate")
	sh.fails(1, []string{"health", strings.Replace(server.HTTP, "https", "http", 1)}, "http against https")
	server.neverSaid("horse")
}

func TestServeRefusesBadSecretsWithoutShowingThem(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("empty", "\n")
	sh.write("short", "horse")
	sh.write("spaced", "correct horse battery staple")
	sh.write("nats.conf", "authorization { password: $horse }")
	for args, text := range map[string]string{
		"--token-file empty": "16 to 1000", "--token-file short": "16 to 1000", "--token-file spaced": "no space",
		"--token-file " + gatewayToken: "no such file", "--tls-cert spaced --tls-key spaced": "PEM", "--config nats.conf": "line 1",
	} {
		if said := sh.fails(1, words("serve --data data --listen 127.0.0.1:0 --flight off --http off "+args), text); strings.Contains(said, "horse") {
			t.Errorf("%s: %s", args, said)
		}
	}
	sh.fails(2, words("serve --data data --listen 127.0.0.1:0 --flight off --http off --tls-key spaced"), "--tls-cert")
}

// The test holds the port on loopback. What gets past the check therefore fails to
// bind, and nothing is ever open to other machines.
func TestListeningBeyondLoopbackNeedsAuthenticationOrTheFlag(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems bind a wildcard address beside a specific one")
	}
	t.Setenv("WEIR_GATEWAY_TOKEN", "")
	sh := newShell(t)
	held := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { testkit.Check(t, held.Close()) }()
	port := held.Addr().(*net.TCPAddr).Port
	sh.selfSign()
	sh.write("token", gatewayToken)
	sh.write("password.conf", "authorization { user: weir, password: horse }")
	sh.write("tls.conf", "tls { cert_file: ca.pem, key_file: key.pem }")
	sh.write("mutual.conf", "tls { cert_file: ca.pem, key_file: key.pem, ca_file: ca.pem, verify: true }")
	const cluster = "server_name: a\ncluster { name: c, port: %d, routes: [nats://127.0.0.1:%[1]d], %s }"
	sh.write("open.conf", fmt.Sprintf(cluster, port, "no_advertise: true"))
	sh.write("shut.conf", fmt.Sprintf(cluster, port, "authorization { user: route, password: horse }"))
	for open, shut := range map[string]string{
		"--flight :PORT":                          "--token-file token",
		"--http 0.0.0.0:PORT":                     "--token-file token",
		"--listen :PORT --token-file token":       "--config password.conf",
		"--listen 0.0.0.0:PORT --config tls.conf": "--config mutual.conf",
		"--config open.conf":                      "--config shut.conf",
	} {
		serve := "serve --data data --listen 127.0.0.1:0 --flight off --http off " + strings.ReplaceAll(open, "PORT", fmt.Sprint(port))
		sh.fails(2, words(serve), "no authentication", "--allow-unauthenticated")
		for _, remedy := range []string{shut, "--allow-unauthenticated"} {
			sh.start(words(serve+" "+remedy)...).exits(1, "address already in use")
		}
	}
}

func TestServeLogsItselfInAmongSeveralUsers(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("nats.conf", "authorization { users: [{user: a, password: horse}, {user: b, password: staple}] }")
	server := sh.serveData("--config", "nats.conf")
	sh.url = strings.Replace(server.NATS, "//", "//a:battery@", 1)
	if said := sh.fails(1, words("health"), "Authorization"); strings.Contains(said, "battery") {
		t.Errorf("it says %s", said)
	}
	sh.url = strings.Replace(server.NATS, "//", "//b:staple@", 1)
	sh.ok("send", "x", sensors)
	if _, body := sh.get(server.HTTP + "/exchanges/x/partitions/0"); len(readArrow(t, body)) != 96 {
		t.Error("rows are missing")
	}
	server.neverSaid("horse", "battery", "staple")
}
