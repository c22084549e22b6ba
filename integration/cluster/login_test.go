package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
)

// A door is a way to log in. In its URLs, SERVERS stands for the hosts.
type door struct {
	config  string
	right   []string
	wrong   map[string]string // with what the error must say
	secrets []string
}

const refused = "credentials are missing or wrong"

func tokenDoor(t *testing.T) door {
	t.Helper()
	return door{
		config: `authorization { token: "sesame", timeout: 60 }`,
		right:  []string{"nats://sesame@SERVERS", "nats://SERVERS?token=sesame", "nats://SERVERS?token-file=" + file(t, "token", "sesame\n")},
		wrong: map[string]string{
			"nats://SERVERS": refused, "nats://sesamo@SERVERS": refused, "nats://SERVERS?token=sesamo": refused,
			"nats://SERVERS?token-file=sesame": "must name a file", "nats://SERVERS?tokens=sesame": `unknown parameter "tokens"`,
		},
		secrets: []string{"sesam"},
	}
}

func passwordDoor(t *testing.T) door {
	t.Helper()
	password := "?password-file=" + file(t, "password", "sesame,/?@x\n")
	return door{
		config:  `authorization { user: ada, password: "sesame,/?@x", timeout: 60 }`,
		right:   []string{"nats://ada:" + url.QueryEscape("sesame,/?@x") + "@SERVERS", "nats://ada@SERVERS" + password},
		wrong:   map[string]string{"nats://SERVERS" + password: "goes with a user", "nats://ada:sesame@SERVERS": refused, "nats://ada:sesame,/?@x@SERVERS": "malformed"},
		secrets: []string{"sesame"},
	}
}

func seedOf(pair nkeys.KeyPair) string   { return string(testkit.Must(pair.Seed())) }
func publicOf(pair nkeys.KeyPair) string { return testkit.Must(pair.PublicKey()) }

func nkeyDoor(t *testing.T) door {
	t.Helper()
	user, stranger := testkit.Must(nkeys.CreateUser()), testkit.Must(nkeys.CreateUser())
	return door{
		config: fmt.Sprintf(`authorization { users: [{nkey: %s}], timeout: 60 }`, publicOf(user)),
		right:  []string{"nats://SERVERS?nkey=" + file(t, "user.nk", seedOf(user))},
		wrong: map[string]string{
			"nats://SERVERS?nkey=" + file(t, "user.nk", seedOf(stranger)): refused,
			"nats://SERVERS?nkey=" + seedOf(user):                         "must name a file",
			"nats://SERVERS?creds=" + file(t, "user.nk", seedOf(user)):    "no JWT",
		},
		secrets: []string{seedOf(user), seedOf(stranger)},
	}
}

// operatorConfig is the configuration of a server that has one account beside its system's.
func operatorConfig(operator, system nkeys.KeyPair, account *jwt.AccountClaims) string {
	return fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %[2]s: %q, %s: %q }\nauthorization { timeout: 60 }",
		testkit.Must(jwt.NewOperatorClaims(publicOf(operator)).Encode(operator)),
		publicOf(system), testkit.Must(jwt.NewAccountClaims(publicOf(system)).Encode(operator)),
		account.Subject, testkit.Must(account.Encode(operator)))
}

func credsDoor(t *testing.T) door {
	t.Helper()
	operator, system, account := testkit.Must(nkeys.CreateOperator()), testkit.Must(nkeys.CreateAccount()), testkit.Must(nkeys.CreateAccount())
	claims := jwt.NewAccountClaims(publicOf(account))
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}
	user := testkit.Must(nkeys.CreateUser())
	issuedBy := func(issuer nkeys.KeyPair) string {
		token := testkit.Must(jwt.NewUserClaims(publicOf(user)).Encode(issuer))
		return "nats://SERVERS?creds=" + file(t, "user.creds", string(testkit.Must(jwt.FormatUserConfig(token, []byte(seedOf(user))))))
	}
	return door{
		config:  operatorConfig(operator, system, claims),
		right:   []string{issuedBy(account)},
		wrong:   map[string]string{issuedBy(testkit.Must(nkeys.CreateAccount())): refused},
		secrets: []string{seedOf(user)},
	}
}

