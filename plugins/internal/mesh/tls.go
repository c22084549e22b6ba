package mesh

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"

	"github.com/weir/weir/plugins"
)

// SelfSigned makes a new key, and returns the settings to accept with it. Diallers must
// learn its fingerprint by a way that they trust.
func SelfSigned() (config *tls.Config, fingerprint string, err error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, "", err
	}
	blank := new(x509.Certificate) // nothing but the key is ever looked at
	der, err := x509.CreateCertificate(rand.Reader, blank, blank, public, private)
	certificate := tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate}, SessionTicketsDisabled: true}, fingerprintOf(der), err
}

// Pinned returns the settings to dial a node that has a key from [SelfSigned], and no other.
func Pinned(fingerprint string) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		InsecureSkipVerify: true, // no authority vouches for the key; the fingerprint does
		VerifyConnection: func(state tls.ConnectionState) error {
			if fingerprintOf(state.PeerCertificates[0].Raw) != fingerprint {
				return errors.New("its key is not the one that was announced")
			}
			return nil
		},
	}
}

func fingerprintOf(certificate []byte) string {
	sum := sha256.Sum256(certificate)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// clientTLS expects a certificate for the address's host, unless config names another.
func clientTLS(raw net.Conn, config *tls.Config, address string) *tls.Conn {
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(address) // it has been dialled
	}
	return tls.Client(raw, config)
}

// explainTLS marks the failures of a dial that come from how TLS is set up.
func explainTLS(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return plugins.Permanent(fmt.Errorf("its certificate is not trusted: %w", err))
	}
	// This is the only form in which crypto/tls reports a peer's alert.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return plugins.Permanent(fmt.Errorf("it refused this node's certificate or TLS settings: %w", err))
	}
	if spokeInClear(err) {
		return plugins.Permanent(errors.New("it does not use TLS, and this node does"))
	}
	return err
}

// spokeInClear reports whether TLS failed because the peer is a node without it.
func spokeInClear(err error) bool {
	record, ok := errors.AsType[tls.RecordHeaderError](err)
	return ok && string(record.RecordHeader[:]) == magic[:len(record.RecordHeader)]
}
