package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/plugins"
)

type store struct{ pool *pool }

// volumesKey is the set of all volumes' names, which spares List a scan.
const volumesKey = "weir:volumes"

func volumeKey(name string) string { return "weir:volume:" + name }

// The keys of what a volume holds have its generation in them, so a read of one
// that is gone finds nothing, and needs no check.
func contentKey(v plugins.Volume, part string) string {
	return volumeKey(v.Name) + ":" + v.Generation + ":" + part
}
func recordsKey(v plugins.Volume) string         { return contentKey(v, "records") }
func logKey(v plugins.Volume, log string) string { return contentKey(v, "log:"+log) }

func (s *store) MaxFrame() int { return maxFrame }

func (s *store) Close() error {
	s.pool.close()
	return nil
}

func (s *store) Create(ctx context.Context, v plugins.Volume) (found plugins.Volume, err error) {
	if v.Replicas > 1 {
		return found, plugins.Permanent(fmt.Errorf("the Redis channel type keeps one copy of an exchange, not %d; ask for one replica", v.Replicas))
	}
	err = s.pool.with(ctx, func(c *goredis.Client) error {
		if err := errors.Join(refuseReplica(ctx, c), refuseEviction(ctx, c)); err != nil {
			return err
		}
		fields, err := run(ctx, c, createScript, v, []byte(v.Name), []byte(v.Label)).StringSlice()
		if err == nil {
			found = volumeOf(v.Name, fields[0], fields[1], fields[2])
		}
		return err
	})
	return found, err
}

// refuseEviction lets the volatile policies pass: they take only keys with an
// expiry, and a volume has none. It asks INFO because hosted servers hide CONFIG.
func refuseEviction(ctx context.Context, c *goredis.Client) error {
	info := c.InfoMap(ctx, "memory")
	if policy := info.Item("Memory", "maxmemory_policy"); strings.HasPrefix(policy, "allkeys") {
		return plugins.Permanent(fmt.Errorf("its maxmemory-policy is %s, which could evict a stored exchange; set it to noeviction", policy))
	}
	return info.Err()
}

// refuseReplica is for what only the primary can do: to write, and to know that a volume is not there.
func refuseReplica(ctx context.Context, c *goredis.Client) error {
	if c.InfoMap(ctx, "replication").Item("Replication", "role") == "slave" {
		return plugins.Permanent(errors.New(isReplica))
	}
	return nil
}

func volumeOf(name, generation, label, size string) plugins.Volume {
	bytes, _ := strconv.ParseInt(size, 10, 64)
	return plugins.Volume{Name: name, Generation: generation, Label: label, Replicas: 1, Bytes: bytes}
}

// describe returns those of the named volumes that exist.
func describe(ctx context.Context, c *goredis.Client, names ...string) (volumes []plugins.Volume, err error) {
	pipe := c.Pipeline()
	replies := make([]*goredis.MapStringStringCmd, len(names))
	for i, name := range names {
		replies[i] = pipe.HGetAll(ctx, volumeKey(name))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	for i, reply := range replies {
		if fields := reply.Val(); len(fields) > 0 {
			volumes = append(volumes, volumeOf(names[i], fields["generation"], fields["label"], fields["bytes"]))
		}
	}
	return volumes, nil
}

func (s *store) Find(ctx context.Context, name string) (plugins.Volume, error) {
	var found []plugins.Volume
	err := s.pool.with(ctx, func(c *goredis.Client) (err error) {
		found, err = describe(ctx, c, name)
		if err == nil && len(found) == 0 {
			return refuseReplica(ctx, c)
		}
		return err
	})
	if err != nil {
		return plugins.Volume{}, err
	} else if len(found) == 0 {
		return plugins.Volume{}, plugins.ErrNotFound
	}
	return found[0], nil
}

func (s *store) List(ctx context.Context) (volumes []plugins.Volume, err error) {
	err = s.pool.with(ctx, func(c *goredis.Client) error {
		names, err := c.SMembers(ctx, volumesKey).Result()
		if err == nil {
			volumes, err = describe(ctx, c, names...)
		}
		return err
	})
	return volumes, err
}

func (s *store) Delete(ctx context.Context, v plugins.Volume) error {
	return s.change(ctx, deleteScript, v, []byte(v.Name))
}

// Shrink has nothing to give back, since no room is set aside.
func (s *store) Shrink(context.Context, plugins.Volume) error { return nil }

func (s *store) Claim(ctx context.Context, v plugins.Volume, key string, value []byte) (record []byte, err error) {
	err = s.pool.with(ctx, func(c *goredis.Client) error {
		text, err := run(ctx, c, claimScript, v, []byte(key), value).Text()
		if err == nil {
			record = []byte(text)
		}
		return err
	})
	return record, err
}

func (s *store) Get(ctx context.Context, v plugins.Volume, key string) (record []byte, err error) {
	err = s.pool.with(ctx, func(c *goredis.Client) error {
		text, err := c.HGet(ctx, recordsKey(v), key).Result()
		if errors.Is(err, goredis.Nil) {
			return nil
		} else if err == nil {
			record = []byte(text)
		}
		return err
	})
	return record, err
}

// change runs a script that has no result.
func (s *store) change(ctx context.Context, script *goredis.Script, v plugins.Volume, args ...[]byte) error {
	return s.pool.with(ctx, func(c *goredis.Client) error { return run(ctx, c, script, v, args...).Err() })
}
