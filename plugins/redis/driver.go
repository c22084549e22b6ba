// Package redis is the channel type for Redis Streams: the redis:// and rediss://
// URLs. It needs one server of version 7 or later, not a Redis Cluster.
//
// Each node has an inbox of two streams, one for control frames and one for data.
// A stored exchange is a stream for each log, with a few hashes. docs/redis.md
// lists the keys.
//
// Importing this package silences go-redis, whose one logger is global and writes
// to stderr. A program that wants it calls go-redis's SetLogger afterwards.
package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/weir/weir/plugins"
)

func init() { logging.Disable() }

// ioTimeout is the least that a server may be silent before a call gives it up.
const ioTimeout = 10 * time.Second

// Driver implements [plugins.Driver] and [plugins.StoreDriver]. The zero value works.
type Driver struct {
	// TLS applies to rediss:// URLs, for a private authority or a client
	// certificate. By default the server is checked against the system's roots.
	TLS *tls.Config
}

// Open implements [plugins.Driver].
func (d Driver) Open(ctx context.Context, options plugins.Options) (plugins.Transport, error) {
	server, err := d.parse(options.URL)
	if err != nil {
		return nil, err
	}
	t := &transport{
		node: options.Node, maxAge: cmp.Or(options.MaxAge, time.Minute), logger: options.Logger,
		control: newPool(server), data: newPool(server), own: newPool(server),
	}
	if t.name, err = claimName(ctx, t.own, t.node); err != nil {
		t.disconnect()
		return nil, err
	}
	return t, nil
}

// OpenStore implements [plugins.StoreDriver]. It accepts a server that evicts,
// because a node opens the store even if all its exchanges are live.
func (d Driver) OpenStore(ctx context.Context, options plugins.Options) (plugins.Store, error) {
	server, err := d.parse(options.URL)
	if err != nil {
		return nil, err
	}
	s := &store{pool: newPool(server)}
	if err := s.pool.with(ctx, func(c *goredis.Client) error { return refuseSentinel(ctx, c) }); err != nil {
		s.pool.close()
		return nil, err
	}
	return s, nil
}

// refuseSentinel also shows that the server answers. A Sentinel does, and knows no keys.
func refuseSentinel(ctx context.Context, c *goredis.Client) error {
	if err := c.Ping(ctx).Err(); err != nil {
		return err
	}
	if c.InfoMap(ctx, "server").Item("Server", "redis_mode") == "sentinel" {
		return plugins.Permanent(errors.New("it is a Sentinel, which Weir does not ask; give the address of the primary"))
	}
	return nil
}

// parse returns the options of each client. It passes on no parser's error, which
// would quote the URL.
func (d Driver) parse(rawURL string) (goredis.Options, error) {
	malformed := plugins.Permanent(errors.New("the Redis URL is malformed; write it like redis://user:password@host:6379/0, with the password percent-encoded"))
	// A '#' in a password would make the part before it pass for the address.
	u, err := url.Parse(rawURL)
	if err != nil || u.Hostname() == "" || u.Fragment != "" || u.Scheme != "redis" && u.Scheme != "rediss" {
		return goredis.Options{}, malformed
	}
	parsed, err := goredis.ParseURL(rawURL)
	if err != nil {
		return goredis.Options{}, malformed
	}
	tlsConfig := parsed.TLSConfig
	if tlsConfig != nil && d.TLS != nil {
		tlsConfig = d.TLS.Clone()
		tlsConfig.ServerName = cmp.Or(tlsConfig.ServerName, u.Hostname())
	}
	return goredis.Options{
		Addr: parsed.Addr, Username: parsed.Username, Password: parsed.Password, DB: parsed.DB, TLSConfig: tlsConfig,
		DialTimeout: parsed.DialTimeout, ReadTimeout: max(parsed.ReadTimeout, ioTimeout),
		MaxRetries: -1, DialerRetries: 1, // the core tries again; the client must not
		// A client uses one connection. With a size of 1, a failed dial would start
		// a goroutine that dials on and outlasts Close.
		PoolSize: 2, PipelinePoolSize: -1,
		Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}, nil
}
