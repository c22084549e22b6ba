package embedded

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

var (
	// quotation is where one of nats-server's complaints begins to repeat the file.
	quotation = regexp.MustCompile(`(\[?['"]|, got ).*`)
	// sequel is what is worth keeping after that.
	sequel = regexp.MustCompile(` on line \d+[a-z ]*| is out of the range$`)
)

// readConfig says where a file is wrong but not what stands there, which may be a password.
func readConfig(path string) (*server.Options, error) {
	config, err := server.ProcessConfigFile(path)
	if err == nil {
		return config, nil
	}
	complaints := strings.Split(strings.TrimSpace(err.Error()), "\n")
	// A line that does not begin a complaint continues a quotation.
	complaints = append(complaints[:1], slices.DeleteFunc(complaints[1:], func(line string) bool { return !strings.HasPrefix(line, path+":") })...)
	for i, complaint := range complaints {
		complaints[i] = quotation.ReplaceAllStringFunc(complaint, func(quoted string) string { return "..." + sequel.FindString(quoted) })
	}
	return nil, fmt.Errorf("correct the configuration %s: %s", path, strings.Join(complaints, "; "))
}

// login returns how this process's own nodes get in. Among several users they get
// one of their own, which no socket can use.
func login(config *server.Options) []nats.Option {
	if !slices.ContainsFunc(config.Users, func(u *server.User) bool { return u.Account == nil }) &&
		!slices.ContainsFunc(config.Nkeys, func(u *server.NkeyUser) bool { return u.Account == nil }) {
		return []nats.Option{nats.Token(config.Authorization), nats.UserInfo(config.Username, config.Password)}
	}
	own := &server.User{Username: "weir-" + rand.Text(), Password: rand.Text(), AllowedConnectionTypes: map[string]struct{}{"IN_PROCESS": {}}}
	config.Users = append(config.Users, own)
	return []nats.Option{nats.UserInfo(own.Username, own.Password)}
}
