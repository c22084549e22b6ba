package tcp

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

// An identity is what a node shows in a handshake, and demands in return.
type identity struct {
	name    string
	run     [8]byte
	token   string
	tls     *tls.Config
	timeout time.Duration
}

func newIdentity(name string, c *config) *identity {
	id := &identity{name: name, token: c.Token, tls: c.TLS, timeout: c.Timeout}
	rand.Read(id.run[:])
	return id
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

func (id *identity) greeting(to lane, v verdict) greeting {
	g := greeting{Verdict: v, Control: to.control, From: pad(id.name), To: pad(to.node), Run: id.run}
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
func (id *identity) call(ctx context.Context, address string, to lane, shake func(*socket) error) (*socket, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	raw := conn.(*net.TCPConn)
	s := &socket{lane: to, raw: raw, stream: raw, dialled: true}
	if id.tls != nil {
		s.stream = clientTLS(raw, id.tls, address)
	}
	if err := within(ctx, raw, func() error { return shake(s) }); err != nil {
		return nil, explainTLS(err)
	}
	return s, nil
}

// greet is the first half of the dialler's side.
func (id *identity) greet(s *socket) (ours, theirs greeting, err error) {
	ours = id.greeting(s.lane, 0)
	if _, err = s.stream.Write(ours.bytes()); err != nil {
		return ours, theirs, err
	}
	if theirs, err = readGreeting(s.stream); err != nil {
		return ours, theirs, err
	}
	return ours, theirs, theirs.Verdict.err()
}

func (id *identity) dial(ctx context.Context, address string, to lane) (*socket, error) {
	return id.call(ctx, address, to, func(s *socket) error {
		ours, theirs, err := id.greet(s)
		if err != nil {
			return err
		}
		s.run = theirs.Run
		if _, err := s.stream.Write(proof(id.token, ours, theirs)); err != nil {
			return err
		}
		var answer [1]byte
		if _, err := io.ReadFull(s.stream, answer[:]); err != nil {
			return err
		}
		if err := verdict(answer[0]).err(); err != nil {
			return err
		}
		return checkProof(s.stream, id.token, theirs, ours)
	})
}

// hasTwin reports whether a node at the address answers to this node's name. It
// hangs up halfway, so the twin's connections are not disturbed.
func (id *identity) hasTwin(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := id.call(ctx, address, lane{node: id.name}, func(s *socket) error {
		defer func() { _ = s.raw.Close() }()
		_, _, err := id.greet(s)
		return err
	})
	return err == nil
}

// admit runs the acceptor's side of a handshake.
func (id *identity) admit(ctx context.Context, raw *net.TCPConn) (*socket, error) {
	ctx, cancel := context.WithTimeout(ctx, id.timeout)
	defer cancel()
	s := &socket{raw: raw, stream: raw}
	if id.tls != nil {
		s.stream = tls.Server(raw, id.tls)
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

func (id *identity) answer(s *socket) error {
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
	case theirs.To != pad(id.name):
		return refuse(s.stream, wrongNode, fmt.Errorf("it wants node %q", theirs.To))
	}
	s.lane, s.run = lane{theirs.From.String(), theirs.Control}, theirs.Run

	ours := id.greeting(s.lane, welcome)
	if _, err := s.stream.Write(ours.bytes()); err != nil {
		return err
	}
	if err := checkProof(s.stream, id.token, theirs, ours); err != nil {
		_, _ = s.stream.Write([]byte{byte(wrongToken)})
		return err
	}
	_, err = s.stream.Write(append([]byte{byte(welcome)}, proof(id.token, ours, theirs)...))
	return err
}
