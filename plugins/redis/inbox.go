package redis

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/plugins"
)

const (
	readCount = 32            // the most frames in one reply
	readWait  = ioTimeout / 4 // an idle read ends in time to show that the server lives
)

func controlKey(node string) string { return "weir:inbox:" + node + ":control" }
func dataKey(node string) string    { return "weir:inbox:" + node + ":data" }

// expireScript bounds a stream that nobody reads. Trimming does so while frames
// keep coming, and the key's expiry once they stop. ARGV: the age in milliseconds.
const expireScript = `
local now = redis.call('TIME')
local oldest = now[1] * 1000 + math.floor(now[2] / 1000) - ARGV[1]
redis.call('XTRIM', KEYS[1], 'MINID', string.format('%d', math.max(oldest, 0)))
return redis.call('PEXPIRE', KEYS[1], ARGV[1])`

// post adds frames to a stream in one transaction, so that a sender that is killed
// leaves no key without an expiry.
func post(ctx context.Context, c *goredis.Client, key string, frames []plugins.Frame, maxAge time.Duration) error {
	tx := c.TxPipeline()
	for _, f := range frames {
		b, err := encode(f)
		if err != nil {
			return err
		}
		tx.Do(ctx, "XADD", key, "*", frameField, b)
	}
	tx.Eval(ctx, expireScript, []string{key}, max(maxAge.Milliseconds(), 1))
	commands, err := tx.Exec(ctx)
	// EXECABORT says only that a command was refused. That command says why.
	for _, command := range commands {
		if cause := command.Err(); cause != nil && !goredis.IsExecAbortError(cause) {
			return cause
		}
	}
	return err
}

// drain delivers a stream's frames until it fails. It deletes each batch as it asks
// for the next, and always reads from the start. So it has no position that a
// restarted server, or a clock set back, could make wrong.
func (t *transport) drain(ctx context.Context, c *goredis.Client, key string, deliver func(plugins.Frame)) error {
	var done []string
	for ctx.Err() == nil {
		pipe := c.Pipeline()
		if len(done) > 0 {
			pipe.XDel(ctx, key, done...)
		}
		read := pipe.XRead(ctx, &goredis.XReadArgs{Streams: []string{key, "0"}, Count: readCount, Block: readWait})
		now := pipe.Time(ctx) // ages go by the server's clock, which made the IDs
		if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, goredis.Nil) {
			return err
		}
		done = done[:0]
		for _, stream := range read.Val() {
			for _, entry := range stream.Messages {
				done = append(done, entry.ID)
				if f, err := decode(entry); err != nil {
					t.logger.Warn("an entry of the inbox is not a frame", "key", key, "error", err)
				} else if now.Val().Sub(postedAt(entry)) <= t.maxAge {
					deliver(f)
				}
			}
		}
	}
	return ctx.Err()
}

func postedAt(entry goredis.XMessage) time.Time {
	digits, _, _ := strings.Cut(entry.ID, "-")
	milliseconds, _ := strconv.ParseInt(digits, 10, 64)
	return time.UnixMilli(milliseconds)
}
