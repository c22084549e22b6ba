package broker

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/plugins"
)

// Config describes a node. It needs a Name, a URL or both.
type Config struct {
	// Name is what exchanges call this node. It may be any text, and no two live
	// nodes that can reach each other may share it. A node with no Name takes part
	// in stored exchanges only, and costs the broker nothing.
	Name string
	// URL picks the channel type by its scheme, such as nats://host:4222 or tcp://.
	// Without one, the node has local channels only.
	URL string
	// MoreURLs connects to further channel types, which an exchange picks with
	// Via. No two URLs may have the same scheme.
	MoreURLs []string
	// Drivers adds channel types, or replaces built-in ones, by scheme.
	Drivers map[string]plugins.Driver
	// PluginDir is the only place where a plugin for any other scheme is looked
	// for, as the program weir-channel-SCHEME. By default there are no plugins.
	PluginDir string
	// PluginEnv names the environment variables that plugins may see.
	PluginEnv []string
	// PluginSHA256 has, by scheme, the checksum in hex that a plugin must have.
	PluginSHA256 map[string]string

	// SendMemory bounds what sinks hold: blocks in local channels, and frames not
	// yet acknowledged. At the limit, sinks are full. It defaults to 128 MiB.
	SendMemory int64
	// ReceiveMemory bounds what has come from other nodes and not been read. At
	// the limit, their sinks get no credit. It defaults to 128 MiB.
	ReceiveMemory int64
	// QueryShare is the part of each budget that one query may use, and EndShare
	// the part of that for one sink or source. Each defaults to a half.
	//
	// So that nothing can be stopped for good, each sink and each source may go
	// past all of these limits by one block.
	QueryShare, EndShare float64
	// Allocator provides the memory of the frames that sinks hold, and of blocks that they
	// make. By default frames reuse pooled buffers, and blocks are on the Go heap.
	Allocator memory.Allocator

	// FlushInterval is the longest that rows wait to be merged with others, unless
	// earlier rows of their channel are still on their way. It defaults to 50 ms, and an
	// Exchange may have its own.
	FlushInterval time.Duration
	// OpenTimeout fails a sink or source whose other end has not been created in
	// that time, and a reader whose stored exchange has not. It defaults to one minute.
	OpenTimeout time.Duration
	// DeliveryTimeout fails a channel whose frames go unacknowledged for that
	// long. A slow reader does not cause it. It is also the deadline of each call to a
	// store, with its retries. It defaults to one minute.
	DeliveryTimeout time.Duration
	// PeerTimeout fails the channels with a node that is silent for that long. It
	// defaults to 30 s, and should be the same on all nodes.
	PeerTimeout time.Duration

	// Logger defaults to silence.
	Logger *slog.Logger
}

func (c Config) withDefaults() (Config, error) {
	switch {
	case c.Name == "" && c.URL == "":
		return c, errors.New("a node needs a Name, or for stored exchanges a URL")
	case c.URL == "" && len(c.MoreURLs) > 0:
		return c, errors.New("a node with MoreURLs needs a URL too")
	case min(c.SendMemory, c.ReceiveMemory) < 0, min(c.FlushInterval, c.OpenTimeout, c.DeliveryTimeout, c.PeerTimeout) < 0:
		return c, errors.New("a node's budgets and timeouts cannot be negative")
	case !(min(c.QueryShare, c.EndShare) >= 0 && max(c.QueryShare, c.EndShare) <= 1):
		return c, errors.New("a node's QueryShare and EndShare lie between 0 and 1")
	}
	c.SendMemory, c.ReceiveMemory = cmp.Or(c.SendMemory, 128<<20), cmp.Or(c.ReceiveMemory, 128<<20)
	c.QueryShare, c.EndShare = cmp.Or(c.QueryShare, 0.5), cmp.Or(c.EndShare, 0.5)
	c.FlushInterval = cmp.Or(c.FlushInterval, 50*time.Millisecond)
	c.OpenTimeout, c.DeliveryTimeout = cmp.Or(c.OpenTimeout, time.Minute), cmp.Or(c.DeliveryTimeout, time.Minute)
	c.PeerTimeout = cmp.Or(c.PeerTimeout, 30*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler)).With("node", c.Name)
	return c, nil
}

func (c Config) timeouts() channel.Timeouts {
	return channel.Timeouts{Open: c.OpenTimeout, Delivery: c.DeliveryTimeout, Peer: c.PeerTimeout}
}
