package jetstream

import (
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/plugins"
)

const (
	// A frame's headers have this prefix on NATS. The driver's own have none.
	headerPrefix = "Weir-"
	// inboxHeader, on every control message, is the generation of its sender's inbox.
	inboxHeader = "Inbox"
	padHeader   = "Pad"

	// headerAllowance is what NATS's form of a frame may add to its Size.
	headerAllowance = 512
)

func toMessage(subject string, f plugins.Frame) *nats.Msg {
	m := &nats.Msg{Subject: subject, Header: make(nats.Header, len(f.Headers)+1), Data: f.Payload}
	size := len("NATS/1.0\r\n\r\n")
	values := make([]string, len(f.Headers))
	for i, h := range f.Headers {
		values[i] = h.Value
		m.Header[headerPrefix+h.Name] = values[i : i+1] // one allocation serves all headers
		size += len(headerPrefix) + len(h.Name) + len(": \r\n") + len(h.Value)
	}
	// The client reads headers and payload into one buffer. If the headers fill
	// whole words, Arrow can use the payload without a copy.
	if !f.Control {
		size += len(padHeader) + len(": \r\n")
		m.Header.Set(padHeader, "........"[size%8:])
	}
	return m
}

func toFrame(header nats.Header, payload []byte) plugins.Frame {
	f := plugins.Frame{Headers: make([]plugins.Header, 0, len(header)), Payload: payload}
	for name, values := range header {
		if name, ok := strings.CutPrefix(name, headerPrefix); ok && len(values) > 0 {
			f.Headers = append(f.Headers, plugins.Header{Name: name, Value: values[0]})
		}
	}
	return f
}
