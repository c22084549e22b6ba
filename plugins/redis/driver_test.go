package redis_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/redis"
)

func as(credentials, url string) string { return strings.Replace(url, "://", "://"+credentials+"@", 1) }

// deadURL has a port that is held, by the near end of a connection, and takes none.
func deadURL(t *testing.T) string {
	t.Helper()
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	conn := testkit.Must(net.Dial("tcp", listener.Addr().String()))
	t.Cleanup(func() { _, _ = conn.Close(), listener.Close() })
	return "redis://" + conn.LocalAddr().String()
}

func TestAFailureToOpenIsOneLineWithoutThePassword(t *testing.T) {
	url := testkit.Redis(t, "--requirepass", "right")
	deaf := testkit.Redis(t, "--rename-command", "AUTH", "", "--rename-command", "HELLO", "")
	for name, c := range map[string]struct {
		url, want string
		permanent bool
	}{
		"unreachable":      {as(":hunter2", deadURL(t)), "no server answers", false},
		"wrong password":   {as(":hunter2", url), "password in the URL is wrong", true},
		"no password":      {url, "a password is needed", true},
		"quoted by server": {as(":hunter2", deaf), "unknown command", true},
		"no such database": {as(":right", url) + "/99", "DB index", true},
		"bad escape":       {as(":hunter2%", url), "malformed", true},
		"slash":            {as(":hunter2/", url), "malformed", true},
		"unknown option":   {url + "?hunter2=1", "malformed", true},
		"no host":          {"redis://:hunter2@", "malformed", true},
	} {
		_, opened := redis.Driver{}.Open(t.Context(), options(c.url, "a"))
		_, stored := redis.Driver{}.OpenStore(t.Context(), options(c.url, "a"))
		for _, err := range []error{opened, stored} {
			if err == nil || errors.Is(err, plugins.ErrPermanent) != c.permanent || !strings.Contains(err.Error(), c.want) ||
				strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "\n") {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestARefusedPermissionIsPermanent(t *testing.T) {
	url := testkit.Redis(t)
	server := admin(t, url)
	allow := func(rule string) { testkit.Check(t, server.ACLSetUser(t.Context(), "weir", rule).Err()) }
	for rule := range strings.FieldsSeq("on >secret ~weir:* +@all -@dangerous +info") {
		allow(rule)
	}
	url = as("weir:secret", url)
	_, subscribed := redis.Driver{}.Open(t.Context(), options(url, "a"))
	allow("&weir:*")
	a, s := open(t, options(url, "a")), openStore(t, url)
	v, frames := create(t, s, "v", "g"), []plugins.Frame{frame(channel, 1, 8)}
	send(t, a, "b", frames...)
	allow("-@stream")
	for i, err := range []error{subscribed, a.Send(t.Context(), "b", frames), a.Receive(t.Context(), func(plugins.Frame) {}), s.Append(t.Context(), v, frames)} {
		if !errors.Is(err, plugins.ErrPermanent) || !strings.Contains(err.Error(), "permission denied") {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestTheClientLibraryPrintsNothing(t *testing.T) {
	process := exec.Command(os.Args[0])
	process.Env = append(os.Environ(), childURL+"="+deadURL(t))
	if output, err := process.CombinedOutput(); string(output) != "failed\n" {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestTLSChecksTheServer(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Check(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate := testkit.Must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	file := filepath.Join(t.TempDir(), "server.pem")
	testkit.Check(t, os.WriteFile(file, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testkit.Must(x509.MarshalPKCS8PrivateKey(private))}),
	), 0o600))
	port := shutDown(t, testkit.Redis(t))
	testkit.Redis(t, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")

	o := options("rediss://127.0.0.1:"+port, "a")
	if _, err := (redis.Driver{}).Open(t.Context(), o); !errors.Is(err, plugins.ErrPermanent) || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown authority: %v", err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(testkit.Must(x509.ParseCertificate(certificate)))
	a, err := redis.Driver{TLS: &tls.Config{RootCAs: roots}}.Open(t.Context(), o)
	testkit.Check(t, err)
	send(t, a, "b", frame(channel, 1, 8))
	testkit.Check(t, a.Close())
}
