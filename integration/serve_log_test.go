//go:build unix && !race

package integration

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
)

func TestAServersLossAndReturnAreLoggedAndAWrongRoutePasswordTakesAFewLines(t *testing.T) {
	t.Parallel()
	c := newTrio(t)
	c.up()
	others := c.servers[:2]
	for _, server := range others {
		server.says(`is connected" server=nats-2`)
	}
	c.servers[2].kill()
	c.startServer(2, "first-secret", "wrong-secret")
	wrong := time.Now()
	for _, server := range others {
		server.says(`is lost" server=nats-2`)
		server.says("authentication error")
	}
	c.servers[2].until("was refused for a while", func() bool { return time.Since(wrong) > 3*time.Second })
	for _, server := range others {
		server.neverSaid("is back")
	}
	c.configure(2)
	c.servers[2].hangUp("the configuration was reloaded")
	for _, server := range others {
		server.says(`is back" server=nats-2`)
	}
	c.down()
	for _, server := range c.servers {
		log := server.stderr.String()
		if strings.Count(log, "authentication error") > 8 || strings.Count(log, "\n") > 60 || !strings.Contains(log, "repeats=") {
			t.Errorf("the log is:\n%s", log)
		}
		server.neverSaid("-secret")
	}
}

func TestAGatewayAloneSaysThatItWaitsForItsStore(t *testing.T) {
	t.Parallel()
	c := newTrio(t)
	c.startServer(0) // which cannot elect itself
	c.servers[0].says(c.servers[0].NATS)
	gateway := words("serve --flight off --http off --url " + c.servers[0].NATS)
	c.start(gateway...).says("waiting for the store")
	testkit.Check(t, c.servers[0].Process.Signal(syscall.SIGSTOP))
	c.start(gateway...).says("waiting for the store")
}
