package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

// opening bounds the files that are open for reading at one moment.
var opening = make(chan struct{}, 16)

var errReplaced = errors.New("another file has taken its place while it was being read")

// readAt opens the file for just this read. That costs little beside it, and lets any number of
// files be read side by side, whatever the limit on open ones.
func (in *Input) readAt(b []byte, offset int64) (int, error) {
	if in.held != nil {
		return in.held.ReadAt(b, in.start+offset)
	}
	opening <- struct{}{}
	defer func() { <-opening }()
	file, err := os.Open(in.Name)
	if err != nil {
		return 0, reason(err)
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !os.SameFile(info, in.info) {
		return 0, errReplaced
	}
	return file.ReadAt(b, offset)
}

// reason strips the operation and the path from an error of package os.
func reason(err error) error {
	if path := new(fs.PathError); errors.As(err, &path) {
		return path.Err
	}
	return err
}

// A counter adds what is read from an input to the table's progress, and refuses once reading is to stop.
type counter struct{ *Input }

func (c counter) Read(b []byte) (int, error) { return c.count(c.held.Read(b)) }

func (c counter) ReadAt(b []byte, offset int64) (int, error) { return c.count(c.readAt(b, offset)) }

func (c counter) count(n int, err error) (int, error) {
	if c.begun.Load() || c.isPipe() { // a file is read from its start again, after its sample
		c.table.read.Add(int64(n))
	}
	if ctx := c.table.ctx; ctx.Err() != nil {
		return n, context.Cause(ctx)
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
