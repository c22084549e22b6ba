//go:build unix

package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

func TestFramesOfAnySizeCrossUnchanged(t *testing.T) {
	transport := install(t, "echo").open()
	got := make(chan plugins.Frame, 16)
	receive(t, transport, func(f plugins.Frame) { got <- f })
	var frames []plugins.Frame
	for i, size := range []int{1, 1 << 20, 1 << 20, 5 << 20, 100, transport.MaxFrame() - 32} {
		frames = append(frames, plugins.Frame{
			Channel: "q.x.0.1", Headers: []plugins.Header{{Name: "Seq", Value: fmt.Sprint(i)}}, Payload: bytes.Repeat([]byte{byte(i)}, size),
		})
	}
	testkit.Check(t, transport.Send(t.Context(), "a", frames))
	for i, want := range frames {
		f := <-got
		if f.Recycle = nil; !reflect.DeepEqual(f, want) {
			t.Errorf("frame %d differs", i)
		}
	}
}

func TestControlFramesPassDataThatIsStuck(t *testing.T) {
	r := install(t, "echo")
	transport := r.open()
	control := make(chan plugins.Frame, 1)
	receive(t, transport, func(f plugins.Frame) {
		if f.Control {
			control <- f
		} else {
			<-t.Context().Done()
		}
	})
	// More than gRPC's windows hold is stuck on the way in, and a Send on the way out.
	for range 24 {
		testkit.Check(t, transport.Send(t.Context(), "a", []plugins.Frame{{Payload: make([]byte, 1<<20)}}))
	}
	ctx, cancel := context.WithCancel(t.Context())
	stuck := make(chan error)
	go func() { stuck <- send(ctx, transport, "jammed") }()
	r.awaitLog("msg=jammed", 1)

	testkit.Check(t, transport.Send(t.Context(), "jammed", []plugins.Frame{{Control: true, Payload: []byte("ack")}}))
	if f := <-control; string(f.Payload) != "ack" {
		t.Errorf("got %+v", f)
	}
	cancel()
	if err := <-stuck; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestACancelledSendOverlapsNeitherTheNextNorClose(t *testing.T) {
	r := install(t, "echo")
	transport := r.open()
	for i := range 3 {
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- send(ctx, transport, "jammed") }()
		r.awaitLog("msg=jammed", i+1)
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestErrorsKeepTheirKind(t *testing.T) {
	r := install(t, "echo")
	transport := r.open()
	for name, want := range failures {
		r.script(name)
		_, opening := r.Open(t.Context(), options(r))
		testkit.Check(t, send(t.Context(), transport, "receive-"+name))
		receiving := transport.Receive(t.Context(), func(plugins.Frame) {})
		for _, got := range []error{opening, receiving, send(t.Context(), transport, name)} {
			if text := fmt.Sprint(got); !strings.HasPrefix(text, "plugin weir-channel-echo: "+want.Error()[:7]) || strings.Contains(text, password) {
				t.Errorf("%s: got %v", name, got)
			}
			for _, kind := range []error{plugins.ErrPermanent, plugins.ErrNameTaken, plugins.ErrNotFound, plugins.ErrStoreFull} {
				if errors.Is(got, kind) != errors.Is(want, kind) {
					t.Errorf("%s: %v is wrong about %q", name, got, kind)
				}
			}
		}
	}
}

func TestLogsReachTheHostMasked(t *testing.T) {
	r := install(t, "echo")
	testkit.Check(t, send(t.Context(), r.open(), "log"))
	const url = "echo://me:xxxxx@host"
	r.awaitLog(`level=DEBUG msg="dialing `+url+`" plugin=weir-channel-echo error="bad `+url+`" try=3`, 1)
	r.awaitLog(`level=WARN msg="on stderr `+url, 1)
	r.awaitLog(`level=WARN msg="on stdout `+url, 1)
	if strings.Contains(r.logged(), password) {
		t.Error(r.logged())
	}
}
