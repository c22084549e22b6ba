package jetstream

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
)

// A config is a URL, read.
type config struct {
	seeds   []string // without credentials
	hosts   string   // for errors
	names   names
	domain  string
	options []nats.Option
	direct  directConfig
}

var (
	parameters = []string{
		"ca", "cert", "creds", "direct", "direct-announce", "direct-listen", "domain", "key", "nkey",
		"password-file", "prefix", "server-name", "tls-first", "token", "token-file",
	}
	// Anything else in the place of a parameter's name may be part of a secret.
	quotable = regexp.MustCompile(`^[a-zA-Z_-]{1,16}$`)

	errMalformed = errors.New("the NATS URL is malformed; write it like nats://user:password@host:4222,other:4222?prefix=blue, with , / ? # and % escaped in a password")
)

// configure reads a URL. Its errors quote no value, not even a path, since that
// might be a secret put in the place of its file.
func configure(rawURL string) (*config, error) {
	seeds, rawQuery, _ := strings.Cut(rawURL, "?")
	c := new(config)
	user, err := c.readSeeds(seeds)
	if err != nil {
		return nil, err
	}
	query, err := readQuery(rawQuery)
	if err != nil {
		return nil, err
	}
	if c.names, err = newNames(cmp.Or(query.Get("prefix"), defaultPrefix)); err != nil {
		return nil, err
	}
	c.domain = query.Get("domain")
	if strings.ContainsAny(c.domain, ".*> \t\r\n") {
		return nil, errors.New(`the NATS URL's parameter "domain" takes the name of a JetStream domain, which has no space, '.', '*' or '>'`)
	}
	return c, cmp.Or(c.readLogin(user, query), c.readTLS(query), c.readDirect(query))
}

// readSeeds returns the credentials that come with the first server.
func (c *config) readSeeds(list string) (user *url.Userinfo, err error) {
	var hosts []string
	scheme := "nats"
	for seed := range strings.SplitSeq(list, ",") {
		if seed = strings.TrimSpace(seed); !strings.Contains(seed, "://") {
			seed = scheme + "://" + seed
		}
		u, err := url.Parse(seed)
		if err != nil || u.Hostname() == "" || strings.Contains(seed, "#") {
			return nil, errMalformed
		}
		// A WebSocket port may stand behind a proxy, at a path. One with '@' is the rest of a password.
		if path := strings.Trim(u.Path, "/"); path != "" {
			if u.Scheme != "ws" && u.Scheme != "wss" || strings.Contains(path, "@") {
				return nil, errMalformed
			}
			c.options = append(c.options, nats.ProxyPath(u.Path))
		}
		if hosts == nil {
			user, scheme = u.User, u.Scheme
		} else if u.User != nil && u.User.String() != user.String() {
			return nil, errors.New("the NATS URL's servers have different credentials; give them once, with the first, and write a comma in them as %2C")
		}
		hosts, c.seeds = append(hosts, u.Host), append(c.seeds, u.Scheme+"://"+u.Host)
	}
	c.hosts = strings.Join(hosts, ", ")
	return user, nil
}

func readQuery(raw string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil || strings.Contains(raw, "?") || strings.Contains(raw, "://") {
		return nil, errors.New("the NATS URL's parameters are malformed; put them after the last server, with & between them, and escape %, ; and ? in their values")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch values := query[name]; {
		case slices.Contains(parameters, name):
			if len(values) > 1 || values[0] == "" {
				return nil, fmt.Errorf("the NATS URL's parameter %q needs exactly one value", name)
			}
		case quotable.MatchString(name) && values[0] != "":
			return nil, fmt.Errorf("the NATS URL has the unknown parameter %q; choose from %s", name, strings.Join(parameters, ", "))
		default:
			return nil, errMalformed
		}
	}
	return query, nil
}

// readFile returns the content of the file that a parameter names.
func readFile(query url.Values, name string) (string, error) {
	content, err := os.ReadFile(query.Get(name))
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("the NATS URL's parameter %q must name a file that can be read: %w", name, failed.Err)
	}
	text := strings.TrimSpace(string(content))
	if text == "" {
		return "", fmt.Errorf("the NATS URL's parameter %q names an empty file", name)
	}
	return text, nil
}

func (c *config) readTLS(query url.Values) error {
	if query.Has("cert") != query.Has("key") {
		return errors.New("the NATS URL needs both cert and key, or neither")
	}
	for _, name := range []string{"ca", "cert", "key"} {
		if query.Has(name) {
			if _, err := readFile(query, name); err != nil {
				return err
			}
		}
	}
	first, err := strconv.ParseBool(cmp.Or(query.Get("tls-first"), "false"))
	if err != nil {
		return errors.New(`the NATS URL's parameter "tls-first" is true or false`)
	} else if first {
		c.options = append(c.options, nats.TLSHandshakeFirst())
	}
	if query.Has("server-name") {
		c.options = append(c.options, nats.Secure(&tls.Config{MinVersion: tls.VersionTLS12, ServerName: query.Get("server-name")}))
	}
	if query.Has("ca") {
		c.options = append(c.options, nats.RootCAs(query.Get("ca")))
	}
	if query.Has("cert") {
		c.options = append(c.options, nats.ClientCert(query.Get("cert"), query.Get("key")))
	}
	return nil
}
