package redis

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/plugins"
)

// A log is a stream in which an entry's ID is START-END: the offsets of its bytes
// among all of the log's. A position is an END. So a range of IDs is a range of
// bytes, and Read fetches exactly what it returns.

// maxAppend is about the most that one script stores, while all other clients wait.
const maxAppend = 2 << 20

func (s *store) Append(ctx context.Context, v plugins.Volume, frames []plugins.Frame) error {
	var args [][]byte
	size := 0
	for i, f := range frames {
		b, err := encode(f)
		if err != nil {
			return err
		}
		args = append(args, []byte(f.Channel), b)
		if size += len(b); size >= maxAppend || i == len(frames)-1 {
			if err := s.change(ctx, appendScript, v, args...); err != nil {
				return err
			}
			args, size = nil, 0
		}
	}
	return nil
}

func (s *store) Read(ctx context.Context, v plugins.Volume, log, after string, maxBytes int) ([]plugins.Entry, error) {
	first, err := strconv.ParseUint(cmp.Or(after, "0"), 10, 63)
	if err != nil {
		return nil, plugins.Permanent(fmt.Errorf("%q is not a position in a Redis log", after))
	}
	last := first + uint64(max(maxBytes, 1)) - 1
	var found []goredis.XMessage
	err = s.pool.with(ctx, func(c *goredis.Client) (err error) {
		found, err = c.XRange(ctx, logKey(v, log), strconv.FormatUint(first, 10), strconv.FormatUint(last, 10)).Result()
		return err
	})
	if err != nil {
		return nil, err
	}
	entries := make([]plugins.Entry, len(found))
	for i, entry := range found {
		if entries[i].Frame, err = decode(entry); err != nil {
			return nil, plugins.Permanent(fmt.Errorf("entry %s of the Redis key %s is damaged: %w", entry.ID, logKey(v, log), err))
		}
		_, entries[i].Position, _ = strings.Cut(entry.ID, "-")
	}
	return entries, nil
}

func (s *store) Drop(ctx context.Context, v plugins.Volume, prefix string) error {
	return s.change(ctx, dropScript, v, []byte(prefix+"."))
}
