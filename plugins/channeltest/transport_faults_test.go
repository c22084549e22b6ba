package channeltest_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/plugins"
)

// renamingNodes is a back end that changes every node's name.
func renamingNodes(name string, rename func(string) string) fault {
	return fault{
		name: name, check: "frames reach only their node",
		options: func(o *plugins.Options) error {
			o.Node = rename(o.Node)
			return nil
		},
		transport: func(t *transport, sound transport) {
			t.send = func(c ctx, node string, fs frames) error { return sound.send(c, rename(node), fs) }
		},
	}
}

// refusing is a broker that takes only some frames, and says why not.
func refusing(takes func(frame) bool) func(*transport, transport) {
	return func(t *transport, sound transport) {
		t.send = func(c ctx, node string, fs frames) error {
			if slices.ContainsFunc(fs, func(f frame) bool { return !takes(f) }) {
				return errors.New("message too large")
			}
			return sound.send(c, node, fs)
		}
	}
}

const (
	life   = "frames arrive, and Close frees everything"
	shapes = "frames of every shape arrive whole"
	ends   = "Receive ends with its context, and starts again"
)

var transportFaults = []fault{
	renamingNodes("node names are folded to lower case", strings.ToLower),
	renamingNodes("'-' and '_' in a node's name are the same", func(node string) string { return strings.ReplaceAll(node, "-", "_") }),
	renamingNodes("node names are cut to 63 characters", func(node string) string { return node[:min(len(node), 63)] }),
	{name: "a node also hears those whose names it begins", check: "frames reach only their node", says: "it was delivered to the node", transport: func(t *transport, sound transport) {
		t.send = func(c ctx, node string, fs frames) error {
			return errors.Join(sound.send(c, node, fs), sound.send(c, strings.TrimSuffix(node, "-1"), fs))
		}
	}},
	{name: "the transport ends with the context of Open", check: life, says: "the connection is closed", transport: func(t *transport, sound transport) {
		t.send = func(c ctx, node string, fs frames) error {
			if t.opening.Err() != nil {
				return errors.New("the connection is closed")
			}
			return sound.send(c, node, fs)
		}
	}},
	{name: "Close panics", check: life, says: "a panic: closed twice", isHidden: true, transport: func(t *transport, sound transport) {
		t.close = func() error {
			_ = sound.close()
			panic("closed twice")
		}
	}},
	{name: "Close fails", check: life, says: "still busy", transport: func(t *transport, sound transport) {
		t.close = func() error { return errors.Join(sound.close(), errors.New("still busy")) }
	}},
	{name: "Close hangs", check: life, says: "still running", transport: func(t *transport, sound transport) {
		t.close = func() error {
			<-t.life.Done()
			return sound.close()
		}
	}},
	{name: "Close leaks a goroutine", check: life, says: "goroutines outlast Close", isHidden: true, transport: func(t *transport, _ transport) {
		go func() { <-t.life.Done() }()
	}},
	{name: "the channel is lost", check: shapes, says: `Channel ""`, transport: sending(func(f *frame) { f.Channel = "" })},
	{name: "a long channel is cut", check: shapes, says: "Channel", transport: sending(func(f *frame) { f.Channel = f.Channel[:min(len(f.Channel), 64)] })},
	{name: "control frames come as data", check: life, says: "Control false", transport: sending(func(f *frame) { f.Control = false })},
	{name: "only five headers are kept", check: shapes, says: "Headers", transport: sending(func(f *frame) { f.Headers = f.Headers[:min(len(f.Headers), 5)] })},
	{name: "a header ends at a space", check: shapes, says: "Headers", transport: sending(func(f *frame) {
		for i := range f.Headers {
			f.Headers[i].Value, _, _ = strings.Cut(f.Headers[i].Value, " ")
		}
	})},
	{name: "the payload is taken for text", check: life, says: "another payload", transport: sending(func(f *frame) { f.Payload = bytes.ToValidUTF8(f.Payload, []byte("?")) })},
	{name: "a frame with no payload is dropped", check: life, says: "never reached", transport: refusing(func(f frame) bool { return len(f.Payload) > 0 })},
	{name: "MaxFrame is more than the broker takes", check: shapes, says: "last error: Send: message too large", transport: refusing(func(f frame) bool { return f.Size() < 16<<10 })},
	{name: "MaxFrame is too small", check: shapes, says: "at least 4096", transport: func(t *transport, _ transport) { t.maxFrame = 1000 }},
	{name: "Send changes the caller's frames", check: "sent memory is left alone", says: "have been changed", isHidden: true, transport: func(t *transport, sound transport) {
		t.send = func(c ctx, node string, fs frames) error {
			defer clear(fs[0].Payload)
			return sound.send(c, node, fs)
		}
	}},
	{name: "Send keeps the caller's memory", check: "sent memory is left alone", says: "keeps the frames' memory", isHidden: true, transport: func(t *transport, sound transport) {
		var kept frames // until the next call: to pass them on in the background would be a data race
		t.send = func(c ctx, node string, fs frames) error {
			earlier := kept
			kept = fs
			return sound.send(c, node, earlier)
		}
	}},
	{name: "Receive reuses its buffer", check: "delivered memory is left alone", says: "Receive reuses memory", isHidden: true, transport: func(t *transport, sound transport) {
		t.receive = func(c ctx, deliver func(frame)) error {
			var mu sync.Mutex
			buffer := make([]byte, plugins.MinFrame)
			return sound.receive(c, func(f frame) {
				mu.Lock()
				defer mu.Unlock()
				f.Payload, f.Recycle = buffer[:copy(buffer, f.Payload)], nil
				deliver(f)
			})
		}
	}},
	{name: "a node does not hear itself", check: "a node can send to itself", says: "never reached", transport: func(t *transport, sound transport) {
		t.send = func(c ctx, node string, fs frames) error {
			if node == t.node {
				return nil
			}
			return sound.send(c, node, fs)
		}
	}},
	{name: "Receive ignores its context", check: ends, says: "called Receive, and ended its context", isHidden: true, transport: func(t *transport, sound transport) {
		t.receive = func(_ ctx, deliver func(frame)) error { return sound.receive(t.life, deliver) }
	}},
	{name: "frames are delivered after Receive returns", check: ends, says: "after Receive had returned", isHidden: true, transport: func(t *transport, sound transport) {
		lasting, cancel := context.WithCancel(t.life)
		var once sync.Once
		t.receive = func(c ctx, deliver func(frame)) error {
			once.Do(func() { go func() { _ = sound.receive(lasting, deliver) }() })
			<-c.Done()
			return c.Err()
		}
		t.close = func() error {
			cancel()
			return sound.close()
		}
	}},
	{name: "Receive works only once", check: ends, says: "consumer is closed", transport: func(t *transport, sound transport) {
		var used atomic.Bool
		t.receive = func(c ctx, deliver func(frame)) error {
			if used.Swap(true) {
				return errors.New("the consumer is closed")
			}
			return sound.receive(c, deliver)
		}
	}},
	{name: "Send ignores its context", check: "Send ends with its context", says: "called Send, and ended its context", isHidden: true, transport: func(t *transport, sound transport) {
		t.send = func(c ctx, node string, fs frames) error {
			if strings.HasSuffix(node, "nobody") {
				<-t.life.Done()
			}
			return sound.send(c, node, fs)
		}
	}},
	{name: "a node that is not there is an error for good", check: "Send ends with its context", says: "unknown topic", transport: func(t *transport, sound transport) {
		t.send = func(c ctx, node string, fs frames) error {
			if strings.HasSuffix(node, "nobody") {
				return plugins.Permanent(errors.New("unknown topic"))
			}
			return sound.send(c, node, fs)
		}
	}},
	{name: "Send cannot overlap", check: "sends overlap", says: "concurrent write", transport: func(t *transport, sound transport) {
		var busy atomic.Bool
		t.send = func(c ctx, node string, fs frames) error {
			if busy.Swap(true) {
				panic("concurrent write")
			}
			defer busy.Store(false)
			time.Sleep(time.Millisecond)
			return sound.send(c, node, fs)
		}
	}},
	{name: "all sends wait behind one to a stopped node", check: "a congested node holds up no other", says: "never reached", transport: func(t *transport, sound transport) {
		turn := make(chan struct{}, 1)
		t.send = func(c ctx, node string, fs frames) error {
			select {
			case turn <- struct{}{}:
				defer func() { <-turn }()
			case <-c.Done():
				return c.Err()
			}
			if strings.HasSuffix(node, "stopped") && !fs[0].Control {
				<-c.Done()
			}
			return sound.send(c, node, fs)
		}
	}},
	{name: "Close drops what waits to be sent", check: "Close passes on what was sent", says: "none did", transport: func(t *transport, sound transport) {
		var closed atomic.Bool
		t.send = func(c ctx, node string, fs frames) error {
			fs = changed(fs, func(*frame) {})
			time.AfterFunc(5*time.Millisecond, func() {
				if !closed.Load() {
					_ = sound.send(c, node, fs)
				}
			})
			return nil
		}
		t.close = func() error {
			closed.Store(true)
			return sound.close()
		}
	}},
	takenOnce("a name stays taken after Close", "a name is free again after Close", plugins.ErrNameTaken),
	takenOnce("a name in use gives an error of the back end's own", "a name in use is refused", errors.New("duplicate consumer")),
}

// takenOnce refuses each name from its second use on.
func takenOnce(name, check string, refusal error) fault {
	var used sync.Map
	return fault{name: name, check: check, says: refusal.Error(), options: func(o *plugins.Options) error {
		if _, isUsed := used.LoadOrStore(o.Node, true); isUsed {
			return refusal
		}
		return nil
	}}
}
