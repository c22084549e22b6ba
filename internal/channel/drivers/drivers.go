// Package drivers finds the channel type of a URL.
package drivers

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/jetstream"
	"github.com/weir/weir/plugins/rpc"
	"github.com/weir/weir/plugins/tcp"
)

// A Finder looks among the given drivers, then the built-in ones, then plugins.
// broker.Config describes its fields.
type Finder struct {
	Given  map[string]plugins.Driver
	Dir    string
	Env    []string
	SHA256 map[string]string
}

func (f Finder) compiledIn() map[string]plugins.Driver {
	all := map[string]plugins.Driver{"nats": jetstream.Driver{}, "tls": jetstream.Driver{}, "tcp": tcp.Driver{}}
	for _, scheme := range []string{"ws", "wss"} {
		// The first release left these to plugins, and such a plugin keeps its scheme.
		if _, err := rpc.Find(f.Dir, scheme); f.Dir == "" || errors.Is(err, fs.ErrNotExist) {
			all[scheme] = jetstream.Driver{}
		}
	}
	maps.Copy(all, f.Given)
	return all
}

// Schemes returns all that Find knows, in order.
func (f Finder) Schemes() (schemes []string, err error) {
	if f.Dir != "" {
		schemes, err = rpc.Schemes(f.Dir)
	}
	schemes = slices.AppendSeq(schemes, maps.Keys(f.compiledIn()))
	slices.Sort(schemes)
	return slices.Compact(schemes), err
}

// Scheme returns that of a URL, or "".
func Scheme(url string) string {
	if scheme, _, ok := strings.Cut(url, "://"); ok {
		return strings.ToLower(scheme)
	}
	return ""
}

// Find returns the driver and the scheme of a URL.
func (f Finder) Find(url string) (plugins.Driver, string, error) {
	scheme := Scheme(url)
	if driver := f.compiledIn()[scheme]; driver != nil {
		return driver, scheme, nil
	}
	looked := "and no plugin folder is set"
	if f.Dir != "" && scheme != "" {
		plugin, err := rpc.Find(f.Dir, scheme)
		if !errors.Is(err, fs.ErrNotExist) {
			plugin.Env, plugin.SHA256 = f.Env, f.SHA256[scheme]
			return plugin, scheme, err
		}
		looked = fmt.Sprintf("and %s has no weir-channel-%s", f.Dir, scheme)
	}
	schemes, _ := f.Schemes() // a folder that cannot be read has none
	known := strings.Join(schemes, "://, ") + "://"
	if scheme == "" {
		return nil, "", fmt.Errorf("the URL has no scheme; begin it with one of %s", known)
	}
	return nil, "", fmt.Errorf("the scheme %q is not built in, %s; choose from %s", scheme, looked, known)
}
