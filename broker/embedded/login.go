package embedded

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// A login is how this process's own nodes get in. It follows the configuration
// through reloads.
type login struct {
	own     credentials // for a configuration with a list of users
	current atomic.Pointer[credentials]
}

type credentials struct{ user, password, token string }

func newLogin() *login {
	return &login{own: credentials{user: "weir-" + rand.Text(), password: rand.Text()}}
}

// listsUsers reports whether the default account has a list of users, and not one
// password or token for all.
func listsUsers(settings *server.Options) bool {
	return slices.ContainsFunc(settings.Users, func(u *server.User) bool { return u.Account == nil }) ||
		slices.ContainsFunc(settings.Nkeys, func(u *server.NkeyUser) bool { return u.Account == nil })
}

// admit adds to a list of users one for the nodes, which no socket can use.
func (l *login) admit(settings *server.Options) {
	if listsUsers(settings) {
		settings.Users = append(settings.Users, &server.User{
			Username: l.own.user, Password: l.own.password, AllowedConnectionTypes: map[string]struct{}{"IN_PROCESS": {}},
		})
	}
}

// use has the nodes log in as settings demand, from their next connection on.
func (l *login) use(settings *server.Options) {
	if listsUsers(settings) {
		l.current.Store(&l.own)
	} else {
		l.current.Store(&credentials{settings.Username, settings.Password, settings.Authorization})
	}
}

// hashed reports whether settings have only a bcrypt hash of what the nodes would
// have to show.
func hashed(settings *server.Options) bool {
	return slices.ContainsFunc([]string{"$2a$", "$2b$", "$2x$", "$2y$"}, func(mark string) bool {
		return strings.HasPrefix(settings.Password, mark) || strings.HasPrefix(settings.Authorization, mark)
	})
}

// options make a connection that a new password has cut off come back with it.
func (l *login) options() []nats.Option {
	return []nats.Option{
		nats.IgnoreAuthErrorAbort(),
		nats.TokenHandler(func() string { return l.current.Load().token }),
		nats.UserInfoHandler(func() (user, password string) {
			now := l.current.Load()
			return now.user, now.password
		}),
	}
}
