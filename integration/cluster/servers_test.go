package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/testkit"
)

// A server is a stock nats-server with default limits. Others know it only by its
// proxies, so no client finds a way around them.
type server struct {
	*process
	t                  *testing.T
	name, dir          string
	config             string   // the file
	jetStream          string   // more for that block of it
	command            []string // up to the file's name
	clients, routes    *proxy
	monitor, websocket string
}

func newServer(t *testing.T, name string) *server {
	t.Helper()
	return &server{t: t, name: name, dir: t.TempDir(), clients: startProxy(t), routes: startProxy(t), command: []string{program(t, "nats-server"), "--config"}}
}

// asWeirServe makes the server a weir serve.
func (s *server) asWeirServe() {
	s.command = []string{program(s.t, "weir"), "serve", "--data", s.dir, "--flight", "off", "--http", "off", "--config"}
}

func (s *server) configure(more string) {
	s.config = file(s.t, "nats.conf", fmt.Sprintf(`
		server_name: %s
		listen: "127.0.0.1:-1"
		http: "127.0.0.1:-1"
		client_advertise: %q
		ports_file_dir: %[3]q
		jetstream { store_dir: %[3]q
			%s }
		%s`, s.name, s.clients.address, s.dir, s.jetStream, strings.ReplaceAll(more, "$server_name", s.name))) // 2.11 drops a setting that is used as a variable
}

func (s *server) url() string { return "nats://" + s.clients.address }

// start returns once the server listens.
func (s *server) start() {
	s.t.Helper()
	s.process = spawn(s.t, s.name, exec.Command(s.command[0], slices.Concat(s.command[1:], []string{s.config})...))
	var ports struct{ Nats, Monitoring, Cluster, Websocket []string }
	eventually(s.t, func() error {
		if s.hasEnded() {
			s.t.Fatalf("%s did not start", s.name)
		}
		found, _ := filepath.Glob(filepath.Join(s.dir, fmt.Sprintf("*_%d.ports", s.Process.Pid)))
		text, _ := os.ReadFile(strings.Join(found, ""))
		return json.Unmarshal(text, &ports)
	})
	host := func(urls []string) string {
		_, host, _ := strings.Cut(strings.Join(urls, ""), "://")
		return host
	}
	s.monitor, s.websocket = ports.Monitoring[0], host(ports.Websocket)
	s.clients.point(host(ports.Nats))
	s.routes.point(host(ports.Cluster))
}

// stop ends the server with a signal.
func (s *server) stop(signal os.Signal) {
	s.t.Helper()
	// Another process may get its ports.
	s.clients.point("")
	s.routes.point("")
	testkit.Check(s.t, s.Process.Signal(signal))
	<-s.ended
}

// restart kills the server, lets meddle change its files, and starts it again.
func (s *server) restart(meddle func()) {
	s.t.Helper()
	s.stop(os.Kill)
	meddle()
	s.start()
}

// streamFiles returns the paths that match a pattern in the folder of the server's streams.
func (s *server) streamFiles(pattern string) []string {
	return testkit.Must(filepath.Glob(filepath.Join(s.dir, "jetstream", "*", "streams", pattern)))
}

// A status is what a server's monitoring port says.
type status struct {
	Status, Error string
	Meta          struct{ Leader string } `json:"meta_cluster"`
}

func (s *server) status(page string) (answer status, err error) {
	response, err := (&http.Client{Timeout: 10 * time.Second}).Get(s.monitor + page)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	return answer, json.NewDecoder(response.Body).Decode(&answer)
}

func (s *server) awaitHealthy() {
	s.t.Helper()
	eventually(s.t, s.health)
}

func (s *server) health() error {
	answer, err := s.status("/healthz")
	if err != nil {
		return err
	}
	return wantEqual(s.name+"'s health "+answer.Error, answer.Status, "ok")
}

// startAlone starts a server that is in no cluster.
func startAlone(t *testing.T, more string) *server {
	t.Helper()
	s := newServer(t, "alone")
	s.configure(more)
	s.start()
	s.awaitHealthy()
	return s
}

// A cluster is three servers.
type cluster struct {
	*testing.T
	servers []*server
}

// tagged is configuration that gives each server its name as a tag.
const tagged = "server_tags: [$server_name]"

// pinging is configuration for the cluster block, with which a silent route is soon dropped.
const pinging = `ping_interval: "2s", ping_max: 3`

func startCluster(t *testing.T, more string, inCluster ...string) *cluster {
	t.Helper()
	return newCluster(t).start(more, inCluster...)
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	return &cluster{t, []*server{newServer(t, "North"), newServer(t, "east"), newServer(t, "west")}}
}

