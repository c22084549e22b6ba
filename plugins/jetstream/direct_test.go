package jetstream

import (
	"fmt"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

func TestTheDirectPathDefaultsToTheAddressThatReachesNATS(t *testing.T) {
	for _, c := range []struct{ parameters, local, want string }{
		{"", "10.0.0.5:51000", "10.0.0.5:0 10.0.0.5 "},
		{"", "[fd00::5]:51000", "[fd00::5]:0 fd00::5 "},
		{"", "pipe", "127.0.0.1:0 127.0.0.1 "},
		{"&direct-listen=:7400", "10.0.0.5:1", "10.0.0.5:7400 10.0.0.5 "},
		{"&direct-listen=192.168.0.5", "10.0.0.5:1", "192.168.0.5:0 192.168.0.5 "},
		{"&direct-listen=[::]:7400", "10.0.0.5:1", "[::]:7400 10.0.0.5 "},
		{"&direct-listen=0.0.0.0:7400&direct-announce=worker.test:17400", "10.0.0.5:1", "0.0.0.0:7400 worker.test 17400"},
		{"&direct-announce=worker.test", "10.0.0.5:1", "10.0.0.5:0 worker.test "},
	} {
		got := testkit.Must(configure("nats://a?direct=true" + c.parameters)).direct.from(c.local)
		if text := fmt.Sprintf("%s %s %s", got.Listen, got.Host, got.Port); text != c.want {
			t.Errorf("%+v: got %q", c, text)
		}
	}
}
