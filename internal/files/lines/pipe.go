package lines

import (
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// A slowPipe is a reader that can stop waiting, and lose nothing by it.
// On a nil one, limit and unlimit do nothing.
type slowPipe struct {
	conn net.Conn // for its deadlines
	err  error    // why the input ended; set before conn does
}

func newSlowPipe(r io.Reader) *slowPipe {
	out, in := net.Pipe()
	p := &slowPipe{conn: out}
	go func() {
		_, p.err = io.Copy(in, r)
		_ = in.Close()
	}()
	return p
}

// limit has Read return ErrLate once d has passed, until unlimit.
func (p *slowPipe) limit(d time.Duration) {
	if p != nil {
		_ = p.conn.SetReadDeadline(time.Now().Add(d)) // fails once the input has ended
	}
}

func (p *slowPipe) unlimit() {
	if p != nil {
		_ = p.conn.SetReadDeadline(time.Time{})
	}
}

func (p *slowPipe) Read(b []byte) (int, error) {
	n, err := p.conn.Read(b)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, ErrLate
	case errors.Is(err, io.EOF) && p.err != nil:
		return n, p.err
	default:
		return n, err
	}
}
