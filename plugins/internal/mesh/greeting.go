package mesh

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/weir/weir/plugins"
)

// A handshake is four messages, all of fixed size, so that a stranger has no
// length to lie about:
//
//	dialler:  greeting
//	acceptor: greeting, with a verdict on the first
//	dialler:  proof
//	acceptor: verdict, and if that is welcome, proof

const (
	magic   = "weirtcp"
	version = 1
)

// A greeting follows the magic and the version.
type greeting struct {
	Verdict  verdict
	Control  bool
	From, To paddedName
	Run      [8]byte // tells a node from an earlier one of its name
	Nonce    [16]byte
}

// maxName is the longest node name that the seam allows.
const maxName = 64

// IsName reports whether the seam allows a node to have a name.
var IsName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,` + strconv.Itoa(maxName) + `}$`).MatchString

type paddedName [maxName]byte

func pad(name string) (p paddedName) {
	copy(p[:], name)
	return p
}

func (p paddedName) String() string { return strings.TrimRight(string(p[:]), "\x00") }

func (g greeting) bytes() []byte {
	b, _ := binary.Append(append([]byte(magic), version), binary.LittleEndian, g) // its size is fixed
	return b
}

func readGreeting(r io.Reader) (g greeting, err error) {
	var start [len(magic) + 1]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return g, err
	}
	if string(start[:len(magic)]) != magic {
		return g, errStranger
	}
	if v := start[len(magic)]; v != version {
		return g, plugins.Permanent(fmt.Errorf("it speaks version %d of the TCP channel type, and this node %d", v, version))
	}
	if err := binary.Read(r, binary.LittleEndian, &g); err != nil {
		return g, err
	}
	if !IsName(g.From.String()) {
		return g, errStranger
	}
	return g, nil
}

// proof shows that the author of one greeting has the token. It covers both
// nonces, in an order that differs by side, so it cannot be replayed or echoed.
func proof(token string, author, other greeting) []byte {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write(author.bytes())
	mac.Write(other.bytes())
	return mac.Sum(nil)
}

func checkProof(r io.Reader, token string, author, other greeting) error {
	var got [sha256.Size]byte
	if _, err := io.ReadFull(r, got[:]); err != nil {
		return err
	}
	if !hmac.Equal(got[:], proof(token, author, other)) {
		return errToken
	}
	return nil
}

// A verdict is what the acceptor makes of the handshake so far.
type verdict uint8

// The values are on the wire. A dialler's greeting has none, which keeps its
// proof apart from any that an acceptor gives.
const (
	welcome verdict = iota + 1
	notUnderstood
	needsTLS
	wrongNode
	wrongToken
)

var (
	errStranger = errors.New("it is not a Weir node")
	errToken    = plugins.Permanent(errors.New("its token differs from this node's, or only one of the two has one"))
)

// err is the verdict as the dialler reports it.
func (v verdict) err() error {
	switch v {
	case welcome:
		return nil
	case needsTLS:
		return plugins.Permanent(errors.New("it uses TLS, and this node does not"))
	case wrongNode:
		return errors.New("another node has that address") // perhaps an old one, soon replaced
	case wrongToken:
		return errToken
	default:
		return errors.New("it did not understand this node's greeting")
	}
}
