package mesh

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

// A pipe has no buffer, so a test decides exactly how much a writer has written.
type pipe struct{ net.Conn }

func (p pipe) CloseWrite() error { return p.Close() }

func TestSendBlocksAboveTheHighWatermarkUntilTheLowOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		w := newWriter(pipe{near}, Limits{High: 4 * chunkSize, Low: 2 * chunkSize, Silence: time.Hour})
		go func() { _ = w.run() }()
		defer w.retire()
		defer func() { _ = far.Close() }()

		frames := make([]plugins.Frame, 8)
		for i := range frames {
			frames[i].Payload = make([]byte, chunkSize-lengthSize-frames[i].Size())
		}
		if taken, err := w.send(t.Context(), frames); taken != 5 || err != nil {
			t.Fatalf("it took %d frames: %v", taken, err)
		}
		for waiting := 5; waiting > 2; waiting-- {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := w.send(ctx, frames)
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("with %d frames waiting: %v", waiting, err)
			}
			testkit.Must(io.CopyN(io.Discard, far, chunkSize))
		}
		if taken, err := w.send(t.Context(), frames); taken != 3 || err != nil {
			t.Fatalf("at the low watermark it took %d frames: %v", taken, err)
		}
	})
}

func TestPingsKeepAnIdleConnectionAliveAndSilenceEndsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		l := Limits{High: 1, Silence: 10 * time.Second}
		w := newWriter(pipe{near}, l)
		go func() { _ = w.run() }()
		time.AfterFunc(time.Hour, w.retire)
		listener := &connection{socket: &socket{stream: pipe{far}}, out: &writer{limits: l}}
		noFrame := func(f plugins.Frame) { t.Errorf("got %+v", f) }
		if err := listener.read(noFrame); err != nil {
			t.Errorf("with pings: %v", err)
		}

		_, far = net.Pipe()
		listener.stream = pipe{far}
		if err := listener.read(noFrame); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("without: %v", err)
		}
	})
}
