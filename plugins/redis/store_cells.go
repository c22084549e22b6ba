package redis

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/plugins"
)

// Cells take three keys: a hash of their values, a sorted set of their versions, and a stream whose
// one entry has the last version as its ID, for watchers to block on. Versions count a volume's swaps.
//
// The keys are named as logs, with a '#' that no log has, and are listed among the sizes. So
// a plugin of the first release, which knows no cells, deletes them with their volume.
const (
	bellLog      = "#bell"
	cellPreamble = `
local values, versions, bell = logs .. '#values', logs .. '#versions', logs .. '` + bellLog + `'
local function load(key)
	return {key, redis.call('HGET', values, key) or '', redis.call('ZSCORE', versions, key) or ''}
end`
)

var _ plugins.CellStore = (*store)(nil)

// swapScript takes a key, a version and a value, and then what appendScript does.
var swapScript = guarded(cellPreamble + appendFrom + `
local key, value, was = ARGV[3], ARGV[5], load(ARGV[3])
if was[3] ~= ARGV[4] then
	return was
end
append(6)
local version = string.format('%d', redis.call('HINCRBY', volume, 'swaps', 1))
redis.call('HSET', sizes, '#values', 0, '#versions', 0, '` + bellLog + `', 0)
redis.call('HINCRBY', volume, 'bytes', #value - #was[2])
if value == '' then
	redis.call('HDEL', values, key)
	redis.call('ZREM', versions, key)
else
	redis.call('HSET', values, key, value)
	redis.call('ZADD', versions, version, key)
	redis.call('XADD', bell, 'MAXLEN', 1, version .. '-0', 'key', key)
end
return load(key)`)

// loadScript takes a key.
var loadScript = guarded(cellPreamble + `
return load(ARGV[3])`)

// changesScript takes a prefix with its dot, and a version. It returns the volume's last version, and
// then the three fields of each such cell that is newer.
var changesScript = guarded(cellPreamble + `
local found = {redis.call('HGET', volume, 'swaps') or '0'}
if tonumber(found[1]) < tonumber(ARGV[4]) then
	return redis.error_reply('ERR it has gone back to an earlier state')
end
for _, key in ipairs(redis.call('ZRANGEBYSCORE', versions, '(' .. ARGV[4], '+inf')) do
	if string.sub(key, 1, #ARGV[3]) == ARGV[3] then
		for _, field in ipairs(load(key)) do
			table.insert(found, field)
		end
	end
end
return found`)

func cellOf(fields []string) plugins.Cell {
	return plugins.Cell{Key: fields[0], Value: []byte(fields[1]), Version: fields[2]}
}

func (s *store) cell(ctx context.Context, script *goredis.Script, v plugins.Volume, args ...[]byte) (cell plugins.Cell, err error) {
	err = s.pool.with(ctx, func(c *goredis.Client) error {
		fields, err := run(ctx, c, script, v, args...).StringSlice()
		if err == nil {
			cell = cellOf(fields)
		}
		return err
	})
	return cell, err
}

// Swap is one script however many frames it has, as a server could restart between two.
func (s *store) Swap(ctx context.Context, v plugins.Volume, next plugins.Cell, frames []plugins.Frame) (plugins.Cell, error) {
	args := [][]byte{[]byte(next.Key), []byte(next.Version), next.Value}
	for _, f := range frames {
		b, err := encode(f)
		if err != nil {
			return plugins.Cell{}, err
		}
		args = append(args, []byte(f.Channel), b)
	}
	return s.cell(ctx, swapScript, v, args...)
}

func (s *store) Load(ctx context.Context, v plugins.Volume, key string) (plugins.Cell, error) {
	return s.cell(ctx, loadScript, v, []byte(key))
}

func (s *store) Keys(ctx context.Context, v plugins.Volume, prefix string) (keys []string, err error) {
	err = s.pool.with(ctx, func(c *goredis.Client) (err error) {
		keys, err = c.HKeys(ctx, logKey(v, "#values")).Result()
		return err
	})
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, prefix+".") }), err
}

// blockFor is how soon a watch finds that its volume is gone, which does not end a blocked read.
const blockFor = 3 * time.Second

// Watch has a connection of its own, so that it takes no turn from the store's other calls.
func (s *store) Watch(ctx context.Context, v plugins.Volume, prefix string, changed func(plugins.Cell)) error {
	own := newPool(s.pool.server)
	defer own.close()
	return own.with(ctx, func(c *goredis.Client) error {
		for seen := "0"; ; {
			found, err := run(ctx, c, changesScript, v, []byte(prefix+"."), []byte(seen)).StringSlice()
			if err != nil {
				return err
			}
			seen = found[0]
			for fields := range slices.Chunk(found[1:], 3) {
				changed(cellOf(fields))
			}
			err = c.XRead(ctx, &goredis.XReadArgs{Streams: []string{logKey(v, bellLog), seen + "-0"}, Block: blockFor}).Err()
			if err != nil && !errors.Is(err, goredis.Nil) {
				return err
			}
		}
	})
}
