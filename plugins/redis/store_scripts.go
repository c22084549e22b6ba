package redis

import (
	"context"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/plugins"
)

// Every change to a volume is one script, and so atomic. A full server refuses a
// script only at its first write, and only if that takes memory. So no script is
// left half done, and those that begin by deleting, or write nothing, still work.

// codeGone begins a script's error if the volume's generation is not there.
const codeGone = "WEIRGONE"

// run gives a script the keys and arguments that preamble names. Its own follow,
// from ARGV[3].
func run(ctx context.Context, c *goredis.Client, script *goredis.Script, v plugins.Volume, args ...[]byte) *goredis.Cmd {
	all := []any{v.Generation, logKey(v, "")}
	for _, arg := range args {
		all = append(all, arg)
	}
	return script.Run(ctx, c, []string{volumesKey, volumeKey(v.Name), contentKey(v, "sizes"), recordsKey(v)}, all...)
}

const preamble = `
local volumes, volume, sizes, records = unpack(KEYS)
local generation, logs = ARGV[1], ARGV[2]
`

// guarded returns a script that runs only on the generation that it is given.
func guarded(body string) *goredis.Script {
	return goredis.NewScript(preamble + `
if redis.call('HGET', volume, 'generation') ~= generation then
	return redis.error_reply('` + codeGone + ` no such volume')
end` + body)
}

// createScript takes a name and a label.
var createScript = goredis.NewScript(preamble + `
if redis.call('EXISTS', volume) == 0 then
	redis.call('HSET', volume, 'generation', generation, 'label', ARGV[4], 'bytes', 0)
	redis.call('SADD', volumes, ARGV[3])
end
return redis.call('HMGET', volume, 'generation', 'label', 'bytes')`)

// deleteScript takes a name.
var deleteScript = guarded(`
for _, log in ipairs(redis.call('HKEYS', sizes)) do
	redis.call('DEL', logs .. log)
end
redis.call('DEL', volume, sizes, records)
return redis.call('SREM', volumes, ARGV[3])`)

// appendFrom defines a function that takes the arguments from one on as pairs of a log and a frame.
const appendFrom = `
local function append(first)
	for i = first, #ARGV, 2 do
		local log, frame = ARGV[i], ARGV[i + 1]
		local start = tonumber(redis.call('HGET', sizes, log) or 0)
		redis.call('XADD', logs .. log, string.format('%d-%d', start, start + #frame), '` + frameField + `', frame)
		redis.call('HINCRBY', sizes, log, #frame)
		redis.call('HINCRBY', volume, 'bytes', #frame)
	end
end`

// appendScript takes such pairs.
var appendScript = guarded(appendFrom + `
append(3)
return 0`)

// dropScript takes a prefix, with its dot.
var dropScript = guarded(`
for _, log in ipairs(redis.call('HKEYS', sizes)) do
	if string.sub(log, 1, #ARGV[3]) == ARGV[3] then
		redis.call('DEL', logs .. log)
		redis.call('HINCRBY', volume, 'bytes', '-' .. redis.call('HGET', sizes, log))
		redis.call('HDEL', sizes, log)
	end
end
return 0`)

// claimScript takes a key and a value.
var claimScript = guarded(`
local record = redis.call('HGET', records, ARGV[3])
if record then
	return record
end
redis.call('HSET', records, ARGV[3], ARGV[4])
redis.call('HINCRBY', volume, 'bytes', #ARGV[4])
return ARGV[4]`)
