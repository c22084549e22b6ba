package tcp

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/plugins/internal/mesh"
)

// A config is a Driver with its URL and the defaults applied.
type config struct {
	Driver
	host, port string // to listen on; either may be empty
	dir        string
	nodes      nodeList
	files      tlsFiles
}

// configure reads a URL. Its errors quote no value but a path, since any other
// might be a misplaced token.
func configure(d Driver, rawURL string) (*config, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Opaque != "" || u.Fragment != "" || strings.Trim(u.Path, "/") != "" {
		return nil, errors.New("the URL is malformed; write it like tcp://host?dir=/folder")
	}
	if u.User != nil {
		return nil, errors.New("the URL takes no user or password; use the parameter token or token-file")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil || strings.Contains(u.RawQuery, "?") {
		return nil, errors.New("the URL's parameters are malformed; put & between them, and escape %, ; and ? in their values")
	}
	for _, pair := range [][2]string{{"dir", "nodes"}, {"token", "token-file"}} {
		if query.Has(pair[0]) && query.Has(pair[1]) {
			return nil, fmt.Errorf("the URL has both %s and %s; choose one", pair[0], pair[1])
		}
	}

	c := &config{Driver: d, host: u.Hostname(), port: u.Port()}
	setters := c.setters()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		set, values := setters[name], query[name]
		if set == nil {
			known := strings.Join(slices.Sorted(maps.Keys(setters)), ", ")
			return nil, fmt.Errorf("the URL has the unknown parameter %q; choose from %s", name, known)
		}
		if len(values) > 1 || values[0] == "" {
			return nil, fmt.Errorf("the URL's parameter %q needs exactly one value", name)
		}
		if err := set(values[0]); err != nil {
			return nil, fmt.Errorf("the URL's parameter %q: %w", name, err)
		}
	}
	if c.TLS, err = c.files.apply(c.TLS); err != nil {
		return nil, err
	}
	return c, c.fillDefaults()
}

// setters has a function for each parameter of the URL.
func (c *config) setters() map[string]func(string) error {
	return map[string]func(string) error{
		"dir":         into(&c.dir, verbatim),
		"nodes":       into(&c.nodes, parseNodes),
		"token":       into(&c.Token, verbatim),
		"token-file":  into(&c.Token, readToken),
		"cert":        into(&c.files.cert, verbatim),
		"key":         into(&c.files.key, verbatim),
		"ca":          into(&c.files.ca, verbatim),
		"server-name": into(&c.files.serverName, verbatim),
		"high":        into(&c.HighWatermark, parseSize),
		"low":         into(&c.LowWatermark, parseSize),
		"timeout":     into(&c.Timeout, parseDuration),
	}
}

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(value string) (err error) {
		*field, err = parse(value)
		return err
	}
}

func verbatim(value string) (string, error) { return value, nil }

func parseSize(value string) (int, error) {
	n, err := humanize.ParseBytes(value)
	if err != nil || n == 0 || n > math.MaxInt32 {
		return 0, errors.New("write a size above 0 and below 2GiB, like 4MiB")
	}
	return int(n), nil
}

func parseDuration(value string) (time.Duration, error) {
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 {
		return 0, errors.New("write a time above 0, like 10s")
	}
	return d, nil
}

func readToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(text))
	if token == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return token, nil
}

func (c *config) fillDefaults() error {
	if c.HighWatermark < 0 || c.LowWatermark < 0 || c.Timeout < 0 {
		return errors.New("the watermarks and the timeout cannot be negative")
	}
	c.HighWatermark = cmp.Or(c.HighWatermark, max(2<<20, 2*c.LowWatermark))
	c.LowWatermark = cmp.Or(c.LowWatermark, c.HighWatermark/2)
	c.Timeout = cmp.Or(c.Timeout, 10*time.Second)
	if c.LowWatermark > c.HighWatermark {
		return errors.New("the low watermark is above the high one")
	}
	return nil
}

func (c *config) limits() mesh.Limits {
	return mesh.Limits{High: c.HighWatermark, Low: c.LowWatermark, Silence: c.Timeout}
}

func (c *config) directory(self *mesh.Identity) directory {
	bind := net.JoinHostPort(cmp.Or(c.host, "127.0.0.1"), cmp.Or(c.port, "0"))
	switch {
	case c.dir != "":
		return &folder{node: self.Name, bind: bind, dir: c.dir}
	case c.nodes != nil:
		return roster{self: self, host: c.host, port: c.port, resolve: c.nodes.resolve}
	case c.Resolve != nil:
		return roster{self: self, host: c.host, port: c.port, resolve: c.Resolve}
	default:
		return process{node: self.Name, bind: bind}
	}
}
