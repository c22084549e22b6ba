package jetstream

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
)

// renewable returns a function that reads a secret's file again for each connection, so
// that it can be changed in place. While that fails it gives what was there at first.
func renewable(query url.Values, name string) (secret func() string, err error) {
	first, err := readFile(query, name)
	return func() string {
		now, _ := readFile(query, name)
		return cmp.Or(now, first)
	}, err
}

func (c *config) readLogin(user *url.Userinfo, query url.Values) error {
	ways := slices.DeleteFunc([]string{"creds", "nkey", "token", "token-file"}, func(name string) bool { return !query.Has(name) })
	if _, hasPassword := user.Password(); query.Has("password-file") && (user == nil || hasPassword) {
		return errors.New("password-file goes with a user and no password, like nats://ada@host?password-file=FILE")
	}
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
	switch password, ok := user.Password(); {
	case ok:
		return nats.UserInfo(user.Username(), password), nil
	case query.Has("password-file"):
		password, err := renewable(query, "password-file")
		return nats.UserInfoHandler(func() (string, string) { return user.Username(), password() }), err
	case user != nil || way == "token":
		return nats.Token(cmp.Or(user.Username(), query.Get(way))), nil
	case way == "token-file":
		token, err := renewable(query, way)
		return nats.TokenHandler(token), err
	}
	text, err := readFile(query, way)
	if err != nil {
		return nil, err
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
