package embedded

import (
	"cmp"
	"fmt"
	"net"
	"runtime/debug"
	"strconv"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// maxInboxes caps the memory streams. Each named node reserves 64 MiB of it,
	// though its inbox is nearly empty.
	maxInboxes = 1024 * 64 << 20
	// noStoreLimit leaves it to the diskGuard to say when the store is full. NATS would
	// take a share of the space that is free at the start, which can be less than
	// it holds already, and stays the limit however much is freed later.
	noStoreLimit = 1 << 50
)

// settings reads the configuration file, and puts the other fields in its place.
func (c Config) settings() (settings *server.Options, err error) {
	settings = new(server.Options)
	if c.ConfigFile != "" {
		if settings, err = readConfig(c.ConfigFile); err != nil {
			return nil, err
		}
	}
	if c.Listen != "" {
		host, port, err := net.SplitHostPort(c.Listen)
		if err == nil {
			settings.Port, err = strconv.Atoi(port)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot listen on %q; write it like 127.0.0.1:4222", c.Listen)
		}
		settings.Host, settings.Port = cmp.Or(host, "0.0.0.0"), cmp.Or(settings.Port, server.RANDOM_PORT)
	}
	settings.Host = cmp.Or(settings.Host, "127.0.0.1")
	settings.DontListen = c.Listen == "" && c.ConfigFile == ""
	settings.JetStream, settings.NoSigs = true, true
	settings.NoLog = true // or a reload could put NATS's own logger in the place of ours
	settings.StoreDir = cmp.Or(c.Dir, settings.StoreDir)
	settings.SyncAlways = c.Sync || settings.SyncAlways
	settings.JetStreamMaxStore = cmp.Or(c.MaxStore, settings.JetStreamMaxStore)
	if settings.JetStreamMaxStore <= 0 && seesDiskSpace {
		settings.JetStreamMaxStore = noStoreLimit
	}
	if settings.JetStreamMaxMemory <= 0 {
		settings.JetStreamMaxMemory = maxInboxes
	}
	settings.JetStreamMaxCatchup = cmp.Or(settings.JetStreamMaxCatchup, maxCatchup())
	return settings, nil
}

// maxCatchup bounds the bytes on their way to a server that is refilling its folder,
// which both ends hold in memory. NATS's own 64 MiB suit a memory limit of 1 GiB. It
// is asked once, since a reload cannot change it.
var maxCatchup = sync.OnceValue(func() int64 { return min(max(debug.SetMemoryLimit(-1)/16, 2<<20), 64<<20) })

// keepPorts replaces each "any free port" in settings with the one that is in use.
func keepPorts(settings, inUse *server.Options) {
	ports := func(o *server.Options) []*int {
		return []*int{&o.Port, &o.Cluster.Port, &o.Gateway.Port, &o.LeafNode.Port, &o.Websocket.Port, &o.MQTT.Port}
	}
	for i, port := range ports(settings) {
		if *port == server.RANDOM_PORT {
			*port = *ports(inUse)[i]
		}
	}
}
