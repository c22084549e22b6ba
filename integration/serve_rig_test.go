//go:build unix && !race

package integration

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// A trio is three weir serve processes in a cluster, which is the shell's store.
type trio struct {
	*shell
	data                   string // holds the folders 0, 1 and 2
	clients, routes, pages [3]string
	servers                [3]*served
}

func newTrio(t *testing.T) *trio {
	t.Helper()
	c := &trio{shell: newShell(t), data: "data"}
	for i := range c.servers {
		c.clients[i], c.routes[i], c.pages[i] = closedPort(t), closedPort(t), closedPort(t)
	}
	return c
}

// configure writes a server's configuration, with pairs of old and new text replaced,
// and returns the arguments that use it.
func (c *trio) configure(i int, changes ...string) []string {
	login := "nats://route:first-secret@"
	text := fmt.Sprintf("server_name: nats-%d\nlisten: %s\ncluster {\nname: weir\nlisten: %s\nauthorization { user: route, password: first-secret }\nroutes: [%s]\n}\n",
		i, c.clients[i], c.routes[i], login+strings.Join(c.routes[:], ", "+login))
	c.write(fmt.Sprint(i, ".conf"), strings.NewReplacer(changes...).Replace(text))
	return []string{"--data", fmt.Sprint(c.data, "/", i), "--config", fmt.Sprint(i, ".conf")}
}

// startServer does not wait, since servers that start together elect a leader sooner.
func (c *trio) startServer(i int, changes ...string) {
	c.Helper()
	process := c.start(append([]string{"serve", "--flight", "off", "--http", c.pages[i]}, c.configure(i, changes...)...)...)
	c.servers[i] = &served{process, addresses{NATS: "nats://" + c.clients[i], HTTP: "http://" + c.pages[i]}}
	c.url = "nats://" + strings.Join(c.clients[:], ",")
}

func (c *trio) up(changes ...string) {
	c.Helper()
	for i := range c.servers {
		c.startServer(i, changes...)
	}
	c.awaitHealth()
}

func (c *trio) awaitHealth() {
	c.Helper()
	for _, server := range c.servers {
		server.awaitHealth()
	}
}

func (c *trio) down() {
	c.Helper()
	for _, server := range c.servers {
		server.stopsCleanly()
	}
}

func (s *served) awaitHealth() {
	s.sh.Helper()
	s.says(s.HTTP)
	s.until("was healthy", func() bool {
		status, _ := s.sh.get(s.HTTP + "/healthz")
		return status == http.StatusOK
	})
}

// hangUp sends SIGHUP, and waits for a text in the log.
func (p *process) hangUp(text string) {
	p.sh.Helper()
	testkit.Check(p.sh, p.Process.Signal(syscall.SIGHUP))
	p.says(text)
}

// refusesToServe wants a start to fail with all of texts.
func (sh *shell) refusesToServe(args []string, texts ...string) (stderr string) {
	sh.Helper()
	p := sh.start(append(words("serve --listen 127.0.0.1:0 --flight off --http off"), args...)...)
	p.exits(1, texts...)
	return p.stderr.String()
}

func (sh *shell) remove(name string) {
	sh.Helper()
	testkit.Check(sh, os.Remove(sh.path(name)))
}
