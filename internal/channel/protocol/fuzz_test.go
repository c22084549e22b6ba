package protocol

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// busyPair has blocks taken, waiting to be taken, and waiting for credit.
func busyPair(seen func(plugins.Frame)) *pair {
	p := newPair()
	p.drop = func(_ string, f plugins.Frame) bool {
		seen(f)
		return false
	}
	p.begin()
	p.push(10)
	p.sender.PushWatermark(7)
	p.run(3 * step)
	_ = p.receiver.Take()
	p.push(20)
	p.run(3 * step)
	p.push(firstWindow)
	return p
}

// FuzzFrame gives both ends of a busy channel a frame, as it is and with a true
// checksum. Whatever it says, all memory must come back.
func FuzzFrame(f *testing.F) {
	busyPair(func(frame plugins.Frame) {
		var headers strings.Builder
		for _, h := range frame.Headers[:len(frame.Headers)-1] {
			fmt.Fprintf(&headers, "%s:%s\n", h.Name, h.Value)
		}
		f.Add(frame.Channel, headers.String(), frame.Payload)
		binary, _ := frame.AppendBinary(nil)
		f.Add("", "", binary)
	})
	f.Fuzz(func(t *testing.T, channel, headers string, payload []byte) {
		p, sealed := busyPair(func(plugins.Frame) {}), plugins.Frame{Control: channel == "", Channel: channel, Payload: payload}
		for line := range strings.Lines(headers) {
			name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
			wire.Add(&sealed, name, value)
		}
		wire.Seal(&sealed)
		for _, nd := range p.nodes {
			if parsed, err := plugins.ParseFrame(payload); err == nil {
				nd.Receive(parsed)
			}
			nd.Receive(sealed)
		}
		for range 5 {
			p.step()
			p.receiver.TakeWatermark()
			_ = p.receiver.Take()
		}
		for _, nd := range p.nodes {
			nd.Fail(weir.ErrClosed)
			if send, receive := nd.send.Stats(), nd.receive.Stats(); send.Used != 0 || receive.Used != 0 || receive.Peak > 2*maxBlock {
				t.Errorf("node %s is left with %+v and %+v", nd.name, send, receive)
			}
		}
	})
}

func TestABlockPastTheLimitIsRefusedBeforeItIsSent(t *testing.T) {
	p := newPair()
	p.begin()
	p.b.mu.Lock()
	p.receiver.handleReport(&report{want: 2 * maxBlock, need: 2 * maxBlock})
	p.b.lendAndUnlock()
	p.run(3 * step)
	if err := p.sender.Status().Err; !errors.Is(err, weir.ErrTooLarge) || p.account.Stats().Peak > 0 {
		t.Errorf("got %v, with %+v", err, p.account.Stats())
	}
}
