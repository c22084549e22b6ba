//go:build unix && !race

package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func TestSIGHUPChangesThePasswordAndTheGatewayFollows(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]struct{ block, login string }{
		"password": {"user: a, password: second", "a:second"},
		"token":    {"token: second", "second"},
		"users":    {"users: [{user: b, password: second}]", "b:second"},
	} {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			const overruled = "listen: 127.0.0.1:1\njetstream { store_dir: elsewhere, max_file: 1 }\n"
			sh.write("nats.conf", overruled+"authorization { user: a, password: first }")
			server := sh.serveData("--config", "nats.conf", "--max-store", "64MiB")
			sh.url = strings.Replace(server.NATS, "//", "//a:first@", 1)
			sh.ok("send", "x", sensors)

			sh.write("nats.conf", overruled+"debug: true\nauthorization { "+next.block+" }")
			server.hangUp("the configuration was reloaded")
			sh.fails(1, words("ls"), "Authorization")
			sh.url = strings.Replace(server.NATS, "//", "//"+next.login+"@", 1)
			sh.ok("send", "y", sensors)
			if _, body := sh.get(server.HTTP + "/exchanges/y/partitions/0"); len(readArrow(t, body)) != 96 {
				t.Error("rows are missing")
			}
			server.neverSaid("first", "second")
		})
	}
}

func TestAReloadThatIsRefusedChangesNothing(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("nats.conf", "authorization { token: first }")
	server := sh.serveData("--config", "nats.conf")
	sh.url = strings.Replace(server.NATS, "//", "//first@", 1)
	sh.ok("send", "x", sensors)
	const changed = "authorization { token: second }\n"
	for config, text := range map[string]string{
		"authorization { token: second, x5551212: 1 }":                                                 "nats.conf:1",
		changed + "leafnodes {}\nhttp: 0.0.0.0:1":                                                      "no authentication",
		changed + "websocket { listen: 127.0.0.1:1, no_tls: true, authorization { token: x5551212 } }": "takes a restart",
		"accounts { A { users: [{user: a, password: p}] } }":                                           "would leave the data out",
		`authorization { token: "$2a$11$5551212" }`:                                                    "bcrypt",
	} {
		sh.write("nats.conf", config)
		server.hangUp(text)
		sh.ok("info", "x")
	}
	sh.ok("health", server.HTTP)
	server.neverSaid("5551212", "second", "was reloaded")
}

func TestSIGHUPLoadsNewCertificates(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.selfSign()
	sh.write("nats.conf", "tls { cert_file: ca.pem, key_file: key.pem }")
	server := sh.serveData(words("--config nats.conf --tls-cert ca.pem --tls-key key.pem")...)
	trusted := func(ca string) {
		t.Helper()
		sh.ok("health", server.HTTP, "--tls-ca", ca)
		sh.ok("health", "--url", server.NATS+"?ca="+ca)
	}
	testkit.Check(t, os.Rename(sh.path("ca.pem"), sh.path("old.pem")))
	server.hangUp("the gateway's certificate was not reloaded")
	trusted("old.pem")

	sh.selfSign()
	server.hangUp("the gateway's certificate was reloaded")
	trusted("ca.pem")
}

func TestSIGHUPWithNothingToReloadIsHarmless(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	server := sh.serveData()
	for _, p := range []*served{server, sh.serve("--url", server.NATS)} {
		p.hangUp("nothing to reload")
		sh.ok("health", p.HTTP)
	}
}

func TestAFileThatCannotBeReadIsNamedWithTheCause(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	args := words("--data data --config etc/nats.conf")
	sh.refusesToServe(args, "etc/nats.conf: no such file")
	sh.write("etc/nats.conf", "include /run/secrets/auth.conf")
	sh.refusesToServe(args, "etc/run/secrets/auth.conf: no such file", "relative")
	sh.write("etc/run/secrets/auth.conf", "\nauthorization { password: $5551212 }")
	if said := sh.refusesToServe(args, "/run/secrets/auth.conf", "line 2"); strings.Contains(said, "5551212") {
		t.Errorf("it quotes the secret: %s", said)
	}
	sh.write("etc/nats.conf", "tls { cert_file: etc, key_file: etc }")
	sh.refusesToServe(args, "etc: is a directory")
}
