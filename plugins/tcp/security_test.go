package tcp

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

// An authority is a self-signed certificate for 127.0.0.1 and weir.test, in files.
type authority struct{ cert, key string }

func newAuthority(t *testing.T) authority {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Check(t, err)
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"weir.test"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	return authority{
		cert: file(t, pem.EncodeToMemory(&pem.Block{
			Type: "CERTIFICATE", Bytes: testkit.Must(x509.CreateCertificate(rand.Reader, template, template, public, private)),
		})),
		key: file(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testkit.Must(x509.MarshalPKCS8PrivateKey(private))})),
	}
}

func (a authority) parameters() string { return a.trusting(a) }

func (a authority) trusting(ca authority) string {
	return url.Values{"cert": {a.cert}, "key": {a.key}, "ca": {ca.cert}}.Encode()
}

func file(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	testkit.Check(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestMatchingCredentialsPassWhereverTheyAreGiven(t *testing.T) {
	ca := newAuthority(t)
	pair := testkit.Must(tls.LoadX509KeyPair(ca.cert, ca.key))
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	a := open(t, Driver{Token: "sesame", TLS: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots}}, "a", "tcp://")
	b := open(t, Driver{}, "b", "tcp://?token=sesame&"+ca.parameters())
	c := open(t, Driver{}, "c", "tcp://?server-name=weir.test&token-file="+url.QueryEscape(file(t, []byte("sesame\n")))+"&"+ca.parameters())
	a.tell(b)
	b.tell(c)
	c.tell(a)
}

func TestWrongCredentialsFailTheDiallerForGood(t *testing.T) {
	ours, theirs := newAuthority(t), newAuthority(t)
	for name, c := range map[string]struct{ dialler, acceptor, want string }{
		"another token":         {"token=sesame1", "token=sesame2", "token differs"},
		"no token":              {"", "token=sesame", "token differs"},
		"a token too many":      {"token=sesame", "", "token differs"},
		"an untrusted acceptor": {ours.parameters(), theirs.trusting(ours), "certificate is not trusted"},
		"an untrusted dialler":  {theirs.trusting(ours), ours.parameters(), "refused this node's certificate"},
		"another host":          {ours.parameters() + "&server-name=other.test", ours.parameters(), "certificate is not trusted"},
		"no TLS":                {"", ours.parameters(), "it uses TLS"},
		"TLS at one end":        {ours.parameters(), "", "it does not use TLS"},
	} {
		t.Run(name, func(t *testing.T) {
			var log bytes.Buffer
			logged := options("b", "tcp://?"+c.acceptor)
			logged.Logger = slog.New(slog.NewTextHandler(&log, nil))
			a, b := open(t, Driver{}, "a", "tcp://?"+c.dialler), openDeaf(t, Driver{}, logged)
			err := a.send("b", text("secret"))
			if !errors.Is(err, plugins.ErrPermanent) || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v, want %s", err, c.want)
			}
			dialled, _ := a.Connected("b")
			if accepted, _ := b.Connected("a"); dialled || accepted {
				t.Error("they are connected")
			}
			b.close()
			if said := err.Error() + log.String(); strings.Contains(said, "sesame") {
				t.Errorf("the token shows in %s", said)
			}
		})
	}
}
