// Command weir-channel-dir is a small channel type for URLs like dir:///some/folder. transport.go
// carries live exchanges, store.go holds stored ones, and cells.go adds what continuous ones need.
package main

import (
	"errors"
	"net/url"
	"regexp"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/rpc"
)

func main() { rpc.Serve(driver{}) }

type driver struct{}

func folderOf(rawURL string) (string, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Host != "" || u.Path == "" {
		return "", plugins.Permanent(errors.New("write the URL like dir:///some/folder"))
	}
	return u.Path, nil
}

var capital = regexp.MustCompile(`[A-Z]`)

// fileName marks each capital, since case matters in Weir's names and not on every file system.
func fileName(name string) string { return capital.ReplaceAllString(name, "^$0") }
