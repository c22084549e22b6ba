package tcp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/weir/weir/plugins"
)

// tlsFiles is what a URL says about TLS.
type tlsFiles struct{ cert, key, ca, serverName string }

// apply lays the files over a copy of base. With neither, there is no TLS.
func (f tlsFiles) apply(base *tls.Config) (*tls.Config, error) {
	if base == nil && f == (tlsFiles{}) {
		return nil, nil
	}
	config := cmp.Or(base, &tls.Config{MinVersion: tls.VersionTLS13}).Clone()
	config.ServerName = cmp.Or(f.serverName, config.ServerName)
	if f.cert != "" && f.key != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, fmt.Errorf("loading cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	} else if f.cert != "" || f.key != "" {
		return nil, errors.New("the URL needs both cert and key, or neither")
	}
	if f.ca != "" {
		text, err := os.ReadFile(f.ca)
		if err != nil {
			return nil, fmt.Errorf("loading ca: %w", err)
		}
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("loading ca: %s holds no PEM certificate", f.ca)
		}
		// Either node of a pair may dial, so a check in one direction would be none.
		config.RootCAs, config.ClientCAs, config.ClientAuth = pool, pool, tls.RequireAndVerifyClientCert
	}
	if len(config.Certificates) == 0 && config.GetCertificate == nil && config.GetConfigForClient == nil {
		return nil, errors.New("every node accepts connections, so TLS needs a certificate and its key")
	}
	return config, nil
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
