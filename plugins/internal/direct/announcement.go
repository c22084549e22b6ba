package direct

import (
	"cmp"
	"crypto/ecdh"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"
)

// An announcement is what one node tells another through the broker. On the wire it
// is its fields in this order, with spaces between them, and "-" for one that is empty.
type announcement struct {
	address string
	// key is the public half of an X25519 key that the sender made for this pair. Both nodes derive
	// their link's token from the two keys. So to link, one must both hear the other's
	// announcement and get one's own heard: neither eavesdropping nor forging is enough.
	key string
	// heard is the receipt for the other node's key. Nobody dials before seeing
	// it, so a dial never comes too early, nor goes where a mere forger says.
	heard string
	// fingerprint is that of the sender's TLS key, if it has one.
	fingerprint string
}

const absent = "-"

var encoding = base64.RawURLEncoding

func (a announcement) String() string {
	return strings.Join([]string{a.address, a.key, cmp.Or(a.heard, absent), cmp.Or(a.fingerprint, absent)}, " ")
}

// parseAnnouncement returns the zero announcement for anything else. It passes over further
// fields, which a later release may add.
func parseAnnouncement(text string) announcement {
	fields := strings.SplitN(text, " ", 5)
	if len(fields) < 4 {
		return announcement{}
	}
	for i, field := range fields {
		if field == absent {
			fields[i] = ""
		}
	}
	return announcement{fields[0], fields[1], fields[2], fields[3]}
}

// receiptFor shows that a key was heard, and does not give it away.
func receiptFor(key string) string {
	sum := sha256.Sum256([]byte(key))
	return encoding.EncodeToString(sum[:16])
}

// agree returns the token that both nodes of a pair arrive at.
func agree(ours *ecdh.PrivateKey, theirs string) (string, error) {
	raw, malformed := encoding.DecodeString(theirs)
	public, err := ecdh.X25519().NewPublicKey(raw)
	if err := errors.Join(malformed, err); err != nil {
		return "", err
	}
	shared, err := ours.ECDH(public)
	return string(shared), err
}
