package redis

import (
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir/weir/plugins"
)

const (
	// maxFrame is far below what Redis takes, because the server does nothing else
	// while it copies a frame.
	maxFrame = 1 << 20
	// frameField is the one field of a stream entry: a frame in its binary form.
	frameField = "frame"
)

func encode(f plugins.Frame) ([]byte, error) {
	if f.Size() > maxFrame {
		return nil, plugins.Permanent(fmt.Errorf("a frame has %d bytes, and the limit is %d", f.Size(), maxFrame))
	}
	b, err := f.AppendBinary(make([]byte, 0, f.Size()))
	if err != nil {
		return nil, plugins.Permanent(err)
	}
	return b, nil
}

// decode returns an entry's frame in memory of its own.
func decode(entry goredis.XMessage) (plugins.Frame, error) {
	text, _ := entry.Values[frameField].(string)
	// Go aligns an allocation to eight bytes if its size is a multiple of that.
	return plugins.ParseFrame(append(make([]byte, 0, (len(text)+7)&^7), text...))
}
