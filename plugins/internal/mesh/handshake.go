package mesh

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// An Identity is what a node shows in a handshake, and demands in return.
type Identity struct {
	Name string
	// Token returns the secret that both ends of a connection with a node must prove they have.
	Token func(node string) string
	// TLS is for accepting, or nil.
	TLS *tls.Config
	// Timeout bounds a dial with its handshake.
	Timeout time.Duration

	run [8]byte // set by Start
}

// A Contact is how to dial a node.
type Contact struct {
	Address string
	TLS     *tls.Config // or nil
}

// A lane is one of the two connections with a node.
type lane struct {
	node    string
	control bool
}

// A socket is a connection that has been through the handshake.
type socket struct {
	lane
	raw     *net.TCPConn
	stream  stream  // raw, or TLS over it
	run     [8]byte // the peer's
	dialled bool    // by this node
}

type stream interface {
	net.Conn
	CloseWrite() error
}

func (id *Identity) greeting(to lane, v verdict) greeting {
	g := greeting{Verdict: v, Control: to.control, From: pad(id.Name), To: pad(to.node), Run: id.run}
	rand.Read(g.Nonce[:])
	return g
}

// within runs a handshake until ctx ends. Unless it succeeds, it closes raw.
func within(ctx context.Context, raw net.Conn, shake func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	err := shake()
	if !stop() {
		err = fmt.Errorf("the handshake did not finish: %w", ctx.Err())
	}
	if err != nil {
		_ = raw.Close()
	}
	return err
}

// call connects to an address, and runs the dialler's side of a handshake.
func (id *Identity) call(ctx context.Context, at Contact, to lane, shake func(*socket) error) (*socket, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", at.Address)
	if err != nil {
		return nil, err
	}
	raw := conn.(*net.TCPConn)
	s := &socket{lane: to, raw: raw, stream: raw, dialled: true}
	if at.TLS != nil {
		s.stream = clientTLS(raw, at.TLS, at.Address)
	}
	if err := within(ctx, raw, func() error { return shake(s) }); err != nil {
		return nil, explainTLS(err)
	}
	return s, nil
}

// greet is the first half of the dialler's side.
func (id *Identity) greet(s *socket) (ours, theirs greeting, err error) {
	ours = id.greeting(s.lane, 0)
	if _, err = s.stream.Write(ours.bytes()); err != nil {
		return ours, theirs, err
	}
	if theirs, err = readGreeting(s.stream); err != nil {
		return ours, theirs, err
	}
	return ours, theirs, theirs.Verdict.err()
}

func (id *Identity) dial(ctx context.Context, at Contact, to lane) (*socket, error) {
	return id.call(ctx, at, to, func(s *socket) error {
		ours, theirs, err := id.greet(s)
		if err != nil {
			return err
		}
		s.run = theirs.Run
		token := id.Token(to.node)
		if _, err := s.stream.Write(proof(token, ours, theirs)); err != nil {
			return err
		}
		var answer [1]byte
		if _, err := io.ReadFull(s.stream, answer[:]); err != nil {
			return err
		}
		if err := verdict(answer[0]).err(); err != nil {
			return err
		}
		return checkProof(s.stream, token, theirs, ours)
	})
}

// HasTwin reports whether a node at the address answers to this node's name. It
// hangs up halfway, so the twin's connections are not disturbed.
func (id *Identity) HasTwin(ctx context.Context, at Contact) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := id.call(ctx, at, lane{node: id.Name}, func(s *socket) error {
		defer func() { _ = s.raw.Close() }()
		_, _, err := id.greet(s)
		return err
	})
	return err == nil
}

// admit runs the acceptor's side of a handshake.
func (id *Identity) admit(ctx context.Context, raw *net.TCPConn) (*socket, error) {
	ctx, cancel := context.WithTimeout(ctx, id.Timeout)
	defer cancel()
	s := &socket{raw: raw, stream: raw}
	if id.TLS != nil {
		s.stream = tls.Server(raw, id.TLS)
	}
	return s, within(ctx, raw, func() error {
		err := id.answer(s)
		if err != nil {
			// To close with input unread would reset the connection, and lose the refusal.
			_ = raw.CloseWrite()
			_, _ = io.CopyN(io.Discard, raw, 64<<10)
		}
		return err
	})
}

func (id *Identity) answer(s *socket) error {
	refuse := func(w io.Writer, v verdict, why error) error {
		_, _ = w.Write(id.greeting(lane{}, v).bytes()) // why matters more than a failure to say it
		return why
	}
	theirs, err := readGreeting(s.stream)
	switch {
	case spokeInClear(err):
		return refuse(s.raw, needsTLS, errors.New("it does not use TLS"))
	case err != nil:
		return refuse(s.stream, notUnderstood, err)
	case theirs.Verdict != 0:
		return refuse(s.stream, notUnderstood, errStranger)
	case theirs.To != pad(id.Name):
		return refuse(s.stream, wrongNode, fmt.Errorf("it wants node %q", theirs.To))
	}
	s.lane, s.run = lane{theirs.From.String(), theirs.Control}, theirs.Run

	ours, token := id.greeting(s.lane, welcome), id.Token(s.node)
	if _, err := s.stream.Write(ours.bytes()); err != nil {
		return err
	}
	if err := checkProof(s.stream, token, theirs, ours); err != nil {
		_, _ = s.stream.Write([]byte{byte(wrongToken)})
		return err
	}
	_, err = s.stream.Write(append([]byte{byte(welcome)}, proof(token, ours, theirs)...))
	return err
}
