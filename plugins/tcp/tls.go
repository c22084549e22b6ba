package tcp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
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
