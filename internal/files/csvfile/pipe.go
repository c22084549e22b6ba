package csvfile

import (
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// A pipe is a reader that can act when input is slow to come. It does so inside
// Read, where a parser is waiting in the middle of a row and loses nothing.
// On a nil pipe, after and forget do nothing.
type pipe struct {
	conn net.Conn // for its deadlines
	err  error    // why the input ended; set before conn does
	late func() error
}

func newPipe(r io.Reader) *pipe {
	out, in := net.Pipe()
	p := &pipe{conn: out}
	go func() {
		_, p.err = io.Copy(in, r)
		_ = in.Close()
	}()
	return p
}

// after has Read call late, once, when d has passed. An error from it is Read's.
func (p *pipe) after(d time.Duration, late func() error) {
	if p != nil {
		p.late = late
		_ = p.conn.SetReadDeadline(time.Now().Add(d)) // fails once the input has ended
	}
}

func (p *pipe) forget() {
	if p != nil {
		_ = p.conn.SetReadDeadline(time.Time{})
	}
}

func (p *pipe) Read(b []byte) (int, error) {
	n, err := p.conn.Read(b)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		p.forget()
		if err := p.late(); err != nil {
			return 0, err
		}
		return p.Read(b)
	case errors.Is(err, io.EOF) && p.err != nil:
		return n, p.err
	default:
		return n, err
	}
}
