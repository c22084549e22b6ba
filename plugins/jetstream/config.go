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
	"strings"

	"github.com/nats-io/nats.go"
)

// A config is a URL, read.
type config struct {
	seeds   []string // without credentials
	hosts   string   // for errors
	names   names
	options []nats.Option
}

var (
	parameters = []string{"ca", "cert", "creds", "key", "nkey", "prefix", "server-name", "token", "token-file"}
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
	return c, cmp.Or(c.readLogin(user, query), c.readTLS(query))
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
		if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || strings.Contains(seed, "#") {
			return nil, errMalformed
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

func (c *config) readLogin(user *url.Userinfo, query url.Values) error {
	ways := slices.DeleteFunc([]string{"creds", "nkey", "token", "token-file"}, func(name string) bool { return !query.Has(name) })
	if user != nil {
		ways = append(ways, "credentials before the host")
	}
	if len(ways) == 0 {
		return nil
	} else if len(ways) > 1 {
		return fmt.Errorf("the NATS URL has both %s and %s; choose one", ways[0], ways[1])
	}
	login, err := loginBy(ways[0], user, query)
	c.options = append(c.options, forgetLogin, login)
	return err
}

// forgetLogin lets the URL's credentials take the place of a Driver's.
func forgetLogin(o *nats.Options) error {
	o.User, o.Password, o.Token, o.Nkey = "", "", "", ""
	o.UserInfo, o.TokenHandler, o.UserJWT, o.SignatureCB = nil, nil, nil, nil
	return nil
}

func loginBy(way string, user *url.Userinfo, query url.Values) (nats.Option, error) {
	if password, ok := user.Password(); ok {
		return nats.UserInfo(user.Username(), password), nil
	} else if user != nil || way == "token" {
		return nats.Token(cmp.Or(user.Username(), query.Get(way))), nil
	}
	text, err := readFile(query, way)
	if err != nil || way == "token-file" {
		return nats.Token(text), err
	}
	seed, err := nats.NkeyOptionFromSeed(query.Get(way))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the NATS URL's parameter %q names a file with no user's NKey seed in it", way)
	case way == "nkey":
		return seed, nil
	case !strings.Contains(text, "JWT"): // the client would send the seed in its place
		return nil, errors.New(`the NATS URL's parameter "creds" names a file with no JWT in it; give a bare seed as nkey`)
	default:
		return nats.UserCredentials(query.Get(way)), nil
	}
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