func (c *cluster) start(more string, inCluster ...string) *cluster {
	c.Helper()
	for i, s := range c.servers {
		s.configure(fmt.Sprintf(`cluster { name: weir, listen: "127.0.0.1:-1", advertise: %q, routes: ["nats://%s", "nats://%s"]
			%s }
			%s`, s.routes.address, c.servers[(i+1)%3].routes.address, c.servers[(i+2)%3].routes.address, strings.Join(inCluster, "\n"), more))
		s.start()
	}
	// On a busy machine an older cluster may never form, after its first routes were dropped as
	// duplicates. No node has connected yet, so it begins again.
	for try := 1; c.isOlder() && try <= 5; try++ {
		err := pollUntil(time.Now().Add(15*time.Second), c.formed)
		if err == nil {
			break
		}
		c.Logf("starting the cluster again: %v", err)
		for _, s := range c.servers {
			s.stop(os.Kill)
			testkit.Check(c.T, os.RemoveAll(filepath.Join(s.dir, "jetstream")))
		}
		for _, s := range c.servers {
			s.start()
		}
	}
	c.awaitHealthy()
	return c
}

func (c *cluster) isOlder() bool {
	return strings.Contains(c.servers[0].command[0], testkit.NATS210) || strings.Contains(c.servers[0].command[0], testkit.NATS211)
}

// formed returns nil once a stream of three replicas can be made. A 2.10 cluster is healthy before
// its leader knows how much room the others have.
func (c *cluster) formed() error {
	for _, s := range c.servers {
		if err := s.health(); err != nil {
			return err
		}
	}
	conn, err := nats.Connect(c.url(0))
	if errors.Is(err, nats.ErrAuthorization) {
		return nil
	} else if err != nil {
		return err
	}
	defer conn.Close()
	js := testkit.Must(natsjs.New(conn))
	_, err = js.CreateStream(c.Context(), natsjs.StreamConfig{Name: "PLACED", Replicas: 3})
	if refusal, ok := errors.AsType[*natsjs.APIError](err); ok && !strings.Contains(refusal.Description, "no suitable peers") {
		return nil // the account has limits
	} else if err != nil {
		return err
	}
	return js.DeleteStream(c.Context(), "PLACED")
}

func (c *cluster) awaitHealthy() {
	c.Helper()
	for _, s := range c.servers {
		s.awaitHealthy()
	}
}

// url lists all servers, beginning with one.
func (c *cluster) url(first int) string {
	var seeds []string
	for i := range c.servers {
		seeds = append(seeds, c.servers[(first+i)%3].url())
	}
	return strings.Join(seeds, ",")
}

// await waits for name to return that of a server.
func (c *cluster) await(name func() (string, error)) (found *server) {
	c.Helper()
	eventually(c.T, func() error {
		name, err := name()
		if i := slices.IndexFunc(c.servers, func(s *server) bool { return s.name == name }); i >= 0 {
			found = c.servers[i]
			return nil
		}
		return fmt.Errorf("there is no leader (%w)", err)
	})
	return found
}

// metaLeader returns the server that creates and deletes streams.
func (c *cluster) metaLeader() *server {
	c.Helper()
	return c.await(func() (string, error) {
		answer, err := c.servers[0].status("/jsz")
		return answer.Meta.Leader, err
	})
}

// leaderOf returns the server that leads the stream with a subject.
func (c *cluster) leaderOf(subject string) *server {
	c.Helper()
	js := bystander(c.T, c.url(0))
	defer js.Conn().Close()
	return c.await(func() (string, error) {
		for info := range js.ListStreams(c.Context(), natsjs.WithStreamListSubject(subject)).Info() {
			return info.Cluster.Leader, nil
		}
		return "", fmt.Errorf("no stream has %s", subject)
	})
}

// bystander connects a plain NATS client.
func bystander(t *testing.T, url string) natsjs.JetStream {
	t.Helper()
	conn, err := nats.Connect(url, nats.Timeout(patience))
	testkit.Check(t, err)
	t.Cleanup(conn.Close)
	return testkit.Must(natsjs.New(conn))
}

// streams returns the names of the streams with a subject, in order.
func streams(t *testing.T, js natsjs.JetStream, subject string) (names []string) {
	t.Helper()
	eventually(t, func() error {
		lister := js.StreamNames(t.Context(), natsjs.WithStreamListSubject(subject))
		names = nil
		for name := range lister.Name() {
			names = append(names, name)
		}
		return lister.Err()
	})
	slices.Sort(names)
	return names
}
