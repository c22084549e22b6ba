package jetstream

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/internal/testkit"
)

func TestCredentialsAndTheSchemeHoldForEverySeed(t *testing.T) {
	for url, want := range map[string]string{
		"a:1":                           "[nats://a:1] driver::",
		"tls://a:1, b:2,nats://c/":      "[tls://a:1 tls://b:2 nats://c] driver::",
		"nats://ada:x%2Cy@a,b":          "[nats://a nats://b] :ada:x,y",
		"nats://t@a,nats://t@[::1]:2":   "[nats://a nats://[::1]:2] t::",
		"nats://a,b?token=t&prefix=b-2": "[nats://a nats://b] t::",
	} {
		c, err := configure(url)
		testkit.Check(t, err)
		o := nats.Options{Token: "driver"}
		for _, option := range c.options {
			testkit.Check(t, option(&o))
		}
		if got := fmt.Sprintf("%v %s:%s:%s", c.seeds, o.Token, o.User, o.Password); got != want {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}

func TestAWrongURLIsRefusedWithoutShowingASecret(t *testing.T) {
	dir := t.TempDir()
	empty, text := filepath.Join(dir, "empty"), filepath.Join(dir, "text")
	testkit.Check(t, os.WriteFile(empty, []byte("\n"), 0o600))
	testkit.Check(t, os.WriteFile(text, []byte("secret"), 0o600))
	for url, want := range map[string]string{
		"nats://":                                  "malformed",
		"nats://a,":                                "malformed",
		"nats://ada:secret,x@a":                    "malformed",
		"nats://secret/x@a":                        "malformed",
		"nats://secret#x@a":                        "malformed",
		"nats://x?secret@a":                        "malformed",
		"nats://a?secret":                          "malformed",
		"nats://secret,x@a":                        "different credentials",
		"nats://ada:secret@a,ada:other@b":          "different credentials",
		"nats://a?token=secret,nats://b":           "after the last server",
		"nats://a?token=secret;x":                  "parameters are malformed",
		"nats://a?password=secret":                 `unknown parameter "password"; choose from ca, cert,`,
		"nats://a?token=secret&token=secret":       "exactly one value",
		"nats://a?direct=secret":                   "true or false",
		"nats://a?direct-listen=secret":            "go with direct=true",
		"nats://a?direct=1&direct-listen=secret+x": "a host, a :port or both",
		"nats://a?direct=1&direct-listen=7400":     "a host, a :port or both",
		"nats://a?direct=1&direct-listen=:65536":   "a host, a :port or both",
		"nats://a?direct=1&direct-announce=::1":    "a host, a :port or both",
		"nats://a?direct=1&direct-announce=[::]":   "what other nodes dial",
		"nats://a?direct=1&direct-announce=:00":    "what other nodes dial",
		"nats://a?prefix=":                         "exactly one value",
		"nats://a?prefix=secret.x":                 "small letters",
		"nats://a?prefix=Blue":                     "small letters",
		"nats://a?prefix=a_store":                  "small letters",
		"nats://secret@a?token=secret":             "choose one",
		"nats://a?nkey=secret&creds=secret":        "choose one",
		"nats://a?cert=" + text:                    "both cert and key",
		"nats://a?key=secret&cert=" + text:         `"key" must name a file`,
		"nats://a?creds=secret":                    `"creds" must name a file`,
		"nats://a?token-file=" + empty:             "empty file",
		"nats://a?nkey=" + text:                    "no user's NKey seed",
	} {
		if _, err := configure(url); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q and no secret", url, err, want)
		}
	}
}
