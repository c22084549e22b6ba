package embedded

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir/weir/internal/testkit"
)

func configFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nats.conf")
	testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// No server is started, so no port is opened.
func TestWhichDoorsAreRefused(t *testing.T) {
	const everywhere, token = "host: 0.0.0.0\n", "authorization { token: t }\n"
	const users = "authorization { users: [{user: a, password: p}] }\n"
	for text, door := range map[string]string{
		"":                 "",
		"host: localhost":  "",
		`host: "::1"`:      "",
		everywhere + token: "",
		everywhere + users: "",
		everywhere + "authorization { user: a, password: p }":                      "",
		everywhere + "accounts { A { users: [{user: a, password: p}] } }":          "",
		"cluster { listen: 127.0.0.1:6222 }":                                       "",
		"cluster { port: 6222, authorization { user: a, password: p } }":           "",
		token + "leafnodes { port: 7422 }\nwebsocket { port: 8080, no_tls: true }": "",
		"http_port: 8222":                        "",
		everywhere:                               "NATS",
		`host: "::"`:                             "NATS",
		everywhere + "authorization { user: a }": "NATS",
		everywhere + "authorization { users: [{user: a, password: p}, {user: b}] }":          "NATS",
		everywhere + users + "no_auth_user: a":                                               "NATS",
		everywhere + "accounts { S { users: [{user: a, password: p}] } }\nsystem_account: S": "NATS",
		token + "cluster { port: 6222 }":                                                     "the cluster port",
		token + "cluster { port: 6222, authorization { user: a } }":                          "the cluster port",
		token + "gateway { name: g, port: 7222 }":                                            "the supercluster port",
		"leafnodes { port: 7422 }":                                                           "the leaf node port",
		"websocket { port: 8080, no_tls: true }":                                             "the WebSocket port",
		"server_name: s\nmqtt { port: 1883 }":                                                "the MQTT port",
		everywhere + token + "http_port: 8222":                                               "the monitoring port",
		everywhere + token + "prof_port: 6060":                                               "the profiling port",
	} {
		t.Run("", func(t *testing.T) {
			config, err := Config{ConfigFile: configFile(t, text)}.settings()
			testkit.Check(t, err)
			config.JetStream = config.MQTT.Port != 0 // elsewhere it would want routes and names
			newLogin().admit(config)
			unstarted, err := server.NewServer(config)
			testkit.Check(t, err)
			defer unstarted.Shutdown()
			err = checkDoors(config)
			if door == "" && err != nil || door != "" && (!errors.Is(err, ErrUnauthenticated) || !strings.HasPrefix(err.Error(), door)) {
				t.Errorf("%q: got %v, want a refusal of %q", text, err, door)
			}
		})
	}
}

func TestAFaultyConfigurationIsLocatedButNotQuoted(t *testing.T) {
	for fault, want := range map[string]string{
		`cluster { routes: ["nats://a:5551212/x%zz@host:6222"] }`:         "nats.conf:3:",
		`authorization { password: $5551212 }`:                            "line 3",
		`authorization { password: 55512125551212555121255512125551212 }`: "out of the range",
		`authorization { users: {user: a, password: x5551212} }`:          "nats.conf:3:",
		`authorization { users: [x5551212] }`:                             "nats.conf:3:",
		`authorization { password: two, x5551212: words }`:                "nats.conf:3:",
	} {
		_, err := readConfig(configFile(t, "\n\n"+fault+"\n"))
		if err == nil || strings.Contains(err.Error(), "5551212") || strings.Contains(err.Error(), "\n") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", fault, err)
		}
	}
}
