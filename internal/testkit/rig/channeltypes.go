package rig

import (
	"testing"
	"testing/synctest"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

// Everywhere runs a test over every channel type. Under -short that leaves out
// those with sockets and a real clock, and -long adds the direct path of NATS.
func Everywhere(t *testing.T, config broker.Config, test func(*Rig)) {
	t.Helper()
	if !testing.Short() {
		t.Run("nats", func(t *testing.T) { test(OnNATS(t, config)) })
		t.Run("tcp", func(t *testing.T) {
			config := config
			config.URL = "tcp://"
			test(New(t, "tcp", config, nil))
		})
		t.Run("redis", func(t *testing.T) { test(redisRig(t, config)) })
	}
	if Long() {
		t.Run("direct", func(t *testing.T) {
			config := config
			config.URL = StartServer(t, "127.0.0.1:0").URL() + "?direct=true"
			test(New(t, "nats", config, nil))
		})
	}
	InBubbles(t, config, test)
}

// InBubble reports whether the clock is the test's own.
func InBubble(kind string) bool { return kind == "local" || kind == "wire" }

// InBubbles runs a test where the clock is the test's own: over local channels,
// and over a wire that loses, repeats, reorders and damages tiny frames.
func InBubbles(t *testing.T, config broker.Config, test func(*Rig)) {
	t.Helper()
	WithFaults(t, 0.005, config, test)
}

// WithFaults is InBubbles with a given chance of each fault.
func WithFaults(t *testing.T, faults float64, config broker.Config, test func(*Rig)) {
	t.Helper()
	t.Run("local", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(New(t, "local", config, nil)) })
	})
	t.Run("wire", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(OnWire(t, config, &testkit.Wire{Faults: faults})) })
	})
}

// OnWire joins two nodes by a simulated wire.
func OnWire(t *testing.T, config broker.Config, wire *testkit.Wire) *Rig {
	t.Helper()
	config.URL, config.Drivers = "wire://", map[string]plugins.Driver{"wire": wire}
	return New(t, "wire", config, nil)
}

// StartServer runs a NATS server in this process until the test ends.
func StartServer(tb testing.TB, address string) *embedded.Server {
	tb.Helper()
	testkit.Slow(tb, "starts a server")
	server, err := embedded.Start(tb.Context(), embedded.Config{Listen: address})
	testkit.Check(tb, err)
	tb.Cleanup(func() { testkit.Check(tb, server.Close()) })
	return server
}

// OnNATS joins two nodes by a NATS server of their own: an embedded one, or the version that -nats names.
func OnNATS(t *testing.T, config broker.Config) *Rig {
	t.Helper()
	if *natsVersion != "" {
		config.URL = testkit.StartNATS(t, testkit.BuildNATS(t, *natsVersion))
		return New(t, "nats", config, nil)
	}
	server := StartServer(t, "127.0.0.1:0")
	config.URL = server.URL()
	return New(t, "nats", config, server)
}

// redisRig runs the Redis channel type as a plugin process.
func redisRig(t *testing.T, config broker.Config) *Rig {
	t.Helper()
	config.URL, config.PluginDir = testkit.Redis(t), PluginDir(t)
	return New(t, "redis", config, nil)
}

// Bystander connects a plain NATS client.
func (r *Rig) Bystander() (*nats.Conn, natsjs.JetStream) {
	r.Helper()
	conn, err := nats.Connect(r.Config.URL)
	r.Check(err)
	r.Cleanup(conn.Close)
	return conn, testkit.Must(natsjs.New(conn))
}

// StoredBytes returns a gauge of what the broker holds, if there is one.
func (r *Rig) StoredBytes() func() uint64 {
	if r.Kind != "nats" {
		return func() uint64 { return 0 }
	}
	_, js := r.Bystander()
	return func() uint64 { return testkit.Must(js.AccountInfo(r.Ctx)).Memory }
}
