//go:build unix && !race

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
)

// wantAllToWork sends rows live and stored, and looks after the stored exchange.
func wantAllToWork(t *testing.T, url string) {
	t.Helper()
	node, err := broker.Open(t.Context(), broker.Config{Name: "n", URL: url})
	testkit.Check(t, err)
	defer func() { testkit.Check(t, node.Close()) }()
	for id, stored := range map[string]bool{"live": false, "stored": true} {
		_, err := loopBack(t.Context(), node, id, stored)
		testkit.Check(t, err)
	}
	runWeir(t, url, 0, "health", "--timeout", "1m")
	testkit.Check(t, wantEqual("the list", states(t, url), "[{stored complete}]"))
	runWeir(t, url, 0, "rm", "stored")
}

// startLeaf starts a hub, whose JetStream has the domain hub, and a leaf node with more configuration.
func startLeaf(t *testing.T, more string) *server {
	t.Helper()
	address := "127.0.0.1:" + testkit.UnusedPort(t)
	hub, leaf := newServer(t, "hub"), newServer(t, "leaf")
	hub.jetStream, leaf.jetStream = "domain: hub", "domain: leaf"
	hub.configure(fmt.Sprintf("leafnodes { listen: %q }", address))
	leaf.configure(fmt.Sprintf("leafnodes { remotes: [{url: %q}] }\n%s", "nats://"+address, more))
	hub.start()
	leaf.start()
	eventually(t, func() error {
		return wantEqual("the leaf has joined", strings.Contains(leaf.stderr.String(), "JetStream using domains"), true)
	})
	return leaf
}

// operatorWith returns the configuration and the URL's parameters for an account with limits.
func operatorWith(t *testing.T, limit func(*jwt.OperatorLimits)) (config, parameters string) {
	t.Helper()
	operator, system, account := testkit.Must(nkeys.CreateOperator()), testkit.Must(nkeys.CreateAccount()), testkit.Must(nkeys.CreateAccount())
	claims, user := jwt.NewAccountClaims(publicOf(account)), testkit.Must(nkeys.CreateUser())
	limit(&claims.Limits)
	token := testkit.Must(jwt.NewUserClaims(publicOf(user)).Encode(account))
	return operatorConfig(operator, system, claims), "?creds=" + file(t, "user.creds", string(testkit.Must(jwt.FormatUserConfig(token, []byte(seedOf(user))))))
}

func TestServersAsPeopleRunThem(t *testing.T) {
	t.Parallel()
	account := func(limits string) string {
		return "accounts { A { jetstream { " + limits + " }, users: [{user: a}] } }\nno_auth_user: a"
	}
	for name, start := range map[string]func(*testing.T) (url string){
		"a leaf node": func(t *testing.T) string {
			t.Helper()
			return startLeaf(t, "").url()
		},
		"a hub's domain": func(t *testing.T) string {
			t.Helper()
			return startLeaf(t, "jetstream: disabled").url() + "?domain=hub"
		},
		"a limit for each stream": func(t *testing.T) string {
			t.Helper()
			return startAlone(t, account("disk_max_stream_bytes: 30MB, memory_max_stream_bytes: 30MB")).url()
		},
		"a limit for each stream, and caps required": func(t *testing.T) string {
			t.Helper()
			return startAlone(t, account("disk_max_stream_bytes: 2MB, max_bytes_required: true")).url()
		},
		"a limit for each pull": func(t *testing.T) string {
			t.Helper()
			s := newServer(t, "alone")
			s.jetStream = "limits { max_request_batch: 256 }"
			s.configure("")
			s.start()
			return s.url()
		},
		"a cluster with only a one-replica tier": func(t *testing.T) string {
			t.Helper()
			config, parameters := operatorWith(t, func(limits *jwt.OperatorLimits) {
				limits.JetStreamTieredLimits = jwt.JetStreamTieredLimits{"R1": {MemoryStorage: -1, DiskStorage: 1 << 30, Streams: -1, Consumer: -1}}
			})
			return startCluster(t, config).url(0) + parameters
		},
		"WebSocket": func(t *testing.T) string {
			t.Helper()
			return "ws://" + startAlone(t, `websocket { listen: "127.0.0.1:-1", no_tls: true }`).websocket + "/any/path"
		},
		"WebSocket over TLS": func(t *testing.T) string {
			t.Helper()
			cert, key := certificate(t)
			return "wss://" + startAlone(t, fmt.Sprintf(`websocket { listen: "127.0.0.1:-1", tls { cert_file: %q, key_file: %q } }`, cert, key)).websocket + "?ca=" + cert
		},
		"TLS first": func(t *testing.T) string {
			t.Helper()
			cert, key := certificate(t)
			url := startAlone(t, fmt.Sprintf("tls { cert_file: %q, key_file: %q, handshake_first: true }", cert, key)).url() + "?ca=" + cert
			_, stderr := runWeir(t, url, 1, "ls")
			wantTexts(t, stderr, "?tls-first=true")
			return url + "&tls-first=true"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantAllToWork(t, start(t))
		})
	}
}

func TestAnExchangePastTheLimitForOneStreamSaysSo(t *testing.T) {
	t.Parallel()
	s := startAlone(t, "accounts { A { jetstream { disk_max_stream_bytes: 2MB, max_bytes_required: true }, users: [{user: a}] } }\nno_auth_user: a")
	wantTexts(t, fmt.Sprint(connect(t, s.url()).produce(storedExchange("x", 1), 0, 60)), "the store is full", "limit for one stream")
}

func TestOlderServersWorkAloneAndInACluster(t *testing.T) {
	t.Parallel()
	for _, version := range []string{testkit.NATS210, testkit.NATS211} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			alone, c := newServer(t, "alone"), newCluster(t)
			for _, s := range append(c.servers, alone) {
				s.command[0] = testkit.OlderNATS(t, version)
			}
			alone.configure("")
			alone.start()
			wantAllToWork(t, alone.url())
			wantAllToWork(t, c.start("").url(0))
			newJob(t, "followed", true, c.url).start().wantExact()
		})
	}
}

func TestAServerBefore210IsRefusedForStoredExchanges(t *testing.T) {
	t.Parallel()
	url := testkit.StartNATS(t, testkit.OlderNATS(t, testkit.NATS29))
	for _, args := range [][]string{{"send", "x", file(t, "in.csv", "n\n1\n")}, {"health"}, {"recv", "x"}} {
		_, stderr := runWeir(t, url, 1, args...)
		wantTexts(t, stderr, "2.10 or later", testkit.NATS29[1:])
	}
	runWeir(t, url, 0, "shuffle", file(t, "in.csv", "n\n1\n2\n"), "--by", "n", "--out", t.TempDir())
	if left := streams(t, bystander(t, url), ">"); len(left) > 0 {
		t.Errorf("%q were written", left)
	}
}
