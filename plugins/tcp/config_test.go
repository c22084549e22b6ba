package tcp

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins/internal/mesh"
)

func TestABadURLIsExplainedWithoutItsToken(t *testing.T) {
	for url, want := range map[string]string{
		"tcp://?token=sesame&dri=x":         `unknown parameter "dri"`,
		"tcp://:sesame@localhost":           "no user or password",
		"tcp://localhost:x?token=sesame":    "malformed",
		"tcp:///folder":                     "malformed",
		"tcp://?token=sesame%":              "malformed",
		"tcp://?dir=x?token=sesame":         "put & between",
		"tcp://?token=":                     `"token" needs exactly one value`,
		"tcp://?token=sesame&token=sesame":  `"token" needs exactly one value`,
		"tcp://?token=sesame&token-file=x":  "both token and token-file",
		"tcp://?token-file=missing":         "missing",
		"tcp://?dir=x&nodes=a@localhost:1":  "both dir and nodes",
		"tcp://?nodes=a@localhost:1,sesame": "entry 2",
		"tcp://?nodes=b@localhost:1":        `this node, "a"`,
		"tcp://?nodes=b@[::1]:1,b@[::1]:2":  "twice",
		"tcp://?high=lots":                  "like 4MiB",
		"tcp://?high=1MiB&low=2MiB":         "low watermark is above",
		"tcp://?timeout=-1s":                "like 10s",
		"tcp://?cert=x":                     "both cert and key",
		"tcp://?ca=config_test.go":          "no PEM certificate",
		"tcp://?server-name=weir":           "needs a certificate",
		"tcp://?cert=x&key=x&token=sesame":  "loading cert and key",
	} {
		_, err := Driver{}.Open(t.Context(), options("a", url))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: got %v, want %s", url, err, want)
		}
	}
}

func TestLimitsComeFromTheURLThenTheDriverThenTheDefaults(t *testing.T) {
	for _, c := range []struct {
		driver Driver
		url    string
		want   mesh.Limits
	}{
		{Driver{}, "tcp://", mesh.Limits{High: 2 << 20, Low: 1 << 20, Silence: 10 * time.Second}},
		{Driver{LowWatermark: 4 << 20}, "tcp://", mesh.Limits{High: 8 << 20, Low: 4 << 20, Silence: 10 * time.Second}},
		{Driver{HighWatermark: 100, Timeout: time.Hour}, "tcp://?high=8KiB", mesh.Limits{High: 8 << 10, Low: 4 << 10, Silence: time.Hour}},
	} {
		if got := testkit.Must(configure(c.driver, c.url)).limits(); got != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
