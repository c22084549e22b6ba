package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/spf13/pflag"

	"github.com/weir/weir/broker/gateway"
)

const (
	tokenVariable = "WEIR_GATEWAY_TOKEN"
	orAllow       = ", or accept that with --allow-unauthenticated"
)

// isToken reports whether a text is one that a header can carry, and too long to guess.
func isToken(text string) bool {
	return len(text) >= 16 && len(text) <= 1000 && !strings.ContainsFunc(text, func(r rune) bool { return r < '!' || r > '~' })
}

var validOrigin = regexp.MustCompile(`^(\*|[a-zA-Z][\w+.-]*://[^/?#\s]+)$`)

// doorFlags say where the gateway listens, and whom it lets in.
type doorFlags struct {
	flight, http         string
	tokenFile, cert, key string
	allowUnauthenticated bool
	origins              []string

	certificate atomic.Pointer[tls.Certificate] // from cert and key
}

func (d *doorFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&d.flight, "flight", "127.0.0.1:8815", "`address` for Arrow Flight, or 'off'")
	flags.StringVar(&d.http, "http", "127.0.0.1:8816", "`address` for HTTP, or 'off'")
	flags.StringVar(&d.tokenFile, "token-file", "", "`file` with the bearer token that Flight and HTTP demand (default the token in $"+tokenVariable+")")
	flags.StringVar(&d.cert, "tls-cert", "", "PEM `file` with the certificate for Flight and HTTP")
	flags.StringVar(&d.key, "tls-key", "", "PEM `file` with its key")
	flags.StringSliceVar(&d.origins, "cors-origin", nil, "`origins`, such as https://app.example.com, whose pages may call HTTP from a browser; * is any")
	flags.BoolVar(&d.allowUnauthenticated, "allow-unauthenticated", false, "listen beyond loopback even with no authentication")
}

// openDoors returns the gateway's listeners and their guards.
func (s *serve) openDoors() (options gateway.Config, at addresses, err error) {
	for _, origin := range s.doors.origins {
		if origin = strings.TrimSuffix(origin, "/"); !validOrigin.MatchString(origin) {
			return options, at, usagef("--cors-origin takes a scheme and a host with no path, such as http://localhost:3000, or *")
		}
		options.CORSOrigins = append(options.CORSOrigins, origin)
	}
	if options.Token, err = s.doors.token(); err != nil {
		return options, at, err
	}
	if options.TLS, err = s.doors.tls(); err != nil {
		return options, at, err
	}
	flight, http := "grpc", "http"
	if options.TLS != nil {
		flight, http = "grpc+tls", "https"
	}
	if options.Flight, at.Flight, err = s.listen("flight", flight, s.doors.flight, options); err == nil {
		options.HTTP, at.HTTP, err = s.listen("http", http, s.doors.http, options)
	}
	return options, at, err
}

func (d *doorFlags) token() (string, error) {
	token := os.Getenv(tokenVariable)
	if d.tokenFile != "" {
		text, err := os.ReadFile(d.tokenFile)
		if err != nil { // without the path, which may be the token by mistake
			return "", fmt.Errorf("cannot read --token-file: %w; name a file that holds the token", errors.Unwrap(err))
		}
		token = string(text)
	} else if token == "" {
		return "", nil
	}
	if token = strings.TrimSpace(token); !isToken(token) {
		return "", errors.New("a token is 16 to 1000 ASCII characters with no space; make one with 'openssl rand -hex 24'")
	}
	return token, nil
}

func (d *doorFlags) tls() (*tls.Config, error) {
	if d.cert == "" && d.key == "" {
		return nil, nil
	} else if d.cert == "" || d.key == "" {
		return nil, usagef("give both --tls-cert and --tls-key, or neither")
	}
	current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return d.certificate.Load(), nil }
	return &tls.Config{GetCertificate: current}, d.loadCertificate()
}

// loadCertificate reads the certificate that new connections get.
func (d *doorFlags) loadCertificate() error {
	pair, err := tls.LoadX509KeyPair(d.cert, d.key)
	if err != nil {
		return fmt.Errorf("cannot load --tls-cert and --tls-key: %w", err)
	}
	d.certificate.Store(&pair)
	return nil
}

func (s *serve) listen(flag, scheme, address string, guards gateway.Config) (net.Listener, string, error) {
	if address == "off" || address == "" {
		return nil, "", nil
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --%s", err, flag)
	}
	exposed := !resolved.IP.IsLoopback()
	if exposed && guards.Token == "" && !s.doors.allowUnauthenticated {
		return nil, "", usagef("--%s %s would be open to other machines with no authentication; give a token with --token-file or $%s%s", flag, address, tokenVariable, orAllow)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --%s", err, flag)
	}
	if exposed && guards.Token != "" && guards.TLS == nil {
		s.notice("on --%s %s the token crosses the network unencrypted; --tls-cert and --tls-key prevent that", flag, address)
	}
	return listener, scheme + "://" + listener.Addr().String(), nil
}
