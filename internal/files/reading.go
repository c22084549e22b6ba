package files

import (
	"context"
	"io"
	"os"
	"sync/atomic"
	"time"
)

// A counter counts what is read from a file, and refuses once ctx has ended.
type counter struct {
	ctx   context.Context
	file  *os.File
	total *atomic.Int64
}

func (c counter) Read(b []byte) (int, error) { return c.count(c.file.Read(b)) }

func (c counter) ReadAt(b []byte, offset int64) (int, error) {
	return c.count(c.file.ReadAt(b, offset))
}

func (c counter) count(n int, err error) (int, error) {
	if c.total.Add(int64(n)); c.ctx.Err() != nil {
		return n, context.Cause(c.ctx)
	}
	return n, err
}

// signalDelay is ample for a signal to end a context.
const signalDelay = 100 * time.Millisecond

// interruptible lets ctx end a read from a pipe or a terminal, which nothing else can.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(in, r)
		// Ctrl-C reaches a whole pipeline, and the writer's death may be noticed first.
		// That must not pass for the end of the input.
		select {
		case <-ctx.Done():
		case <-time.After(signalDelay):
			in.CloseWithError(err)
		}
	}()
	return out
}
