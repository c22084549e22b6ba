package mesh

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net"
	"time"

	"github.com/weir/weir/plugins"
)

// readAhead lets small frames share a read. Most of a big one passes the buffer by.
const readAhead = 16 << 10

// A connection carries one lane's frames, both ways.
//
// It ends in good order when either side retires it: each then writes what it
// has taken and reads to the end, so that no frame is lost.
type connection struct {
	*socket
	out *writer
}

// carry returns when both halves have ended, with the reason unless that was in good order.
func (c *connection) carry(deliver func(plugins.Frame)) error {
	defer c.cut()
	wrote := make(chan error, 1)
	go func() {
		err := c.out.run()
		if err != nil {
			c.cut()
		}
		wrote <- err
	}()

	err := c.read(deliver)
	c.out.retire()
	if err != nil {
		c.cut()
	}
	// A peer that has ended its stream sends no pings to show that it still reads.
	defer time.AfterFunc(c.out.limits.Silence, c.cut).Stop()
	if errors.Is(err, net.ErrClosed) {
		return cmp.Or(<-wrote, err)
	}
	return cmp.Or(err, <-wrote)
}

func (c *connection) read(deliver func(plugins.Frame)) error {
	r := bufio.NewReaderSize(watchdog{c.stream, c.out.limits.Silence}, readAhead)
	for {
		f, err := readFrame(r)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		deliver(f)
	}
}

// cut ends the connection at once. It closes beneath TLS, whose Close may block.
func (c *connection) cut() {
	c.out.retire()
	_ = c.raw.Close()
}

// A watchdog fails a read that gets no byte in time. A slow link passes, however
// long a whole frame takes.
type watchdog struct {
	conn    net.Conn
	silence time.Duration
}

func (w watchdog) Read(p []byte) (int, error) {
	if err := w.conn.SetReadDeadline(time.Now().Add(w.silence)); err != nil {
		return 0, err
	}
	return w.conn.Read(p)
}