// certificate returns the files of a self-signed one, for 127.0.0.1 and nats.test.
func certificate(t *testing.T) (cert, key string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Check(t, err)
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"nats.test"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	encode := func(kind string, der []byte) string {
		return file(t, "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return encode("CERTIFICATE", testkit.Must(x509.CreateCertificate(rand.Reader, template, template, public, private))),
		encode("PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(private)))
}

func tlsDoor(t *testing.T) door {
	t.Helper()
	cert, key := certificate(t)
	other, _ := certificate(t)
	return door{
		config: fmt.Sprintf("tls { cert_file: %q, key_file: %q, timeout: 60 }\nauthorization { token: sesame, timeout: 60 }", cert, key),
		right:  []string{"tls://sesame@SERVERS?ca=" + cert, "nats://sesame@SERVERS?server-name=nats.test&ca=" + cert},
		wrong: map[string]string{
			"tls://sesame@SERVERS": "not trusted", "tls://sesame@SERVERS?ca=" + other: "not trusted",
			"tls://sesame@SERVERS?server-name=other.test&ca=" + cert: "not trusted",
		},
		secrets: []string{"sesame"},
	}
}

func mutualDoor(t *testing.T) door {
	t.Helper()
	ca, serverKey := certificate(t)
	cert, key := certificate(t)
	otherCert, otherKey := certificate(t)
	base := "tls://SERVERS?ca=" + ca
	return door{
		config: fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %q, verify: true, timeout: 60 }", ca, serverKey, cert),
		right:  []string{base + "&cert=" + cert + "&key=" + key},
		wrong: map[string]string{
			base: "cert and key", base + "&cert=" + otherCert + "&key=" + otherKey: "cert and key",
			base + "&cert=" + cert + "&key=" + otherKey: "does not match",
		},
		secrets: []string{strings.Split(string(testkit.Must(os.ReadFile(key))), "\n")[1]},
	}
}

func TestEveryWayToLogIn(t *testing.T) {
	t.Parallel()
	for name, makeDoor := range map[string]func(*testing.T) door{
		"token": tokenDoor, "password": passwordDoor, "nkey": nkeyDoor, "creds": credsDoor, "tls": tlsDoor, "mutual tls": mutualDoor,
	} {
		t.Run(name, func(t *testing.T) {
			d := makeDoor(t)
			s := startAlone(t, d.config)
			var shown transcript
			run := func(url string, code int, args ...string) string {
				t.Helper()
				stdout, stderr := runWeir(t, url, code, args...)
				_, _ = fmt.Fprint(&shown, stdout, stderr)
				return stderr
			}
			for i, url := range d.right {
				// The first seed, which has the credentials, is down.
				url = strings.Replace(url, "SERVERS", startProxy(t).address+","+s.clients.address, 1)
				send(t, url, fmt.Sprint("x", i))
				wantSent(t, url, fmt.Sprint("x", i))
				run(url, 0, "ls", "--help")
				outlastCut(t, s, url, &shown)
			}
			for url, want := range d.wrong {
				url = strings.Replace(url, "SERVERS", s.clients.address, 1)
				if stderr := run("", 1, "ls", "--url", url); !strings.Contains(stderr, want) || strings.Count(stderr, "\n") != 1 {
					t.Errorf("%s: got %q, want one line with %q", url, stderr, want)
				}
			}
			for _, secret := range d.secrets {
				if strings.Contains(shown.String(), secret) {
					t.Errorf("%q was shown: %s", secret, &shown)
				}
			}
		})
	}
}

// outlastCut makes a node log in a second time, and shows its log and stats.
func outlastCut(t *testing.T, s *server, url string, shown *transcript) {
	t.Helper()
	var log transcript
	node, err := broker.Open(t.Context(), broker.Config{Name: "n", URL: url, Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	testkit.Check(t, err)
	s.clients.cut()
	stats, err := loopBack(t.Context(), node, "live", false)
	testkit.Check(t, err)
	testkit.Check(t, node.Close())
	wantTexts(t, log.String(), "replacing the inbox")
	_, _ = fmt.Fprint(shown, &log, stats, string(testkit.Must(json.Marshal(node.Stats()))))
}
